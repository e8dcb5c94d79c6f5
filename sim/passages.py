"""The fast path: accelerations of many passages, each on its own structure.

The work has two halves. `modal_systems` reduces structures to their modes on the host, in float64, which
accelerators do slowly or not at all. The integrators then run in float32 on any device, under `jax.vmap`.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, DTypeLike, Float

from sim.assembly import Properties, rayleigh
from sim.host import mode_solver
from sim.model import Model
from sim.newmark import Predictors, advance

_BLOCK = 256  # steps at a time, so that the modes' histories stay in a core's cache


class ModalSystem(NamedTuple):
    """All that an integrator needs to know of a structure."""

    eigenvalues: Float[Array, "*batch mode"]  # (rad/s)²
    alpha: Float[Array, "*batch"]
    beta: Float[Array, "*batch"]
    inputs: Float[Array, "*batch deck mode"]  # modal force of 1 N downward on each deck node
    outputs: Float[Array, "*batch mode accelerometer"]

    @property
    def damping(self) -> Float[Array, "*batch mode"]:
        """2ζω, in 1/s."""
        return self.alpha[..., None] + self.beta[..., None] * self.eigenvalues

    def stiffened(self, factor: Float[ArrayLike, "*batch"]) -> Self:
        """The same structure with all its stiffness times `factor`, as by temperature. The shapes do not change."""
        return self._replace(eigenvalues=self.eigenvalues * jnp.asarray(factor)[..., None])


def modal_systems(model: Model, properties: Properties, dtype: DTypeLike = np.float32) -> ModalSystem:
    """A batch of structures' modes, solved in float64 on the host and returned as NumPy arrays of `dtype`."""
    stiffness, mass, ratio = (np.asarray(leaf, np.float64) for leaf in properties)
    solver, size = mode_solver(model), len(model.dynamic)
    deck, sensors = model.slots(model.lanes.dofs), model.slots(model.accelerometers.dofs[:, 0])
    eigenvalues = np.empty((len(ratio), size), dtype)
    inputs = np.empty((len(ratio), len(deck), size), dtype)
    outputs = np.empty((len(ratio), size, len(sensors)), dtype)

    for i in range(len(ratio)):
        eigenvalues[i], shapes = solver.solve(stiffness[i], mass[i])
        rows = np.zeros((size + 1, size), dtype)  # the last stands for every restrained direction
        rows[:size] = shapes
        inputs[i], outputs[i] = -rows.take(deck, axis=0, mode="clip"), rows.take(sensors, axis=0, mode="clip").T
    alpha, beta = (np.asarray(constant, dtype) for constant in rayleigh(model, ratio))
    return ModalSystem(eigenvalues, alpha, beta, inputs, outputs)  # type: ignore[arg-type]


@jax.default_matmul_precision("highest")
def newmark_accelerations(
    system: ModalSystem, loads: Float[Array, "time deck"], dt: float
) -> Float[Array, "time accelerometer"]:
    """Plain Newmark at the step `dt` (s) of the downward `loads` (N), in m/s²."""
    count = -(-len(loads) // _BLOCK)
    blocks = jnp.pad(loads, ((0, -len(loads) % count), (0, 0))).reshape(count, -1, loads.shape[1])

    def integrate(start: Predictors, block: Float[Array, "step deck"]) -> tuple[Predictors, Array]:
        end, motion = advance(system.eigenvalues, system.damping, start, block @ system.inputs, dt)
        return end, motion.acceleration @ system.outputs

    _, readings = jax.lax.scan(integrate, Predictors.at_rest(loads[0] @ system.inputs, dt), blocks)
    return readings.reshape(-1, readings.shape[2])[: len(loads)]
