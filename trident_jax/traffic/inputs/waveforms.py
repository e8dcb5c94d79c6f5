"""Raw strain records become zeroed, aligned waveforms on one grid for the whole site."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.fft
from jaxtyping import Float, Int

_BLOCKS = 32  # a record is zeroed on the means of this many stretches
_OUTER_BLOCKS = 3  # at each end, among which one is taken to be at rest
_END_SHARE = 0.02  # of a record at each end: the paper's 10 samples of 501
_MOST_SAMPLES = 640  # in a window; faster records are resampled


class Batch(NamedTuple):
    """Records of one length and sample rate, each of one crossing."""

    ids: list[str]
    values: Float[np.ndarray, "record gauge time"]
    rate: float  # Hz
    starts: np.ndarray  # datetime64, NaT where a record has no time stamps
    gauges: tuple[str, ...] = ()
    units: tuple[str, ...] = ()  # as the file gives them, or empty

    def only(self, gauges: Sequence[str]) -> "Batch":
        if tuple(gauges) == self.gauges:
            return self
        columns = [self.gauges.index(gauge) for gauge in gauges]
        units = tuple(self.units[column] for column in columns)
        return self._replace(values=self.values[:, columns], gauges=tuple(gauges), units=units)


@dataclass(frozen=True)
class Layout:
    """A site's gauges, and the window in which each crossing is centred."""

    gauges: tuple[str, ...]
    signs: tuple[float, ...]  # make each gauge rise under load
    rate: float  # Hz
    samples: int
    microstrain_per_unit: float | None  # None for raw units of unknown size

    @property
    def unit(self) -> str:
        return "raw units" if self.microstrain_per_unit is None else "µε"

    @property
    def factors(self) -> Float[np.ndarray, "gauge 1"]:
        return np.array(self.signs, np.float32)[:, None] * np.float32(self.microstrain_per_unit or 1.0)

    @property
    def time(self) -> Float[np.ndarray, " time"]:
        """s from the middle of the crossing."""
        return (np.arange(self.samples) - self.samples // 2) / self.rate


def zeroed(values: Float[np.ndarray, "record gauge time"]) -> Float[np.ndarray, "record gauge time"]:
    """Less each gauge's level at rest. Another vehicle at either end of the record does not disturb it."""
    size = max(values.shape[-1] // _BLOCKS, 2)
    count = values.shape[-1] // size
    values = (values - values[..., :1]).astype(np.float32, copy=False)
    starts = np.linspace(0, values.shape[-1] - size, count).astype(int)
    blocks = np.lib.stride_tricks.sliding_window_view(values, size, axis=-1)[:, :, starts]
    means = blocks @ np.full(size, 1 / size, np.float32)
    outer = np.r_[:_OUTER_BLOCKS, count - _OUTER_BLOCKS : count]
    scatter = blocks[:, :, outer].var(axis=-1).sum(axis=1)
    rest = np.take_along_axis(means, outer[scatter.argmin(axis=1)][:, None, None], axis=-1)
    # Two means at rest differ by 2·scatter/size in mean square; three times that still counts as at rest.
    quiet = np.square(means - rest).sum(axis=1) <= 6 * scatter.min(axis=1, keepdims=True) / size
    weights = (quiet / quiet.sum(axis=1, keepdims=True)).astype(np.float32)
    values -= means @ weights[:, :, None]
    return values


def end_levels(waveforms: Float[np.ndarray, "record time"]) -> Float[np.ndarray, " record"]:
    """The larger of the means of each waveform's first and last samples, as in the paper's Eq. 3."""
    size = max(round(_END_SHARE * waveforms.shape[1]), 2)
    return np.maximum(np.abs(waveforms[:, :size].mean(axis=1)), np.abs(waveforms[:, -size:].mean(axis=1)))


def middles(waveforms: Float[np.ndarray, "record time"]) -> Int[np.ndarray, " record"]:
    """The centroid of each waveform's upper part, which noise and passing cars do not reach."""
    upper = np.maximum(waveforms - 0.15 * waveforms.max(axis=1, keepdims=True), 0) + np.float32(1e-30)
    return np.round(upper @ np.arange(waveforms.shape[1], dtype=upper.dtype) / upper.sum(axis=1)).astype(int)


def windows(
    values: Float[np.ndarray, "record gauge time"], rate: float, layout: Layout
) -> tuple[Float[np.ndarray, "record gauge window"], Float[np.ndarray, " record"]]:
    """Each zeroed record in the site's window, at rest where it runs short, and the second at which it is centred."""
    length = max(round(values.shape[-1] * layout.rate / rate), 2)
    if length != values.shape[-1]:
        values = scipy.fft.irfft(scipy.fft.rfft(values, norm="forward"), length, norm="forward")
    middle = middles(values.mean(axis=1))
    before = layout.samples // 2
    padded = np.pad(values, ((0, 0), (0, 0), (before, layout.samples - before)))
    views = np.lib.stride_tricks.sliding_window_view(padded, layout.samples, axis=-1)
    return views[np.arange(len(values)), :, middle], middle / layout.rate


def share_out(strain: Float[np.ndarray, "truck gauge time"]) -> Float[np.ndarray, "truck gauge"]:
    """How a crossing's strain is shared between the gauges, as a unit vector. It tells the place across the deck."""
    shares = np.vecdot(strain, strain.mean(axis=1, keepdims=True))
    return shares / (np.linalg.norm(shares, axis=1, keepdims=True) + np.float32(1e-30))


class Survey(NamedTuple):
    """What a sample of records shows of each gauge."""

    signs: Float[np.ndarray, " gauge"]
    peaks: Float[np.ndarray, " gauge"]  # in the median record, in the files' units
    alive: np.ndarray  # whether a channel rises above its own noise and comes back, as a gauge does


def survey(batches: Sequence[Batch]) -> Survey:
    leanings, peaks, clarity = [], [], []
    for batch in batches:
        values = zeroed(batch.values)
        high, low = values.max(axis=-1), values.min(axis=-1)
        noise = np.abs(np.diff(values, axis=-1)).mean(axis=-1)
        returns = np.abs(values[..., -1] - values[..., 0]) < 0.5 * (high - low)
        leanings.append(high + low)
        peaks.append(np.maximum(high, -low))
        clarity.append(returns & (high - low > 8 * noise))  # white noise alone spans 5 to 7 times its mean step
    signs = np.where(np.concatenate(leanings).sum(axis=0) < 0, -1.0, 1.0)
    return Survey(signs, np.median(np.concatenate(peaks), axis=0), np.concatenate(clarity).mean(axis=0) > 0.05)


def window_for(batches: Sequence[Batch], signs: Float[np.ndarray, " gauge"], slack: float) -> tuple[float, int]:
    """The rate (Hz) and length of a window that holds nearly every crossing, with `slack` s to spare on each side."""
    reaches = []
    for batch in batches:
        waveforms = signs @ zeroed(batch.values)
        away = np.abs(np.arange(waveforms.shape[1]) - middles(waveforms)[:, None]) / batch.rate
        noise = np.median(np.abs(np.diff(waveforms)), axis=1)
        loaded = np.abs(waveforms) > np.maximum(0.05 * waveforms.max(axis=1), 5 * noise)[:, None]
        reaches.append((away * loaded).max(axis=1))
    duration = 2 * (1.15 * np.quantile(np.concatenate(reaches), 0.97) + slack)
    rate = float(np.median(np.concatenate([np.full(len(batch.ids), batch.rate) for batch in batches])))
    rate /= np.ceil(duration * rate / _MOST_SAMPLES)
    return float(rate), 16 * int(np.ceil(duration * rate / 16))
