"""Raw strain records become zeroed, aligned waveforms on one grid for the whole site."""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from jaxtyping import Float, Int

_BLOCKS = 32  # a record is zeroed on the means of this many stretches
_OUTER_BLOCKS = 3  # at each end, among which one is taken to be at rest
_END_SHARE = 0.02  # of a record at each end: the paper's 10 samples of 501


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
