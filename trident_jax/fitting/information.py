"""The curvature of the likelihood: Gauss-Newton's matrix, from seeded random draws.

For a residual r drawn from the model and loads f drawn like the records' own, the covariance of rᴴ dH f is that matrix.
Sampling it costs a small part of the exact sum over all pairs of members, and it only scales the steps and the
uncertainties: the fitted values follow from the gradient alone.
"""

import numpy as np
from jaxtyping import Complex, Float

from trident_jax.fitting.columns import Columns, as_real, trace, turns
from trident_jax.fitting.likelihood import Likelihood, Measured
from trident_jax.fitting.structure import TEMPERATURE

_DRAWS_IN_CACHE = 256
_EXPECTED_SHARE = 0.15  # of the drawn loads' covariance that comes from the model rather than the records


class Sampler:
    """Most information lies in a few resonant bands, so bands get draws by their strain energy."""

    def __init__(self, likelihood: Likelihood, measured: Measured | None, seed: int) -> None:
        self._likelihood, self._measured, self._generator = likelihood, measured, np.random.default_rng(seed)
        self._bins = np.maximum(likelihood.spectra.bins, 1)
        identity = np.eye(likelihood.uncertainty.shape[1])
        moment = ((1 - _EXPECTED_SHARE) / self._bins)[:, None, None] * likelihood.load_moment
        moment += _EXPECTED_SHARE * (identity - likelihood.uncertainty)
        moment += (1e-3 + 1e-4 * np.abs(trace(moment)))[:, None, None] * identity
        self._load_root = np.linalg.cholesky(moment).astype(np.complex64)
        energy = likelihood.transfer.energy(moment) * likelihood.spectra.bins
        if measured is not None:
            energy += measured.columns.total(np.abs(measured.unmodelled) ** 2)
        worth = np.sqrt((np.abs(likelihood.at.overall[TEMPERATURE]) * energy).sum(axis=0))
        self.worth = worth / worth.sum()

    def information(self, draws: int) -> Float[np.ndarray, "parameter+hat parameter+hat"]:
        bands, weight = self.choose(draws)
        parts = np.array_split(np.arange(draws), -(-draws // _DRAWS_IN_CACHE))
        samples = np.hstack([self._samples(self.columns(bands[part]), weight[part]) for part in parts])
        return (samples @ samples.T).astype(float)

    def choose(self, draws: int) -> tuple[np.ndarray, Float[np.ndarray, " draw"]]:
        """Each draw's band, and its weight in the information."""
        bands = np.searchsorted(self.worth.cumsum()[:-1], (np.arange(draws) + self._generator.random()) / draws)
        return bands, 2 * self._likelihood.spectra.bins[bands] / (self.worth[bands] * draws)

    def columns(self, bands: np.ndarray) -> Columns:
        return Columns(np.bincount(bands, minlength=len(self._bins)))

    def loads(self, columns: Columns) -> Complex[np.ndarray, "load draw"]:
        return columns.times(self._load_root, turns(self._generator, self._load_root.shape[1], len(columns.band)))

    def _residuals(self, columns: Columns) -> Complex[np.ndarray, "channel draw"]:
        """Of covariance Σ⁻¹."""
        transfer, draws = self._likelihood.transfer.matrices, len(columns.band)
        noise, load = (turns(self._generator, size, draws) for size in transfer.shape[1:])
        error = columns.times(self._likelihood.uncertainty, columns.adjoint_times(transfer, noise) - load)
        return noise - columns.times(transfer, error.astype(np.complex64))

    def _measured_motions(self, columns: Columns, measured: Measured) -> Complex[np.ndarray, "mode draw"]:
        blocks = zip(measured.columns.split(measured.motion), columns.counts, strict=True)
        return np.hstack([held @ turns(self._generator, held.shape[1], count) for held, count in blocks if count])

    def _samples(self, columns: Columns, weight: Float[np.ndarray, " draw"]) -> np.ndarray:
        likelihood, at, band = self._likelihood, self._likelihood.at, columns.band
        residual, loads = self._residuals(columns) * np.sqrt(weight, dtype=np.float32), self.loads(columns)
        adjoint, motion = at.adjoint(residual, band).conj(), likelihood.transfer.motion(columns, loads)
        if (measured := self._measured) is not None:
            share = measured.share[band]
            motion *= np.sqrt(1 - 0.9 * share, dtype=np.float32)
            motion += self._measured_motions(columns, measured) * np.sqrt(share / self._bins[band], dtype=np.float32)

        members, nodes = at.products(adjoint, motion)
        gains = residual.conj() * columns.times(likelihood.transfer.matrices, loads)
        parts = (
            members * at.stiffness_factor[band],
            nodes * at.mass_factor[band],
            columns.times(at.overall.transpose(2, 0, 1), adjoint * motion),
            gains,
            likelihood.hats[:, band] * gains.sum(axis=0),
        )
        return as_real(np.concatenate(parts))
