"""Passages' cross-spectral matrices in narrow bands, kept as factors: all that the fit needs of any records."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple, Self

import numpy as np
import scipy.fft
from jaxtyping import Complex, Float, Int
from scipy.ndimage import gaussian_filter1d

from trident_jax.fitting.columns import Columns, joined, power
from trident_jax.records.record import Record

BAND_WIDTH = 0.03  # of the band's frequency, or one bin of the transform where that is wider
TOP = 0.2  # of the sample rate
_FADE_IN, _FADE_OUT = 0.03, 0.1  # of the record
_SKETCH = 12  # columns
_MISALIGNMENT = 0.014  # of frequency, between passages whose temperatures have not been undone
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

    def transform(self, values: Float[np.ndarray, "time channel"]) -> Transform:
        histories = np.asarray(values, np.float32).T
        histories = histories - histories.mean(axis=1, keepdims=True)
        spectrum, leaked = scipy.fft.rfft(self._tapers * histories)[..., : len(self.frequencies)]
        return Transform(np.ascontiguousarray(spectrum.T), (np.abs(leaked) ** 2).sum(axis=0))


class Transforms:
    """Of some records' channels. They may be read many times; a few are kept, and more are made anew each time."""

    def __init__(self, bands: Bands, records: Sequence[Record], names: Sequence[str]) -> None:
        self._bands, self._records, self._names = bands, records, names
        self._kept = list(self._made()) if len(records) <= _GROUP else None

    def __len__(self) -> int:
        return len(self._records)

    def groups(self) -> Iterable[list[Transform]]:
        return self._kept or self._made()

    def _made(self) -> Iterator[list[Transform]]:
        records = iter(self._records)
        while group := [self._bands.transform(record.arranged(self._names)[0]) for record in islice(records, _GROUP)]:
            yield group


class Spectra(NamedTuple):
    root: tuple[Columns, Complex[np.ndarray, "channel column"]]  # a factor of each band's Σ y yᴴ over bins and passages
    sketch: tuple[Columns, Complex[np.ndarray, "channel column"]]  # those y added into a few columns: a rough root
    power: Float[np.ndarray, " band"]  # Σ |y|²
    bins: Float[np.ndarray, " band"]  # terms in those sums
    frequency: Float[np.ndarray, " band"]  # their mean, in Hz
    smear: Float[np.ndarray, " band"]  # standard deviation (Hz) of the frequencies that the band really holds
    channels: Int[np.ndarray, " channel"]  # places among the model's accelerometers
    transforms: Transforms
    quiet: float  # (m/s²)²/Hz at the top of the range in the stiller channels: no less than the sensors' noise


def summarise(
    bands: Bands,
    transforms: Transforms,
    channels: Int[np.ndarray, " channel"],
    stretch: Float[np.ndarray, " passage"] | float = 1.0,
    misalignment: float = _MISALIGNMENT,
) -> Spectra:
    """Pool passages, each with its frequencies times its `stretch`. A band never takes more than a square matrix."""
    roots = [np.zeros((len(channels), 0), np.complex64) for _ in bands.centres]
    sketch = np.zeros((len(bands.centres), len(channels), _SKETCH), np.complex64)
    sums = np.zeros((4, len(bands.centres)))  # of 1, of the offset from the band's centre, of its square, of leakage
    quiet: list[float] = []
    stretches = np.broadcast_to(stretch, len(transforms))
    for group in transforms.groups():
        frequency = np.outer(stretches[len(quiet) :][: len(group)], bands.frequencies).ravel()
        quiet += [_quiet_level(transform) for transform in group]
        order = np.argsort(frequency, kind="stable")
        values, leakage = (np.concatenate(parts)[order] for parts in zip(*group, strict=True))
        frequency = frequency[order]
        for band, (first, last) in enumerate(pairwise(np.searchsorted(frequency, bands.edges))):
            held, offset = values[first:last], frequency[first:last] - bands.centres[band]
            roots[band] = _narrowed(np.hstack([roots[band], held.T]))
            padded = np.concatenate([held, np.zeros((-len(held) % _SKETCH, len(channels)), held.dtype)])
            sketch[band] += padded.reshape(-1, _SKETCH, len(channels)).sum(axis=0).T
            sums[:, band] += len(offset), offset.sum(), offset @ offset, leakage[first:last].sum()
    columns, root = joined(roots)
    band_power = columns.total(power(root))
    mean, square = sums[1:3] / np.maximum(sums[0], 1)
    leaked = smooth(sums[3], 3) / (smooth(band_power, 3) + np.finfo(float).tiny)
    return Spectra(
        root=(columns, root),
        sketch=joined([block[:, : int(bins)] for block, bins in zip(sketch, sums[0], strict=True)]),
        power=band_power,
        bins=sums[0],
        frequency=bands.centres + mean,
        smear=np.sqrt(np.abs(square - mean**2) + leaked + (len(quiet) > 1) * (misalignment * bands.centres) ** 2),
        channels=channels,
        transforms=transforms,
        quiet=float(np.median(quiet)),
    )


def _narrowed(root: Complex[np.ndarray, "channel column"]) -> Complex[np.ndarray, "channel _"]:
    """A factor of the same matrix, with no more columns than rows."""
    if root.shape[1] <= len(root):
        return root
    cross = root.astype(complex) @ root.conj().T
    return np.linalg.cholesky(cross + (1e-13 * np.trace(cross).real + 1e-60) * np.eye(len(root))).astype(np.complex64)


def smooth(values: np.ndarray, width: float) -> np.ndarray:
    """A Gaussian average along the first axis."""
    return gaussian_filter1d(values, width, axis=0, mode="nearest", truncate=3)


def _quiet_level(transform: Transform) -> float:
    """The power of white noise is exponential, so its lowest fifth tells its mean, whatever the peaks above."""
    top = transform.values[int(0.7 * len(transform.values)) : int(0.9 * len(transform.values))]
    return float(np.quantile(np.abs(top) ** 2, 0.2) / -np.log(0.8))
