"""Average-acceleration Newmark (β = 1/4, γ = 1/2) on uncoupled modes: q̈ + c q̇ + λ q = p(t), from rest."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float


class Motion(NamedTuple):
    displacement: Float[Array, "*time mode"]
    velocity: Float[Array, "*time mode"]
    acceleration: Float[Array, "*time mode"]


def newmark(
    eigenvalues: Float[Array, " mode"],
    damping: Float[Array, " mode"],
    forces: Float[Array, "time mode"],
    dt: Float[ArrayLike, ""],
) -> Motion:
    """Row n is at t = n·dt. A force present at t = 0 gives the initial acceleration."""
    half, quarter = dt / 2, dt * dt / 4
    compliance = 1 / (1 + half * damping + quarter * eigenvalues)

    def step(now: Motion, force: Float[Array, " mode"]) -> tuple[Motion, Motion]:
        displacement = now.displacement + dt * now.velocity + quarter * now.acceleration
        velocity = now.velocity + half * now.acceleration
        acceleration = (force - damping * velocity - eigenvalues * displacement) * compliance
        return Motion(displacement + quarter * acceleration, velocity + half * acceleration, acceleration), now

    rest = jnp.zeros_like(forces[0])
    return jax.lax.scan(step, Motion(rest, rest, forces[0]), jnp.roll(forces, -1, axis=0))[1]
