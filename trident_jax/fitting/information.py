"""The curvature of the likelihood: Gauss-Newton's matrix, from seeded random draws.

For a residual r drawn from the model and loads f drawn like the records' own, the covariance of rᴴ dH f is that matrix.
Sampling it costs a small part of the exact sum over all pairs of members, and it only scales the steps and the
uncertainties: the gradient, and so the fitted values, stay exact.
"""

import numpy as np
from jaxtyping import Complex, Float, Int

from trident_jax.fitting.layout import as_real, by_band, dot, inner, rotate, times, trace
from trident_jax.fitting.likelihood import Likelihood, Measured
from trident_jax.fitting.structure import TEMPERATURE

_DRAWS = 8  # in a slot
_SLOTS_IN_CACHE = 32
_EXPECTED_SHARE = 0.15  # of the drawn loads' covariance that comes from the model rather than the records
_TURNS = np.array([1, 1j, -1, -1j], np.complex64)  # draws of unit variance that vary less than Gaussian ones


class Sampler:
    """Most information lies in a few resonant bands, so bands get slots of draws by their strain energy."""

    def __init__(self, likelihood: Likelihood, measured: Measured | None, seed: int) -> None:
        self._likelihood, self._measured, self._generator = likelihood, measured, np.random.default_rng(seed)
        self._bins = np.maximum(likelihood.spectra.bins, 1)
        identity = np.eye(likelihood.filter.shape[2])
        moment = (1 - _EXPECTED_SHARE) * likelihood.load_moment / self._bins[:, None, None]
        moment += _EXPECTED_SHARE * (identity - likelihood.uncertainty)
        moment = (moment + moment.conj().mT) / 2 + (1e-3 + 1e-4 * np.abs(trace(moment)))[:, None, None] * identity
        self._load_root = np.linalg.cholesky(moment).astype(np.complex64)
        self._modelled = times(likelihood.motion, self._load_root)
        energy = dot(self._modelled, self._modelled) * likelihood.spectra.bins
        if measured is not None:
            energy += dot(measured.unmodelled, measured.unmodelled)
        worth = np.sqrt((np.abs(likelihood.at.overall[TEMPERATURE]) * energy).sum(axis=0))
        self.worth = worth / worth.sum()

    def information(self, slots: int) -> Float[np.ndarray, "parameter+hat parameter+hat"]:
        bands, weight = self._choose(slots)
        parts = np.array_split(np.arange(slots), -(-slots // _SLOTS_IN_CACHE))
        samples = (self._samples(bands[part], weight[part] / _DRAWS) for part in parts)
        return np.sum([(part @ part.T).astype(float) for part in samples], axis=0)

    def motions(self, slots: int) -> tuple[np.ndarray, np.ndarray, Complex[np.ndarray, "mode slot"]]:
        """Bands, their weights in the information, and one drawn motion in each."""
        bands, weight = self._choose(slots)
        return bands, weight, times(self._modelled[:, bands], self._draw(slots, self._modelled.shape[2]))[..., 0]

    def _choose(self, slots: int) -> tuple[Int[np.ndarray, " slot"], Float[np.ndarray, " slot"]]:
        bands = np.searchsorted(self.worth.cumsum()[:-1], (np.arange(slots) + self._generator.random()) / slots)
        return bands, 2 * self._likelihood.spectra.bins[bands] / (self.worth[bands] * slots)

    def _draw(self, *shape: int) -> Complex[np.ndarray, "... draw"]:
        return _TURNS[self._generator.integers(4, size=(*shape, _DRAWS), dtype=np.uint8)]

    def _samples(self, bands: Int[np.ndarray, " slot"], weight: Float[np.ndarray, " slot"]) -> np.ndarray:
        likelihood, at = self._likelihood, self._likelihood.at
        transfer = likelihood.transfer[:, bands]
        channels, slots, loads = transfer.shape
        noise, load = self._draw(channels, slots), self._draw(slots, loads)
        error = inner(likelihood.filter[:, bands], noise) - likelihood.uncertainty[bands] @ self._draw(slots, loads)
        residual = (noise - times(transfer, error)) * np.sqrt(weight, dtype=np.float32)[:, None]
        adjoint, motion = at.adjoint(residual, bands).conj(), times(self._modelled[:, bands], load)
        if (measured := self._measured) is not None:
            share = measured.share[bands, None]
            seen = times(measured.motion[:, bands], self._draw(slots, measured.motion.shape[2]))
            motion *= np.sqrt(1 - 0.9 * share, dtype=np.float32)
            motion += seen * np.sqrt(share / self._bins[bands, None], dtype=np.float32)

        def through(rows: Float[np.ndarray, "row mode"]) -> Complex[np.ndarray, "row slot draw"]:
            product = rotate(rows, adjoint)
            product *= rotate(rows, motion)
            return product

        gains = residual.conj() * times(transfer, self._load_root[bands] @ load)
        parts = (
            at.by_member(through(at.member_rows)) * at.stiffness_factor[bands, None],
            at.by_node(through(at.mass_rows)) * at.mass_factor[bands, None],
            by_band(at.overall[:, :, bands].transpose(2, 0, 1) @ by_band(adjoint * motion)),
            gains,
            likelihood.hats[:, bands, None] * gains.sum(axis=0),
        )
        return as_real(np.concatenate(parts))
