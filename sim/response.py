"""The response of one structure to one load history, differentiable in stiffness, mass, damping and loads."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from sim.assembly import Properties, mass_matrix, rayleigh, stiffness_matrix
from sim.model import Model
from sim.modes import condense, eigensolve
from sim.newmark import Motion, newmark


class Response(NamedTuple):
    """What the bridge's sensors read, in the order of the model's three `Probes`."""

    accelerations: Float[Array, "*batch time accelerometer"]  # m/s²
    displacements: Float[Array, "*batch time displacement"]  # m
    strains: Float[Array, "*batch time gauge"]  # m/m, tension positive


class _Equation(NamedTuple):
    """M ü + (αM + βK) u̇ + K u = f"""

    stiffness: Float[Array, "n n"]
    mass: Float[Array, "n n"]
    alpha: Float[Array, ""]
    beta: Float[Array, ""]
    forces: Float[Array, "time n"]

    def residual(self, motion: Motion) -> Float[Array, "time n"]:
        inertial = (motion.acceleration + self.alpha * motion.velocity) @ self.mass
        return self.forces - inertial - (motion.displacement + self.beta * motion.velocity) @ self.stiffness


@jax.jit(static_argnums=(0, 3))
@jax.default_matmul_precision("highest")
def respond(model: Model, properties: Properties, loads: Float[ArrayLike, "time deck"], dt: float) -> Response:
    """Newmark's response to downward `loads` (N) on the deck nodes, sampled every `dt` s. Use float64."""
    condensed = condense(model, stiffness_matrix(model, properties.stiffness))
    basis = condensed.expand(model, jnp.eye(len(model.dynamic)))
    mass = mass_matrix(model, properties.mass)
    forces = -jnp.asarray(loads) @ basis[model.lanes.dofs]
    equation = _Equation(condensed.stiffness, mass, *rayleigh(model, properties.damping), forces)
    motion = _solve(model.bridge.mass == "lumped", dt, equation)
    return Response(
        motion.acceleration @ model.accelerometers.read(basis).T,
        motion.displacement @ model.displacement_sensors.read(basis).T,
        motion.displacement @ model.gauges.read(basis).T,
    )


@jax.default_matmul_precision("highest")
def deflect(model: Model, properties: Properties, forces: Float[ArrayLike, "dof case"]) -> Float[Array, "dof case"]:
    """Static displacements (m, rad) under nodal forces and moments (N, N·m) along the global axes."""
    forces = jnp.asarray(forces, dtype=float)
    solved = jnp.linalg.solve(stiffness_matrix(model, properties.stiffness), forces[model.free])
    return jnp.zeros_like(forces).at[model.free].set(solved)


def _integrator(lumped: bool, dt: float, equation: _Equation) -> partial[Motion]:
    eigenvalues, shapes = eigensolve(equation.stiffness, equation.mass, lumped)
    return partial(_integrate, eigenvalues, equation.alpha + equation.beta * eigenvalues, shapes, dt)


def _integrate(eigenvalues: Array, damping: Array, shapes: Array, dt: float, forces: Float[Array, "time n"]) -> Motion:
    return Motion(*(history @ shapes.T for history in newmark(eigenvalues, damping, forces @ shapes, dt)))


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _solve(lumped: bool, dt: float, equation: _Equation) -> Motion:
    return _integrator(lumped, dt, equation)(equation.forces)


@_solve.defjvp
@jax.default_matmul_precision("highest")
def _solve_jvp(lumped: bool, dt: float, primals: tuple[_Equation], tangents: tuple[_Equation]) -> tuple[Motion, Motion]:
    # Mode shapes have no derivative where frequencies repeat, but the motion has: it is the same structure's
    # response to the force that the change leaves out of balance.
    integrate = _integrator(lumped, dt, primals[0])
    motion = integrate(primals[0].forces)
    _, unbalanced = jax.jvp(lambda equation: equation.residual(motion), primals, tangents)
    return motion, integrate(unbalanced)
