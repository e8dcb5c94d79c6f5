"""What JAX makes of the solver: gradients, batches, and programs for accelerators."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sim.assembly import Properties, as_designed
from sim.converged import converged_accelerations, load_times
from sim.loads import vehicle_loads
from sim.model import build_model
from sim.passages import modal_systems, newmark_accelerations
from sim.response import respond


def crossing(model, time, speed=20.0):
    return vehicle_loads(model.lanes, 0, np.array([1e4, 2e4]), np.array([0.0, 2.0]), speed * time)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("name", ["pony", "frame", "repeated modes"])
def test_gradients_match_finite_differences(models, beam, name):
    model = beam(6, mass="consistent") if name == "repeated modes" else models[name]
    random = np.random.default_rng(0)
    point = (as_designed(model), crossing(model, np.arange(200) * 2e-3))
    weights = [
        random.normal(size=part.shape) / np.abs(part).max(initial=1e-30) for part in respond(model, *point, 2e-3)
    ]

    def score(point):
        return sum(jnp.vdot(weight, part) for weight, part in zip(weights, respond(model, *point, 2e-3), strict=True))

    leaves, tree = jax.tree.flatten(point)
    for i, gradient in enumerate(jax.tree.leaves(jax.jit(jax.grad(score))(point))):
        step = 1e-5 * np.abs(leaves[i]).max() * random.normal(size=np.shape(leaves[i]))
        up, down = (score(tree.unflatten([*leaves[:i], leaves[i] + sign * step, *leaves[i + 1 :]])) for sign in (1, -1))
        assert np.vdot(gradient, step) == pytest.approx(float(up - down) / 2, rel=1e-4)


@pytest.fixture(scope="module")
def systems(models):
    model, random = models["pony"], np.random.default_rng(1)
    shape = (3, len(model.members)), (3, len(model.nodes)), 3
    properties = Properties(
        *(random.uniform(low, 2 * low, size) for low, size in zip((0.5, 0.7, 0.01), shape, strict=True))
    )
    return properties, modal_systems(model, properties)


def test_a_batch_gives_each_structures_own_response(models, systems, relative_error):
    """At a length that does not divide into blocks, with a load present from the start, and 4% softer, bearings too."""
    model, (properties, modal) = models["pony"], systems
    loads = np.asarray(crossing(model, 0.2 + np.arange(601) * 1e-3))
    fast = jax.jit(jax.vmap(lambda system: newmark_accelerations(system.stiffened(0.96), loads, 1e-3)))(modal)
    bearings = {node: {"z": 0.96 * spring["z"]} for node, spring in model.bridge.springs.items()}
    warm = build_model(model.bridge.model_copy(update={"springs": bearings}))
    for i, ours in enumerate(fast):
        one = Properties(0.96 * properties.stiffness[i], properties.mass[i], properties.damping[i])
        with jax.enable_x64(True):
            assert relative_error(ours, np.asarray(respond(warm, one, loads, 1e-3).accelerations)) < 1e-4


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_the_fast_path_lowers_for_accelerators_at_full_float32_precision(models, systems, platform):
    def solve(system):
        plain = newmark_accelerations(system, crossing(models["pony"], np.arange(500) * 1e-3), 1e-3)
        return plain, converged_accelerations(system, crossing(models["pony"], load_times(500, 1e3)), 500, 1e3)

    program = jax.export.export(jax.jit(jax.vmap(solve)), platforms=[platform])(systems[1]).mlir_module()
    products = [line for line in program.splitlines() if "dot_general" in line and "stablehlo" in line]
    assert products and all("HIGHEST" in line for line in products)
    assert "xf64>" not in program and "custom_call" not in program
