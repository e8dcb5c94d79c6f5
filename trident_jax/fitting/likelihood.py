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

from trident_jax.fitting.layout import as_real, by_band, dot, inner, rotate, times, trace
from trident_jax.fitting.spectra import Spectra, smooth
from trident_jax.fitting.structure import Linearised

_MODEL_ERROR = 0.015  # of a band's RMS, or its smear over its frequency if that is more: never taken to be explained
_UNSTEADY_MODES = 4  # that change most across a band, and get a load of their own for it
_LEVEL_WIDTH, _SHAPE_WIDTH = 1.5, 2.0  # bands, over which the loads' level and covariance are averaged
_SHAPE_TRUST = 20.0  # bins that the expected covariance is worth
_BANDS_A_HAT = 6


class Levels(NamedTuple):
    """What the likelihood needs beside the parameters. Each evaluation estimates them anew."""

    load: Float[np.ndarray, " band"]  # N²/Hz
    shape: Float[np.ndarray, "band load load"]  # root of the loads' covariance, relative to the expected one
    noise: Float[np.ndarray, " band"]  # ν, in (m/s²)²/Hz


class Likelihood:
    """The likelihood of `spectra` at one linearisation of the structure."""

    def __init__(self, at: Linearised, spectra: Spectra, levels: Levels | None = None) -> None:
        self.at, self.spectra = at, spectra
        self._mean_power = spectra.power / np.maximum(spectra.bins, 1) / len(spectra.channels)
        error = np.maximum(_MODEL_ERROR, spectra.smear / spectra.frequency)
        self._model_error = error**2 * smooth(self._mean_power, _LEVEL_WIDTH)
        self._white = min(at.structure.sensor_noise, 1.3 * spectra.quiet) + 1e-9 * self._mean_power.max()
        self.levels = levels or self._first_levels()
        self.motion = self._modal_transfer()
        self.transfer = rotate(at.outputs, self.motion)  # H
        transfer = by_band(self.transfer).astype(np.complex128)  # a resonance has 1e6 times the noise's power
        uncertainty = np.linalg.inv(transfer.conj().mT @ transfer + np.eye(transfer.shape[2]))
        self.uncertainty = uncertainty.astype(np.complex64)  # of the loads, given y
        self.filter = by_band(transfer @ uncertainty).astype(np.complex64, order="C")  # Σ⁻¹ H; filterᴴ y is the loads

        self._filtered = np.empty_like(self.filter)
        np.matmul(spectra.cross, by_band(self.filter), out=by_band(self._filtered))
        self._filtered *= (1 / self.levels.noise).astype(np.float32)[:, None]
        self.load_moment = inner(self.filter, self._filtered)  # Σ f fᴴ of the estimated loads

    def _first_levels(self) -> Levels:
        """Cautious ones: at first a tenth of the power is taken to be unexplained."""
        at, shapes, floor = self.at, self.at.structure.load_shapes, self._white + self._model_error
        forces = ((at.inputs @ shapes) ** 2).sum(axis=2).T
        reach = (at.outputs**2).mean(axis=0) @ (np.abs(at.acceleration) ** 2 * forces)
        signal = np.maximum(self._mean_power - floor, 0.1 * floor)
        load = np.exp(smooth(np.log(signal / (reach + 1e-12 * reach.max() + 1e-60)), 4))
        return Levels(load, np.broadcast_to(np.eye(shapes.shape[1]), shapes.shape), floor + 0.1 * smooth(signal, 1.5))

    def _modal_transfer(self) -> Complex[np.ndarray, "mode band load"]:
        at, levels = self.at, self.levels
        roots = np.sqrt(levels.load / levels.noise)[:, None, None] * at.structure.load_shapes @ levels.shape
        forces = np.tensordot(at.inputs, by_band(roots).astype(np.float32), 1)
        modes, bands, loads = forces.shape
        unsteady = at.unsteady * np.einsum("mbl,mbl->mb", forces, forces)
        extra = min(_UNSTEADY_MODES, modes)
        worst = np.argpartition(-unsteady * (at.outputs**2).sum(axis=0)[:, None], extra - 1, axis=0)[:extra]
        motion = np.zeros((modes, bands, loads + extra), np.complex64)
        np.multiply(forces, at.acceleration[:, :, None], out=motion[..., :loads])
        band = np.arange(bands)
        motion[worst, band, loads + np.arange(extra)[:, None]] = np.sqrt(unsteady[worst, band])
        return motion

    @property
    def value(self) -> float:
        """The log-likelihood, less a constant that depends on the levels."""
        explained = dot(self.transfer, self._filtered).sum(dtype=float)
        return float(explained + self.spectra.bins @ np.linalg.slogdet(self.uncertainty.astype(complex)).logabsdet)

    @cached_property
    def _noise(self) -> Float[np.ndarray, " band"]:
        """A better ν: the residual's power over its degrees of freedom (MacKay's fixed point)."""
        channels, _, loads = self.filter.shape
        explained = dot(self.transfer, self._filtered).sum(axis=0, dtype=float) + trace(self.load_moment)
        residual = self.spectra.power / self.levels.noise - explained
        freedom = self.spectra.bins * (channels - loads + trace(self.uncertainty))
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

    def measured(self, share: Float[np.ndarray, " band"]) -> "Measured":
        """The records' motion, with `share` of the residual taken to be real motion that the model lacks."""
        readings = self.spectra.sketch * (self.levels.noise**-0.5).astype(np.float32)[:, None]
        loads = inner(self.filter, readings)
        residual = readings - times(self.transfer, loads)
        unmodelled = rotate(self.at.unmix, residual) * share.astype(np.float32)[:, None]
        return Measured(share, residual, unmodelled, times(self.motion, loads) + unmodelled)

    def gradient(self, measured: "Measured | None" = None) -> Float[np.ndarray, " parameter+hat"]:
        """Of the log-likelihood. With `measured` it leans towards the equation error's, which has no false minima."""
        at, every = self.at, slice(None)
        bins = self.spectra.bins.astype(np.float32)[:, None]
        slope = self._filtered - times(self.transfer, self.load_moment) - bins * self.filter  # by H
        adjoint, motion = at.adjoint(slope, every), self.motion
        if measured is not None:
            adjoint = np.concatenate([adjoint, at.adjoint(measured.residual, every)], axis=2)
            motion = np.concatenate([motion, measured.unmodelled], axis=2)

        def through(rows: Float[np.ndarray, "row mode"], factor: Complex[np.ndarray, " band"]) -> np.ndarray:
            return ((rows @ (as_real(adjoint) @ as_real(motion * factor[:, None]).T)) * rows).sum(axis=1)

        gains = dot(slope, self.transfer)
        parts = (
            at.by_member(through(at.member_rows, at.stiffness_factor)),
            at.by_node(through(at.mass_rows, at.mass_factor)),
            (at.overall * np.vecdot(adjoint, motion)).real.sum(axis=(1, 2)),
            gains.sum(axis=1),
            self.hats @ gains.sum(axis=0),
        )
        return 2 * np.concatenate(parts, dtype=float)


class Measured(NamedTuple):
    """Far from the truth, the model's own motion is a poor guide to the members' strains and the sensors' is better."""

    share: Float[np.ndarray, " band"]
    residual: Complex[np.ndarray, "channel band column"]
    unmodelled: Complex[np.ndarray, "mode band column"]
    motion: Complex[np.ndarray, "mode band column"]  # the model's plus the unmodelled


def _ratio(found: Float[np.ndarray, " band"], expected: Float[np.ndarray, " band"]) -> Float[np.ndarray, " band"]:
    return (smooth(np.maximum(found, 0), _LEVEL_WIDTH) + 1) / (smooth(np.maximum(expected, 0), _LEVEL_WIDTH) + 1)
