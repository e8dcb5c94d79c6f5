"""Passages summed into cross-spectral matrices in narrow bands: all that the fit needs of any number of records."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple, Self

import numpy as np
import scipy.fft
from jaxtyping import Complex, Float, Int
from scipy.ndimage import gaussian_filter1d

from trident_jax.fitting.layout import trace

BAND_WIDTH = 0.03  # of the band's frequency, or one bin of the transform where that is wider
TOP = 0.2  # of the sample rate
_FADE_IN, _FADE_OUT = 0.03, 0.1  # of the record
_GRID_STEP = 0.002  # of frequency, on which passages are lined up
_MOST_SHIFT = 30  # grid steps: 6% of frequency is 12% of stiffness
_SKETCH = 12  # columns
_MISALIGNMENT = 0.004  # of frequency: what lining up leaves
_GROUP = 64  # passages in memory at once


class Transform(NamedTuple):
    """One passage's tapered spectrum, whose squared size is a one-sided density in (m/s²)²/Hz."""

    values: Complex[np.ndarray, "bin channel"]
    leakage: Float[np.ndarray, " bin"]  # power of all channels times the variance (Hz²) by which the taper smears it


@dataclass(frozen=True)
class Bands:
    """Frequency bands for records of `samples` at `rate` Hz."""

    samples: int
    rate: float
    edges: Float[np.ndarray, " edge"]  # Hz

    @classmethod
    def spanning(cls, lowest: float, highest: float, samples: int, rate: float) -> Self:
        """Bands from `lowest` to `highest` Hz, as far as the records resolve them."""
        step = rate / samples
        bins = [max(2, round(lowest / step))]
        while bins[-1] * step < min(highest, TOP * rate):
            bins.append(bins[-1] + max(1, round(BAND_WIDTH * bins[-1])))
        return cls(samples, rate, (np.array(bins) - 0.5) * step)

    @cached_property
    def centres(self) -> Float[np.ndarray, " band"]:
        return (self.edges[:-1] + self.edges[1:]) / 2

    @cached_property
    def frequencies(self) -> Float[np.ndarray, " bin"]:
        """Of a transform's bins, which reach a little past the last band."""
        return np.arange(int(1.1 * self.edges[-1] * self.samples / self.rate) + 2) * self.rate / self.samples

    @cached_property
    def _tapers(self) -> Float[np.ndarray, "2 1 time"]:
        along = (np.arange(self.samples) + 0.5) / self.samples
        taper = np.sin(np.pi / 2 * np.minimum(1, np.minimum(along / _FADE_IN, (1 - along) / _FADE_OUT))) ** 2
        taper *= np.sqrt(2 / (self.rate * (taper**2).sum()))
        return np.stack([taper, np.gradient(taper) * self.rate / (2 * np.pi)]).astype(np.float32)[:, None]

    @cached_property
    def sharpener(self) -> Float[np.ndarray, "step bin"]:
        """Takes a spectrum to even steps of log frequency, and leaves its peaks without their background."""
        grid = np.exp(np.arange(np.log(self.edges[0]), np.log(self.edges[-1]), _GRID_STEP))
        gap = (grid[:, None] - self.frequencies) / np.hypot(0.006 * grid, 0.6 * self.frequencies[1])[:, None]
        near, far = (np.exp(-((gap / width) ** 2) / 2) * (np.abs(gap) < 3 * width) for width in (1, 6))
        return (near / near.sum(axis=1, keepdims=True) - far / far.sum(axis=1, keepdims=True)).astype(np.float32)

    def transform(self, values: Float[np.ndarray, "time channel"]) -> Transform:
        histories = np.asarray(values, np.float32).T
        histories = histories - histories.mean(axis=1, keepdims=True)
        spectrum, leaked = scipy.fft.rfft(self._tapers * histories)[..., : len(self.frequencies)]
        return Transform(np.ascontiguousarray(spectrum.T), (np.abs(leaked) ** 2).sum(axis=0))


class Spectra(NamedTuple):
    cross: Complex[np.ndarray, "band channel channel"]  # Σ y yᴴ over the band's bins and the passages
    sketch: Complex[np.ndarray, "channel band column"]  # those y added into a few columns: a rough root of `cross`
    bins: Float[np.ndarray, " band"]  # terms in that sum
    frequency: Float[np.ndarray, " band"]  # their mean, in Hz
    smear: Float[np.ndarray, " band"]  # standard deviation (Hz) of the frequencies that the band really holds
    channels: Int[np.ndarray, " channel"]  # places among the model's accelerometers
    passages: int
    quiet: float  # (m/s²)²/Hz at the top of the range in the stiller channels: no less than the sensors' noise

    @property
    def power(self) -> Float[np.ndarray, " band"]:
        return trace(self.cross)


def summarise(bands: Bands, transforms: Iterable[Transform], channels: Int[np.ndarray, " channel"]) -> Spectra:
    """Pool passages, each with its frequencies stretched to undo its temperature. Memory does not grow with them."""
    cross = np.zeros((len(bands.centres), len(channels), len(channels)), np.complex64)
    sketch = np.zeros((len(channels), len(bands.centres), _SKETCH), np.complex64)
    sums = np.zeros((4, len(bands.centres)))  # of 1, of the offset from the band's centre, of its square, of leakage
    quiet: list[float] = []
    template, transforms = None, iter(transforms)
    while group := list(islice(transforms, _GROUP)):
        quiet += [_quiet_level(transform) for transform in group]
        stretch, template = _line_up(bands, group, template) if len(quiet) > 1 else (np.ones(1), None)
        frequency = np.outer(stretch, bands.frequencies).ravel()
        order = np.argsort(frequency, kind="stable")
        values, leakage = (np.concatenate(parts)[order] for parts in zip(*group, strict=True))
        frequency = frequency[order]
        for band, (first, last) in enumerate(pairwise(np.searchsorted(frequency, bands.edges))):
            held, offset = values[first:last], frequency[first:last] - bands.centres[band]
            cross[band] += held.T @ held.conj()
            padded = np.concatenate([held, np.zeros((-len(held) % _SKETCH, len(channels)), held.dtype)])
            sketch[:, band] += padded.reshape(-1, _SKETCH, len(channels)).sum(axis=0).T
            sums[:, band] += len(offset), offset.sum(), offset @ offset, leakage[first:last].sum()
    mean, square = sums[1:3] / np.maximum(sums[0], 1)
    leaked = smooth(sums[3], 3) / (smooth(trace(cross), 3) + np.finfo(float).tiny)
    smear = np.sqrt(np.abs(square - mean**2) + leaked + (len(quiet) > 1) * (_MISALIGNMENT * bands.centres) ** 2)
    return Spectra(cross, sketch, sums[0], bands.centres + mean, smear, channels, len(quiet), float(np.median(quiet)))


def smooth(values: np.ndarray, width: float) -> np.ndarray:
    """A Gaussian average along the first axis."""
    return gaussian_filter1d(values, width, axis=0, mode="nearest", truncate=3)


def _quiet_level(transform: Transform) -> float:
    """The power of white noise is exponential, so its lowest fifth tells its mean, whatever the peaks above."""
    top = transform.values[int(0.7 * len(transform.values)) : int(0.9 * len(transform.values))]
    return float(np.quantile(np.abs(top) ** 2, 0.2) / -np.log(0.8))


def _pattern(transform: Transform) -> Float[np.ndarray, "bin channel"]:
    """Log power against the channels' mean, which takes out the loads' own random peaks."""
    level = np.log(smooth(np.abs(transform.values) ** 2, 1) + 1e-30)
    return level - level.mean(axis=1, keepdims=True) * (level.shape[1] > 2)


def _line_up(
    bands: Bands, group: Sequence[Transform], template: np.ndarray | None
) -> tuple[Float[np.ndarray, " passage"], np.ndarray]:
    """The stretch that best matches each passage's peaks to the template's, which the first group sets."""
    peaks = np.stack([bands.sharpener @ _pattern(transform) for transform in group])
    size = scipy.fft.next_fast_len(peaks.shape[1] + _MOST_SHIFT, real=True)
    waves = scipy.fft.rfft(peaks, size, axis=1)
    lags = np.arange(-_MOST_SHIFT, _MOST_SHIFT + 1)

    def shifts_to(target: np.ndarray) -> np.ndarray:
        return lags[scipy.fft.irfft(np.vecdot(waves, target), size)[:, lags].argmax(axis=1)]

    if template is not None:
        return np.exp(_GRID_STEP * shifts_to(template)), template
    shifts = shifts_to(waves[0])
    for _ in range(2):
        shifts = shifts - round(shifts.mean())
        turns = np.exp(-2j * np.pi * np.outer(shifts, np.arange(waves.shape[1])) / size).astype(np.complex64)
        moved = waves * turns[:, :, None]
        template = moved.sum(axis=0)
        shifts = shifts_to(template - moved)
    assert template is not None
    return np.exp(_GRID_STEP * shifts), template
