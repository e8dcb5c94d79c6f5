"""Influence lines: gauge g reads y_g(t) = Σₐ Pₐ · I_g(v·(t − tₐ)) under axles of load Pₐ that pass at times tₐ.

The lines are the least-squares solution over many trucks of known axles and speed. When each truck passed is not
known, so the fit alternates with sliding each truck to where it matches its record best.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.linalg
from jaxtyping import Float

_PLACES = 768  # along the road, over the length of a window
_ROUNDS = 5
_SMOOTHING = 0.12  # m; ripples of the lines much shorter than 2π times this are damped


class Axles(NamedTuple):
    """Trucks as the bridge feels them."""

    loads: Float[np.ndarray, "truck axle"]  # kN; zero pads
    times: Float[np.ndarray, "truck axle"]  # s from the middle of the window
    speed: Float[np.ndarray, " truck"]  # m/s

    @classmethod
    def centred(
        cls, loads: Float[np.ndarray, "truck axle"], offsets: Float[np.ndarray, "truck axle"], speed: np.ndarray
    ) -> "Axles":
        """With `offsets` (m) behind the front axle, and the centre of gravity passing at time zero."""
        centre = (loads * offsets).sum(axis=1, keepdims=True) / loads.sum(axis=1, keepdims=True)
        return cls(loads, (offsets - centre) / speed[:, None], speed)

    def take(self, rows: np.ndarray | slice) -> "Axles":
        return Axles(*(field[rows] for field in self))


@dataclass(frozen=True)
class Lines:
    """One lane's influence lines, on an even grid whose middle entry is at x = 0."""

    values: Float[np.ndarray, "gauge place"]  # strain per kN
    step: float  # m

    @property
    def places(self) -> Float[np.ndarray, " place"]:
        """m, in the direction of travel."""
        return (np.arange(self.values.shape[1]) - self.values.shape[1] // 2) * self.step

    def strain(self, axles: Axles, time: Float[np.ndarray, " time"]) -> Float[np.ndarray, "truck gauge time"]:
        """What the gauges read at `time` (s)."""
        refinement = 16  # on a grid this much finer, the nearest entry will do
        fine = np.arange(len(self.places) * refinement) * self.step / refinement + self.places[0]
        table = np.stack([np.interp(fine, self.places, line) for line in self.values], axis=1).astype(np.float32)
        table[[0, -1]] = 0
        total = np.zeros((len(axles.speed), len(time), len(self.values)), np.float32)
        for loads, times in zip(axles.loads.T, axles.times.T, strict=True):
            rows = np.flatnonzero(loads)
            place = (axles.speed[rows, None] * (time - times[rows, None]) - fine[0]) * (refinement / self.step)
            effect = table.take((place + 0.5).astype(np.intp), axis=0, mode="clip")
            total[rows] += effect * loads[rows, None, None].astype(np.float32)
        return total.transpose(0, 2, 1)


def fit_lines(windows: Float[np.ndarray, "truck gauge time"], rate: float, axles: Axles) -> tuple[Lines, Axles]:
    """The lines, and `axles` slid to the times at which they passed."""
    step = windows.shape[-1] / rate * float(np.median(axles.speed)) / _PLACES
    waves = scipy.fft.rfftfreq(_PLACES, step)  # cycles/m
    measured = scipy.fft.rfft(scipy.fft.ifftshift(_along_road(windows, rate, axles.speed / step), axes=-1))
    phases = (-2j * np.pi * axles.times * axles.speed[:, None]).astype(np.complex64)
    loading = np.zeros((len(windows), len(waves)), complex)
    for load, phase in zip(axles.loads.T, phases.T, strict=True):
        loading += load[:, None] * np.exp(phase[:, None] * waves.astype(np.float32))
    weights = relative = 1 / axles.loads.sum(axis=1) ** 2
    support, shifts = np.arange(_PLACES // 8, _PLACES - _PLACES // 8), np.zeros(len(windows))
    for turn in range(_ROUNDS):
        placed = loading * np.exp(-2j * np.pi * shifts[:, None] * waves)
        values = _least_squares(measured, placed, weights, support, step)
        if turn == 1:
            support = _support(values, step)
        transfer = scipy.fft.rfft(scipy.fft.ifftshift(values, axes=-1))
        if turn > 0:
            weights = relative * _trust(measured, placed[:, None] * transfer)
        if turn < _ROUNDS - 1:
            shifts = _best_lag((measured * transfer.conj()).sum(axis=1) * loading.conj()) * step
    return Lines(values, step), axles._replace(times=axles.times + (shifts / axles.speed)[:, None])


def _along_road(
    windows: Float[np.ndarray, "truck gauge time"], rate: float, places_per_second: Float[np.ndarray, " truck"]
) -> Float[np.ndarray, "truck gauge place"]:
    length = windows.shape[-1]
    sample = (np.arange(_PLACES) - _PLACES // 2) * rate / places_per_second[:, None] + length // 2
    before = np.clip(sample.astype(int), 0, length - 2)
    along = (sample - before).astype(np.float32)[:, :, None]
    by_time, trucks = windows.transpose(0, 2, 1), np.arange(len(windows))[:, None]
    values = by_time[trucks, before] * (1 - along) + by_time[trucks, before + 1] * along
    return (values * ((along >= 0) & (along <= 1))).transpose(0, 2, 1)


def _least_squares(
    measured: np.ndarray, loading: np.ndarray, weights: np.ndarray, support: np.ndarray, step: float
) -> Float[np.ndarray, "gauge place"]:
    """The normal equations are Toeplitz, so they are summed over the trucks as spectra."""
    power = weights @ np.abs(loading) ** 2
    roughness = (2 * np.pi * scipy.fft.rfftfreq(_PLACES, step) * _SMOOTHING) ** 4
    gram = scipy.fft.irfft(power + np.median(power) * (roughness / len(weights) + 1e-6))
    cross = np.einsum("ngk,nk->gk", measured, (weights[:, None] * loading.conj()).astype(measured.dtype))
    right = scipy.fft.fftshift(scipy.fft.irfft(cross), axes=-1)
    values = np.zeros(right.shape)
    values[:, support] = scipy.linalg.solve_toeplitz(gram[: len(support)], right[:, support].T.astype(float)).T
    return values


def _support(values: Float[np.ndarray, "gauge place"], step: float) -> np.ndarray:
    """The places at which an axle is on the bridge, with a margin."""
    size = np.linalg.norm(values, axis=0)
    loaded = np.flatnonzero(size > 0.03 * size.max())
    margin = round(0.1 * (loaded[-1] - loaded[0]) + 2.0 / step)
    return np.arange(max(loaded[0] - margin, 1), min(loaded[-1] + margin, _PLACES - 1))


def _trust(measured: np.ndarray, predicted: np.ndarray) -> Float[np.ndarray, " truck"]:
    """1 for most trucks, and little for one whose record the lines explain far worse than the others'."""
    misfit = np.square(np.abs(measured - predicted)).sum(axis=(1, 2)) / np.square(np.abs(predicted)).sum(axis=(1, 2))
    return np.minimum(1, (3 * np.median(misfit) + 1e-12) / (misfit + 1e-12)) ** 2


def _best_lag(cross_spectra: np.ndarray) -> Float[np.ndarray, " truck"]:
    """In places, between grid points by a parabola."""
    correlation = scipy.fft.irfft(cross_spectra)
    best = correlation.argmax(axis=1)
    before, at, after = (correlation[np.arange(len(best)), (best + side) % _PLACES] for side in (-1, 0, 1))
    lag = best + 0.5 * (before - after) / np.minimum(before - 2 * at + after, -1e-300)
    return (lag + _PLACES / 2) % _PLACES - _PLACES / 2
