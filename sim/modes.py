"""Natural modes: K φ = λ M φ, with every mode kept.

Rayleigh damping leaves the modes uncoupled, and makes the static condensation of massless rotations exact, so modal
coordinates are a change of variables and no approximation. Run this in float64 (`jax.enable_x64`): a float32
eigensolve loses the low modes of a stiff model.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from sim.assembly import Properties, mass_matrix, rayleigh, stiffness_matrix
from sim.model import Model


class Modes(NamedTuple):
    """Mode k obeys q̈ + (α + β λₖ) q̇ + λₖ q = φₖᵀ f."""

    eigenvalues: Float[Array, "*batch mode"]  # λ = ω², in (rad/s)², ascending
    shapes: Float[Array, "*batch dof mode"]  # of unit modal mass
    alpha: Float[Array, "*batch"]
    beta: Float[Array, "*batch"]

    @property
    def frequencies(self) -> Float[Array, "*batch mode"]:
        """Hz"""
        return jnp.sqrt(self.eigenvalues) / (2 * jnp.pi)

    @property
    def damping(self) -> Float[Array, "*batch mode"]:
        """2ζω, in 1/s."""
        return self.alpha[..., None] + self.beta[..., None] * self.eigenvalues


class Condensed(NamedTuple):
    """The stiffness on the dynamic degrees of freedom, and how the massless ones follow them."""

    stiffness: Float[Array, "dynamic dynamic"]
    follow: Float[Array, "massless dynamic"]

    def expand(self, model: Model, motion: Float[Array, "dynamic column"]) -> Float[Array, "dof column"]:
        rows = jnp.concatenate([motion, self.follow @ motion, jnp.zeros_like(motion[:1])])
        return rows[model.slots(model.node_dofs.ravel())]


def condense(model: Model, stiffness: Float[Array, "free free"]) -> Condensed:
    size = len(model.dynamic)
    root = jnp.linalg.cholesky(stiffness[size:, size:])
    half = solve_triangular(root, stiffness[size:, :size], lower=True)
    return Condensed(stiffness[:size, :size] - half.T @ half, -solve_triangular(root, half, lower=True, trans="T"))


def eigensolve(
    stiffness: Float[Array, "n n"], mass: Float[Array, "n n"], lumped: bool
) -> tuple[Float[Array, " n"], Float[Array, "n n"]]:
    """Eigenvalues, and shapes of unit modal mass."""
    if lumped:
        scale = jax.lax.rsqrt(jnp.diag(mass))
        values, vectors = jnp.linalg.eigh(stiffness * jnp.outer(scale, scale))
        return values, scale[:, None] * vectors
    root = jnp.linalg.cholesky(mass)
    half = solve_triangular(root, stiffness, lower=True)
    values, vectors = jnp.linalg.eigh(solve_triangular(root, half.T, lower=True))
    return values, solve_triangular(root, vectors, lower=True, trans="T")


@jax.jit(static_argnums=0)
@jax.default_matmul_precision("highest")
def natural_modes(model: Model, properties: Properties) -> Modes:
    condensed = condense(model, stiffness_matrix(model, properties.stiffness))
    mass = mass_matrix(model, properties.mass)
    values, shapes = eigensolve(condensed.stiffness, mass, model.bridge.mass == "lumped")
    return Modes(values, condensed.expand(model, shapes), *rayleigh(model, properties.damping))
