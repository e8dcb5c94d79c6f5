"""Seeded slips of the hand in bridge and passage files: each gives a finite result or is refused by the file's name."""

import re
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim.bridge import Bridge
from sim.errors import InputError
from trident_jax.mechanics.files import write_bridge
from trident_jax.mechanics.passage import Passage
from trident_jax.mechanics.summary import describe_bridge

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
VALUES = st.sampled_from(
    [
        *("0", "-1", "1", "1e-300", "1e300", "inf", "nan", "true", "2024-01-01", "1,5", "9" * 400),
        *('""', '"x"', '"BR1"', '"1.5"', "[]", "[[]]", "[1, 2]", '["z", "z"]', "{}", "{ z = 1 }"),
    ]
)
TOKEN = re.compile(r'"[^"\n]*"|\[[^][\n]*]|(?<![\w-])-?\d[\d.e+-]*|[\w-]+(?= =)')


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("readers") / "slipped.toml"


@st.composite
def slips(draw, text):
    """One token replaced, one line lost or repeated, or the end cut off."""
    lines = [kept for line in text.splitlines() if (kept := line.partition("#")[0].strip())]
    random = draw(st.randoms(use_true_random=True))  # seeded, and even over the file
    i = random.randrange(len(lines))
    match draw(st.sampled_from(["replace"] * 5 + ["lose", "repeat", "cut"])):
        case "replace" if tokens := list(TOKEN.finditer(lines[i])):
            token = random.choice(tokens)
            lines[i] = lines[i][: token.start()] + draw(VALUES) + lines[i][token.end() :]
        case "cut":
            lines[i:] = [lines[i][: random.randrange(len(lines[i]))]]
        case slip:
            lines[i : i + 1] = [lines[i]] * (2 if slip == "repeat" else 0)
    return "\n".join(lines)


@contextmanager
def refused_by_name(path):
    try:
        yield
    except InputError as error:
        assert str(error).startswith(f"{path}: ")


@pytest.mark.filterwarnings("error")
@seeded
@given(st.data(), st.sampled_from(["pony", "frame"]))
def test_a_slip_in_a_bridge_file(bridge_files, path, data, name):
    path.write_text(data.draw(slips(bridge_files[name].read_text(encoding="utf-8"))), encoding="utf-8")
    with refused_by_name(path):
        summary = describe_bridge(path)
        assert np.isfinite([summary.mass_kg, *summary.frequencies_hz]).all() and summary.frequencies_hz[0] > 0


@seeded
@given(st.data())
def test_a_slip_in_a_passage_file(bridge_files, models, path, data):
    text = data.draw(slips(bridge_files["pony"].with_name("passage.toml").read_text(encoding="utf-8")))
    path.write_text(text, encoding="utf-8")
    with refused_by_name(path):
        (passage := Passage.read(path)).check_against(models["pony"], path)
        assert passage.speed * passage.duration >= 28 + sum(passage.spacings)  # the lane, with its ramp
        assert 2 < passage.rows < 2e6 and all(0 < left <= 1 for left in passage.damage.values())


@settings(seeded, max_examples=30)
@given(st.text(), st.text(), st.floats(5e8, 2e12), st.floats(0, 1e8))
def test_any_names_and_numbers_are_written_and_read_back(models, path, name, material, modulus, kg):
    content = models["pony"].bridge.model_dump() | {"name": name, "masses": {"BR1": kg}}
    content["materials"][material] = {"E": modulus, "density": 0}
    write_bridge(bridge := Bridge.parse(content, "drawn"), path, overwrite=True)
    assert Bridge.read(path) == bridge


@pytest.mark.parametrize("line", ["speed = true", "dt = true", "TR2-BR2 = true"])
def test_true_is_no_number(bridge_files, path, line):
    text = bridge_files["pony"].with_name("passage.toml").read_text(encoding="utf-8")
    path.write_text(re.sub(rf"(?m)^{line.split()[0]} = .*", line, text), encoding="utf-8")
    with pytest.raises(InputError, match="true is not a number"):
        Passage.read(path)
