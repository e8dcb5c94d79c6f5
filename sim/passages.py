"""The fast path: accelerations of many passages, each on its own structure.

The work has two halves. `modal_systems` reduces structures to their modes on the host, in float64, which
accelerators do slowly or not at all. The integrators then run in float32 on any device, under `jax.vmap`.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, DTypeLike, Float

from sim.assembly import Properties
from sim.model import Model
from sim.modes import natural_modes
from sim.newmark import newmark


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
    with jax.enable_x64(True), jax.default_device(jax.local_devices(backend="cpu")[0]):
        properties = Properties(*(np.asarray(leaf, np.float64) for leaf in properties))
        return jax.tree.map(np.asarray, _modal_systems(model, np.dtype(dtype), properties))


@jax.jit(static_argnums=(0, 1))
def _modal_systems(model: Model, dtype: np.dtype, properties: Properties) -> ModalSystem:
    def reduce(structure: Properties) -> ModalSystem:
        modes = natural_modes(model, structure)
        inputs, outputs = -modes.shapes[model.lanes.dofs], model.accelerometers.read(modes.shapes).T
        return ModalSystem(modes.eigenvalues, modes.alpha, modes.beta, inputs, outputs)

    return jax.tree.map(lambda leaf: leaf.astype(dtype), jax.lax.map(reduce, properties))


@jax.default_matmul_precision("highest")
def newmark_accelerations(
    system: ModalSystem, loads: Float[Array, "time deck"], dt: float
) -> Float[Array, "time accelerometer"]:
    """Plain Newmark at the step `dt` (s) of the downward `loads` (N), in m/s²."""
    return newmark(system.eigenvalues, system.damping, loads @ system.inputs, dt).acceleration @ system.outputs
