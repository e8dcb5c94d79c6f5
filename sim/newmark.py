"""Average-acceleration Newmark (β = 1/4, γ = 1/2) on uncoupled modes: q̈ + c q̇ + λ q = p(t), from rest.

Only the two predictors pass from step to step: q* = q − (dt²/4) q̈ and v* = q̇ − (dt/2) q̈. A step then takes four
multiplications a mode.
"""

from typing import NamedTuple, Self

import jax
from jaxtyping import Array, Float


class Motion(NamedTuple):
    displacement: Float[Array, "*time mode"]
    velocity: Float[Array, "*time mode"]
    acceleration: Float[Array, "*time mode"]


class Predictors(NamedTuple):
    displacement: Float[Array, " mode"]
    velocity: Float[Array, " mode"]

    @classmethod
    def at_rest(cls, force: Float[Array, " mode"], dt: float) -> Self:
        """A `force` present at t = 0 gives the initial acceleration."""
        return cls(-dt * dt / 4 * force, -dt / 2 * force)


def advance(
    eigenvalues: Float[Array, " mode"],
    damping: Float[Array, " mode"],
    start: Predictors,
    forces: Float[Array, "time mode"],
    dt: float,
) -> tuple[Predictors, Motion]:
    """One step for each row of `forces`: the predictors that continue them, and the motion."""
    half, quarter = dt / 2, dt * dt / 4
    compliance = 1 / (1 + half * damping + quarter * eigenvalues)

    def step(now: Predictors, force: Float[Array, " mode"]) -> tuple[Predictors, Motion]:
        acceleration = (force - damping * now.velocity - eigenvalues * now.displacement) * compliance
        motion = Motion(now.displacement + quarter * acceleration, now.velocity + half * acceleration, acceleration)
        velocity = now.velocity + dt * acceleration
        return Predictors(now.displacement + dt * velocity, velocity), motion

    return jax.lax.scan(step, start, forces)


def newmark(
    eigenvalues: Float[Array, " mode"],
    damping: Float[Array, " mode"],
    forces: Float[Array, "time mode"],
    dt: float,
) -> Motion:
    """The motion from rest. Row n is at t = n·dt."""
    return advance(eigenvalues, damping, Predictors.at_rest(forces[0], dt), forces, dt)[1]
