from itertools import pairwise
from pathlib import Path

import jax
import numpy as np
import pytest

from sim.bridge import Bridge
from sim.model import build_model
from trident_jax.mechanics.files import REFERENCE_TRUSS

EXAMPLES = Path(__file__).parents[2] / "examples"
FILES = {"reference": REFERENCE_TRUSS, "pony": EXAMPLES / "pony.toml", "frame": EXAMPLES / "frame.toml"}


@pytest.fixture(scope="session")
def bridge_files():
    return FILES


@pytest.fixture(scope="session")
def models():
    return {name: build_model(Bridge.read(path)) for name, path in FILES.items()}


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def relative_error():
    return lambda ours, theirs: np.linalg.norm(np.asarray(ours) - theirs) / np.linalg.norm(theirs)


@pytest.fixture(scope="session")
def make_model():
    """A model from its nodes and (first, second) members, all of one section and with one lane over `lane`."""

    def make(nodes, members, *, kind="frame", density=7850.0, section=None, member=None, lane=None, **tables):
        content = {
            "damping": {"ratio": 0.02, "frequencies": (5, 20)},
            "materials": {"steel": {"E": 200e9, "nu": 0.3, "density": density}},
            "sections": {"s": {"material": "steel", "A": 0.01, "Iy": 1e-4, "Iz": 1e-4, "J": 2e-4} | (section or {})},
            "nodes": nodes,
            "members": {
                f"{a}-{b}": {"nodes": (a, b), "section": "s", "type": kind} | (member or {}).get(f"{a}-{b}", {})
                for a, b in members
            },
            "lanes": {"only": {"lines": [lane]}} if lane else {},
        }
        return build_model(Bridge.parse(content | tables, "test.toml"), "test.toml")

    return make


@pytest.fixture(scope="session")
def beam(make_model):
    """A simply supported beam along x, of 12 m, EI = 2e7 N·m² in both planes and 750 kg/m. Nodes are "0", "1", ..."""

    def make(elements, **changes):
        names = [str(i) for i in range(elements + 1)]
        nodes = {name: (12 * i / elements, 0, 0) for i, name in enumerate(names)}
        supports = {"0": ("x", "y", "z", "rx"), names[-1]: ("y", "z")}
        settings = {"density": 75_000, "supports": supports, "lane": names} | changes
        return make_model(nodes, list(pairwise(names)), **settings)

    return make


@pytest.fixture(scope="session")
def random_frame(make_model):
    """A chain of frames in random directions, with random rolls, releases, springs and braces."""

    def make(random, mass):
        names = list("ABCDEF")
        places = np.cumsum(random.uniform([0.5, -2, -2], [3, 2, 2], (6, 3)), axis=0)
        members = ["AB", "BC", "CD", "DE", "EF", "AD", "BE", "CF"]
        settings = {f"{a}-{b}": {"roll": random.uniform(-180, 180)} for a, b in members}
        settings["B-E"]["type"] = "truss"
        for name in ("A-D", "C-F") if mass == "lumped" else ():
            settings[name]["releases"] = {
                end: [r for r in ("rx", "ry", "rz") if random.random() < 0.5] for end in ("start", "end")
            }
        gauges = {name: {"member": name, "position": random.random(), "y": 0.1, "z": -0.2} for name in settings}
        return make_model(
            dict(zip(names, places.tolist(), strict=True)),
            members,
            member=settings,
            section={"Iy": 10 ** random.uniform(-5, -3), "Iz": 10 ** random.uniform(-5, -3)},
            mass=mass,
            lane=names,
            supports={"A": ("x", "y", "z", "rx", "ry", "rz"), "F": ("y",)},
            springs={"F": {"z": 10 ** random.uniform(5, 9), "ry": 1e6}},
            masses={"C": random.uniform(0, 2000)},
            sensors={"displacements": names, "gauges": gauges},
        )

    return make
