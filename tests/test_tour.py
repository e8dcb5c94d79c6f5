import re
import subprocess
import sys
from os import environ, pathsep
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


def test_the_tutorial_runs_as_written(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8"), re.S))
    path = {"PATH": f"{Path(sys.executable).parent}{pathsep}{environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environ | path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Damage found in 1 member: BR2-TR3." in done.stdout
    assert float(re.search(r"BR2-TR3: probability \S+ loss (\d+)%", done.stdout)[1]) == pytest.approx(40, abs=5)
    factors = {name: float(factor) for name, factor in re.findall(r"section '(\w+)': x (\S+)", done.stdout)}
    assert factors["diagonal"] / factors["bottom_chord"] == pytest.approx(0.9 / 1.12, rel=0.03)
    assert "BR2-TR3" in (tmp_path / "site" / "report.html").read_text(encoding="utf-8")
