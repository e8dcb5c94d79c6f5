"""A guard on the fast path: a few passages are solved again in float64 on the host, from their draws.

It catches what a device or a compiler gets wrong without saying so, such as products at reduced precision.
"""

import jax
import numpy as np
from jaxtyping import Float

from sim.converged import converged_accelerations
from sim.errors import SolverError
from sim.passages import modal_systems
from sim.response import respond
from trident_jax.datasets.draws import Draws, draw_passages
from trident_jax.datasets.recipe import Recipe
from trident_jax.datasets.solve import Setting, accelerations, loads_at

TOLERANCE = 1e-3  # relative norm of the difference


def check_solver(recipe: Recipe, count: int = 3) -> float:
    """The worst relative error among `count` evenly spaced passages, without their sensor noise."""
    count = max(count, jax.local_device_count())
    draws = draw_passages(recipe, np.linspace(0, recipe.passages - 1, count).astype(int))
    draws = draws._replace(noise=np.zeros(count))
    errors = []
    for row in range(count):  # one at a time, so that each device takes a turn
        draw = draws.take(slice(row, row + 1))
        fast, exact = accelerations(recipe, draw)[0], _in_float64(Setting.of(recipe), draw)
        errors.append(float(np.linalg.norm(fast - exact) / max(np.linalg.norm(exact), np.finfo(float).tiny)))
        if not errors[-1] <= TOLERANCE:
            raise SolverError(
                f"passage {draw.passage[0]} on {jax.local_devices()[0].device_kind} differs from its float64 solution "
                f"by {errors[-1]:.1e}, and the limit is {TOLERANCE:g}. Look for a nearly unstable part of the bridge "
                "with `trident bridge`, or try other hardware or another JAX version."
            )
    return max(errors)


def _in_float64(setting: Setting, draws: Draws) -> Float[np.ndarray, "time channel"]:
    model, draw = setting.model, jax.tree.map(lambda leaf: leaf[0], draws)
    with jax.enable_x64(True), jax.default_device(jax.local_devices(backend="cpu")[0]):
        loads = _loads(setting, draw)
        if setting.conditions == "paper":
            return np.asarray(respond(model, draw.properties, loads, 1 / setting.rate).accelerations)
        system = jax.tree.map(lambda leaf: leaf[0], modal_systems(model, draws.properties, np.float64))
        return draw.gains * np.asarray(
            _converged(system.stiffened(draw.temperature), loads, setting.samples, setting.rate)
        )


_loads = jax.jit(lambda setting, draw: loads_at(setting, draw, setting.load_times), static_argnums=0)
_converged = jax.jit(converged_accelerations, static_argnums=(2, 3))
