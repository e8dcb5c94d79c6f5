import re
from pathlib import Path

import pytest
from PIL import Image

import trident_jax

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", trident_jax.__all__)
def test_every_public_name_imports_and_is_documented(name):
    assert getattr(trident_jax, name)
    assert f"`{name}" in (ROOT / "docs" / "python.md").read_text(encoding="utf-8")


def test_the_demo_finds_the_damage_that_it_made(tmp_path):
    account = trident_jax.demo(tmp_path, cases=8)
    true = dict(re.findall(r"(\S+) (\d+)%", re.search(r"True losses: (.*)", account)[1]))
    found = dict(re.findall(r"  (\S+): probability \S+ loss (\d+)%", account))
    assert len(found) >= len(true) - 1 and found.keys() <= true.keys()
    assert Image.open(tmp_path / "damage.png").width > 500
    assert "simulated" in account
