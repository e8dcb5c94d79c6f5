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
