"""The Whittle likelihood of a bridge's parameters, and its gradient through the modal solver.

In each band the channels' spectrum y is complex Gaussian with covariance Σ = H Hᴴ + ν I. H is the transfer function
from the unknown deck loads, scaled by their estimated covariance, and ν is sensor noise plus whatever the model does
not explain. A change dZ of the dynamic stiffness Z = K + iωC − ω²M changes H by −Z⁻¹ dZ H, so every derivative is a
product of a forward and an adjoint motion. Everything here is divided by √ν.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float

from trident_jax.fitting.columns import Columns, as_real, joined, power, rotate, trace, turns
from trident_jax.fitting.linearised import Linearised
from trident_jax.fitting.spectra import Spectra, smooth
from trident_jax.fitting.transfer import Transfer, modal_forces

_MODEL_ERROR = 0.015  # of a band's RMS, or its smear over its frequency if that is more: never taken to be explained
_LEVEL_WIDTH, _SHAPE_WIDTH = 1.5, 2.0  # bands, over which the loads' level and covariance are averaged
_SHAPE_TRUST = 20.0  # bins that the expected covariance is worth
_BANDS_A_HAT = 6
_FEW_LOADS = 32  # up to here the gradient is always exact
_FEWEST_PROBES, _BINS_A_PROBE = 4, 4


class Levels(NamedTuple):
    """What the likelihood needs beside the parameters. Each evaluation estimates them anew."""

    load: Float[np.ndarray, " band"]  # N²/Hz
    shape: Float[np.ndarray, "band deck deck"]  # root of the loads' covariance, relative to the expected one
    noise: Float[np.ndarray, " band"]  # ν, in (m/s²)²/Hz


class Measured(NamedTuple):
    """Far from the truth, the model's own motion is a poor guide to the members' strains and the sensors' is better."""

    share: Float[np.ndarray, " band"]
    columns: Columns
    residual: Complex[np.ndarray, "channel column"]
    unmodelled: Complex[np.ndarray, "mode column"]
    motion: Complex[np.ndarray, "mode column"]  # the model's plus the unmodelled


class Likelihood:
    """The likelihood of `spectra` at one linearisation of the structure."""

    def __init__(self, at: Linearised, spectra: Spectra, levels: Levels | None = None) -> None:
        self.at, self.spectra = at, spectra
        self._mean_power = spectra.power / np.maximum(spectra.bins, 1) / len(spectra.channels)
        error = np.maximum(_MODEL_ERROR, spectra.smear / spectra.frequency)
        self._model_error = error**2 * smooth(self._mean_power, _LEVEL_WIDTH)
        self._white = min(at.structure.sensor_noise, 1.3 * spectra.quiet) + 1e-9 * self._mean_power.max()
        self.levels = levels = levels or self._first_levels()
        roots = np.sqrt(levels.load / levels.noise)[:, None, None] * at.structure.load_shapes @ levels.shape
        self.transfer = Transfer(at, roots)
        self._precision_root = np.linalg.cholesky(self.transfer.gram + np.eye(self.transfer.gram.shape[1]))
        self._uncertainty_root = _lower_inverse(self._precision_root).conj().mT
        self.uncertainty = self._uncertainty_root @ self._uncertainty_root.conj().mT  # of the loads, given y
        self._loads, self._residual = self._explain(*spectra.root)

    def _first_levels(self) -> Levels:
        """Cautious ones: at first a tenth of the power is taken to be unexplained."""
        at, shapes, floor = self.at, self.at.structure.load_shapes, self._white + self._model_error
        reach = (at.outputs**2).mean(axis=0) @ (np.abs(at.acceleration) ** 2 * modal_forces(at, shapes))
        signal = np.maximum(self._mean_power - floor, 0.1 * floor)
        load = np.exp(smooth(np.log(signal / (reach + 1e-12 * reach.max() + 1e-60)), 4))
        return Levels(load, np.broadcast_to(np.eye(shapes.shape[1]), shapes.shape), floor + 0.1 * smooth(signal, 1.5))

    def _explain(
        self, columns: Columns, readings: Complex[np.ndarray, "channel column"]
    ) -> tuple[Complex[np.ndarray, "load column"], Complex[np.ndarray, "channel column"]]:
        """The likeliest loads behind the readings, and the residual."""
        residual = readings * (self.levels.noise**-0.5).astype(np.float32)[columns.band]
        loads = columns.times(self.uncertainty, columns.adjoint_times(self.transfer.matrices, residual))
        residual -= columns.times(self.transfer.matrices, loads.astype(np.complex64))
        return loads, residual

    def explainer(self, band: int) -> Complex[np.ndarray, "channel load"]:
        """Q, with Σ⁻¹ = I − Q Qᴴ."""
        return self.transfer.matrices[band] @ self._uncertainty_root[band].astype(np.complex64)

    @cached_property
    def load_moment(self) -> Complex[np.ndarray, "band load load"]:
        """Σ f fᴴ of the estimated loads."""
        return self.spectra.root[0].outer(self._loads, self._loads)

    @property
    def log_determinant(self) -> Float[np.ndarray, " band"]:
        """Of Σ."""
        return 2 * np.log(np.einsum("bii->bi", self._precision_root).real).sum(axis=1)

    @property
    def value(self) -> float:
        """The log-likelihood, less a constant that depends on the levels."""
        return -float(power(self._residual).sum() + power(self._loads).sum() + self.spectra.bins @ self.log_determinant)

    @cached_property
    def _noise(self) -> Float[np.ndarray, " band"]:
        """A better ν: the residual's power over its degrees of freedom (MacKay's fixed point)."""
        residual = self.spectra.root[0].total(power(self._residual))
        freedom = self.spectra.bins * (len(self._residual) - len(self._loads) + trace(self.uncertainty))
        return np.maximum(self._white + self._model_error, self.levels.noise * _ratio(residual, freedom))

    @cached_property
    def excess(self) -> Float[np.ndarray, " band"]:
        """The unexplained power over what white noise accounts for, whether or not the sensors are as good as said."""
        white = max(self._white, smooth(self._noise - self._model_error, 6).min())
        return np.maximum(1, self._noise / (white + self._model_error))

    @property
    def misfit(self) -> float:
        """0 where the model explains the records."""
        return float(np.log(self.excess).mean())

    def better_levels(self, rate: float) -> Levels:
        """The levels moved by `rate` towards what the records show."""
        old, bins = self.levels, self.spectra.bins
        loads = old.shape.shape[1]
        seen = self.load_moment[:, :loads, :loads].real
        unseen = bins[:, None, None] * self.uncertainty[:, :loads, :loads].real
        more = _ratio(trace(seen), bins * loads - trace(unseen))
        moment = old.shape @ (seen / more[:, None, None] + unseen) @ old.shape.mT
        moment *= (bins * loads / np.maximum(trace(moment), 1e-30))[:, None, None]
        moment = smooth(moment, _SHAPE_WIDTH) * np.sqrt(2 * np.pi) * _SHAPE_WIDTH + _SHAPE_TRUST * np.eye(loads)
        shape = np.linalg.cholesky(moment * (loads / trace(moment))[:, None, None])
        return Levels(old.load * more**rate, old.shape + rate * (shape - old.shape), self._noise)

    @cached_property
    def hats(self) -> Float[np.ndarray, "hat band"]:
        """Smooth changes of the loads' log level. The gradient and the information end with one entry for each."""
        bands = len(self.spectra.bins)
        count = bands // _BANDS_A_HAT + 2
        return np.maximum(0, 1 - np.abs(np.arange(count)[:, None] - np.linspace(0, count - 1, bands)), dtype="f4")

    def measured(self, share: Float[np.ndarray, " band"]) -> Measured:
        """The records' motion, with `share` of the residual taken to be real motion that the model lacks."""
        columns, readings = self.spectra.sketch
        loads, residual = self._explain(columns, readings)
        unmodelled = rotate(self.at.unmix, residual) * share.astype(np.float32)[columns.band]
        return Measured(share, columns, residual, unmodelled, self.transfer.motion(columns, loads) + unmodelled)

    def gradient(self, measured: Measured | None = None) -> Float[np.ndarray, " parameter+hat"]:
        """Of the log-likelihood. With `measured` it leans towards the equation error's, which has no false minima."""
        at, (columns, slope, loads) = self.at, self._slope()
        band, motion = columns.band, self.transfer.motion(columns, loads)
        gains = columns.total((slope.conj() * columns.times(self.transfer.matrices, loads)).real)
        if measured is not None:
            band = np.concatenate([band, measured.columns.band])
            slope, motion = np.hstack([slope, measured.residual]), np.hstack([motion, measured.unmodelled])
        adjoint = at.adjoint(slope, band)

        # Z's factors on the stiffness and on the mass differ by band, so each has its own sum of the two motions.
        def through(rows: Float[np.ndarray, "row mode"], factor: Complex[np.ndarray, " band"]) -> np.ndarray:
            return np.vecdot(rows @ (as_real(adjoint) @ as_real(motion * factor[band]).T), rows)

        parts = (
            at.structure.by_member @ through(at.member_rows, at.stiffness_factor),
            at.structure.by_node @ through(at.mass_rows, at.mass_factor),
            [np.vdot(adjoint, factor[:, band] * motion).real for factor in at.overall],
            gains.sum(axis=1),
            self.hats @ gains.sum(axis=0),
        )
        return 2 * np.concatenate(parts, dtype=float)

    def _slope(self) -> tuple[Columns, Complex[np.ndarray, "channel column"], Complex[np.ndarray, "load column"]]:
        """The derivative by H, Σ r fᴴ − bins · H U, as a sum of outer products with as few columns as will do.

        Where the channels far outnumber the loads, their uncertainty U matters little, and a few draws stand for it.
        """
        (columns, _), (_, channels, count) = self.spectra.root, self.transfer.matrices.shape
        generator, may_draw = np.random.default_rng(0), _FEW_LOADS < count < channels / 2
        slopes, loads = [], []
        for band, (residual, found) in enumerate(zip(*map(columns.split, (self._residual, self._loads)), strict=True)):
            bins, root = float(self.spectra.bins[band]), self._uncertainty_root[band]
            probes = max(_FEWEST_PROBES, round(bins / _BINS_A_PROBE))
            if may_draw and found.shape[1] + probes < count:
                drawn = (root @ turns(generator, count, probes) * (bins / probes) ** 0.5).astype(np.complex64)
                slopes.append(np.hstack([residual, self.transfer.matrices[band] @ -drawn]))
                loads.append(np.hstack([found, drawn]))
            else:
                whitened = (found.conj().T @ self._precision_root[band]).astype(np.complex64)
                loads.append(root)
                slopes.append(residual @ whitened - bins * self.explainer(band))
        return *joined(slopes), joined(loads)[1]


def _lower_inverse(lower: Complex[np.ndarray, "band n n"]) -> Complex[np.ndarray, "band n n"]:
    """Of lower triangular matrices, by halves: NumPy's own inverse does not see the zeros."""
    half = lower.shape[-1] // 2
    if half < 16:
        return np.linalg.inv(lower)
    inverse = np.zeros_like(lower)
    first = inverse[..., :half, :half] = _lower_inverse(lower[..., :half, :half])
    second = inverse[..., half:, half:] = _lower_inverse(lower[..., half:, half:])
    inverse[..., half:, :half] = -second @ (lower[..., half:, :half] @ first)
    return inverse


def _ratio(found: Float[np.ndarray, " band"], expected: Float[np.ndarray, " band"]) -> Float[np.ndarray, " band"]:
    return (smooth(np.maximum(found, 0), _LEVEL_WIDTH) + 1) / (smooth(np.maximum(expected, 0), _LEVEL_WIDTH) + 1)
