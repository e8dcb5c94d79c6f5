"""The solver against OpenSeesPy, and against itself as the time step shrinks."""

import jax
import numpy as np
import pytest

from experiments.opensees import OpenSeesBridge, moving_loads
from experiments.verification import (
    converged_error,
    errors_against_opensees,
    float32_errors,
    refinement,
)
from sim.assembly import Properties
from sim.bridge import Bridge, Vehicle
from sim.errors import InputError
from sim.host import lowest_modes
from sim.model import build_model
from sim.response import respond

NAMES = ["reference", "pony", "frame"]


@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_passage_agrees_with_opensees(models, name):
    errors = errors_against_opensees(models[name])
    assert errors.pop("float32") < 1e-3
    assert max(errors.values()) < 1e-8, errors


@pytest.mark.parametrize("name", NAMES)
def test_frequencies_agree_with_opensees(models, name):
    assert lowest_modes(models[name], 12)[0] == pytest.approx(
        OpenSeesBridge(models[name].bridge).frequencies(12), rel=1e-8
    )


@pytest.mark.parametrize("name", ["reference", "frame"])
def test_newmark_converges_at_second_order_to_the_converged_solver(models, name):
    figures = refinement(models[name])
    errors = figures["against_converged"]
    assert figures["order"] == pytest.approx(2, abs=0.1)
    assert errors[1] > errors[2] > errors[4] > errors[8] and errors[16] < 3e-3


def test_the_converged_solver_matches_opensees_at_a_fine_step(models):
    assert converged_error(models["pony"], substeps=16) < 2e-3


@pytest.mark.parametrize(
    ("name", "changes", "speed"),
    [
        ("pony", {}, 2.0),
        ("pony", {"springs": {node: {"z": 1e14} for node in ("BR0", "BL0", "BR6", "BL6")}}, 5.0),
        ("frame", {"damping": {"ratio": 0, "frequencies": (5, 40)}}, 5.0),
    ],
    ids=["slow", "stiff", "undamped"],
)
def test_float32_holds_on_full_size_bridges(models, name, changes, speed):
    model = build_model(Bridge.parse(models[name].bridge.model_dump() | changes, name))
    assert max(float32_errors(model, speed).values()) < 1e-3


@pytest.mark.parametrize(("seed", "mass"), [(seed, "lumped" if seed % 3 else "consistent") for seed in range(9)])
def test_random_frames_agree_with_opensees(random_frame, relative_error, seed, mass):
    random = np.random.default_rng(seed)
    model = random_frame(random, mass)
    masses = random.uniform(0.8, 1.2, 6) if mass == "lumped" else np.full(6, 1.1)
    properties = Properties(random.uniform(0.05, 1.2, 8), masses, random.uniform(0, 0.05))
    loads = moving_loads(model.bridge, Vehicle(axles=(1e4, 2e4), spacings=(1.5,)), 30.0, np.arange(300) * 2e-3)
    stiffness, masses = (
        dict(zip(model.members, properties.stiffness, strict=True)),
        dict(zip(model.nodes, masses, strict=True)),
    )
    theirs = OpenSeesBridge(model.bridge, stiffness, masses, properties.damping).respond(loads, 2e-3)
    with jax.enable_x64(True):
        ours = respond(model, properties, np.stack(list(loads.values()), axis=1), 2e-3)
    for probes, values in zip(model.probes, ours, strict=True):
        assert relative_error(values, np.stack([theirs[name] for name in probes.names], axis=1)) < 1e-8


@pytest.mark.parametrize("seed", range(20))
def test_a_determinate_truss_is_refused_without_any_one_bar(make_model, seed):
    """Each new node hangs on three bars, so every bar is needed."""
    random = np.random.default_rng(seed)
    nodes = {f"N{i}": place for i, place in enumerate(random.uniform(-10, 10, (12, 3)).tolist())}
    bars = [(f"N{other}", f"N{i}") for i in range(3, 12) for other in random.choice(i, 3, replace=False)]
    bars += [("N0", "N1"), ("N1", "N2")]
    settings = {"kind": "truss", "supports": dict.fromkeys(("N0", "N1", "N2"), ("x", "y", "z"))}
    assert lowest_modes(make_model(nodes, bars, **settings), 1)[0][0] > 0
    del bars[random.integers(27)]
    with pytest.raises(InputError, match=r"unstable: node N\d+ is free to move in [xyz]\."):
        make_model(nodes, bars, **settings)
