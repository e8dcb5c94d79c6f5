"""The bridge's modes at one value of the fit's parameters, and how each parameter changes them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Complex, Float, Int
from scipy import sparse

from sim.assembly import rayleigh
from sim.host import mode_solver
from trident_jax.fitting.columns import rotate
from trident_jax.fitting.spectra import Spectra
from trident_jax.fitting.structure import DAMPING, LEAST_DAMPING, STEP, TEMPERATURE, Structure

_NODES = np.sqrt(3) * np.array([[-1], [0], [1]])  # Gauss-Hermite, over a band's smear
_WEIGHTS = np.array([1, 4, 1], np.float32) / 6


@dataclass(frozen=True)
class Linearised:
    """The modes, and the derivatives of their dynamic stiffness Z: a factor times Σ rowᵀ row over an item's rows."""

    structure: Structure
    eigenvalues: Float[np.ndarray, " mode"]  # ω²
    shapes: Float[np.ndarray, "free mode"]
    strain: sparse.csr_array  # row × free: every member's stretch, then the frames' other patterns
    inertia: sparse.csr_array  # dynamic × free: a root of the mass
    inputs: Float[np.ndarray, "mode deck"]
    outputs: Float[np.ndarray, "channel mode"]
    acceleration: Complex[np.ndarray, "mode band"]  # ω² / Z, averaged over the band's smear
    unsteady: Float[np.ndarray, "mode band"]  # and its variance there
    adjoint_flexibility: Complex[np.ndarray, "mode band"]  # −1 / conj(Z)
    stiffness_factor: Complex[np.ndarray, " band"]
    mass_factor: Complex[np.ndarray, " band"]
    overall: Complex[np.ndarray, "3 mode band"]  # dZ is diagonal for these

    @cached_property
    def member_rows(self) -> Float[np.ndarray, "row mode"]:
        return self.strain @ self.shapes

    @cached_property
    def mass_rows(self) -> Float[np.ndarray, "dynamic mode"]:
        return self.inertia @ self.shapes

    @property
    def _stretch(self) -> Float[np.ndarray, "member mode"]:
        return self.member_rows[: self.structure.members]

    @property
    def leverage(self) -> Float[np.ndarray, " member"]:
        """The member's share of the stiffness between its ends; 1 if it is alone."""
        return self._stretch**2 @ (1 / self.eigenvalues)

    @property
    def seen_leverage(self) -> Float[np.ndarray, " member"]:
        """The part of that in motion that the channels read."""
        yielding = (self.outputs / self.eigenvalues).astype(np.float32).T
        return np.vecdot(self._stretch @ self.unmix, self._stretch @ yielding)

    @property
    def stretch_frequency(self) -> Float[np.ndarray, " member"]:
        """Hz at which the member's two ends alone would vibrate on it."""
        return np.linalg.norm(self._stretch, axis=1) / (2 * np.pi)

    @cached_property
    def unmix(self) -> Float[np.ndarray, "mode channel"]:
        """The motion of least strain energy that gives a set of readings."""
        half = self.outputs / np.sqrt(self.eigenvalues)
        flexibility = half @ half.T
        flexibility[np.diag_indices(len(half))] *= 1 + 1e-9
        return (np.linalg.solve(flexibility, half) / np.sqrt(self.eigenvalues)).T.astype(np.float32)

    def adjoint(
        self, readings: Complex[np.ndarray, "channel column"], band: Int[np.ndarray, " column"]
    ) -> Complex[np.ndarray, "mode column"]:
        motion = rotate(self.outputs.T, readings)
        motion *= self.adjoint_flexibility[:, band]
        return motion

    def products(
        self, left: Complex[np.ndarray, "mode column"], right: Complex[np.ndarray, "mode column"]
    ) -> tuple[Complex[np.ndarray, "member column"], Complex[np.ndarray, "node column"]]:
        """leftᵀ K right for each member, and leftᵀ M right for each node."""
        left, right = rotate(self.shapes, left), rotate(self.shapes, right)

        def summed(rows: sparse.csr_array, summing: sparse.csr_array) -> np.ndarray:
            product = rotate(rows, left)
            product *= rotate(rows, right)
            return rotate(summing, product)

        return summed(self.strain, self.structure.by_member), summed(self.inertia, self.structure.by_node)


def linearise(structure: Structure, parameters: Float[np.ndarray, " parameter"], spectra: Spectra) -> Linearised:
    model, solver = structure.model, mode_solver(structure.model)
    stiffness, mass, overall, gains = structure.split(parameters)
    eigenvalues, moving = solver.solve(np.exp(stiffness), np.exp(mass))
    eigenvalues = eigenvalues[:, None] * np.exp(overall[TEMPERATURE])
    shapes = solver.expand(np.exp(stiffness), moving)

    half_step = np.pi * spectra.frequency / structure.bands.rate
    warp = np.log(np.tan(half_step) / half_step)
    omega = 2 * np.pi * (spectra.frequency + _NODES * spectra.smear) * np.exp(overall[STEP] * warp)
    alpha, beta = rayleigh(model, max(model.bridge.damping.ratio, LEAST_DAMPING) * np.exp(overall[DAMPING]))
    elastic, inertial = 1 + 1j * omega * beta, 1j * omega * alpha - omega**2
    dynamic = (eigenvalues * elastic[:, None] + inertial[:, None]).astype(np.complex64)
    accelerations = (omega[:, None] ** 2).astype(np.float32) / dynamic
    acceleration = (_WEIGHTS[:, None, None] * accelerations).sum(axis=0)
    viscous = 1j * dynamic[1].imag

    scale = np.exp((stiffness + overall[TEMPERATURE]) / 2)[structure.member_of_row]
    outputs = np.exp(gains)[:, None] * shapes[model.accelerometers.dofs[spectra.channels, 0]]
    return Linearised(
        structure=structure,
        eigenvalues=eigenvalues[:, 0],
        shapes=shapes[model.free].astype(np.float32),
        strain=(sparse.diags_array(scale) @ structure.strain).astype(np.float32),
        inertia=(structure.mass_root @ sparse.diags_array(np.exp(mass / 2)[model.free // 6])).astype(np.float32),
        inputs=shapes[model.lanes.dofs].T.astype(np.float32),
        outputs=outputs.astype(np.float32),
        acceleration=acceleration,
        unsteady=(_WEIGHTS[:, None, None] * np.abs(accelerations - acceleration) ** 2).sum(axis=0),
        adjoint_flexibility=(-acceleration.conj() / omega[1] ** 2).astype(np.complex64),
        stiffness_factor=elastic[1].astype(np.complex64),
        mass_factor=inertial[1].astype(np.complex64),
        overall=np.stack([eigenvalues * elastic[1], viscous, -warp * (2 * eigenvalues + viscous)], dtype="c8"),
    )
