"""A column of times as an even rate with gaps. Times as written are rounded, so their steps are not the samples'."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

_RARE = 0.01  # share of rows; repeated times or double steps rarer than this are faults, and not rounding


class Clock(NamedTuple):
    rate: float  # Hz
    longest_step: float  # s; a longer one is a gap
    repeats: bool  # the times are coarser than the samples, so rows share them

    def steps(self, differences: Float[np.ndarray, " row"]) -> Int[np.ndarray, " row"]:
        """How many samples each row lies after the one before: 0 for a repeated row, over 1 after a gap."""
        longest, repeats = self.longest_step, self.repeats
        if len(differences) > 100 and _RARE < np.mean(differences == 0) < 1:  # large times lose their last digits
            longest, repeats = max(longest, 2.5 * float(np.median(differences[differences > 0]))), True
        after_gap = np.maximum(1, np.rint(differences * self.rate))
        return np.where(differences > longest, after_gap, (differences > 0) | repeats).astype(np.int64)


def fit_clock(seconds: Float[np.ndarray, " row"]) -> Clock | None:
    """The even clock behind ascending times, or None if there is none or they are too coarse to tell."""
    repeats = bool(np.sum(np.diff(seconds) == 0) > max(2, _RARE * len(seconds)))
    seconds = seconds if repeats else np.unique(seconds)
    differences = np.diff(seconds)
    if not differences.any():
        return None
    tick = float(np.median(differences[differences > 0]))
    if repeats and seconds[-1] - seconds[0] < 20 * tick:
        return None
    doubled = np.mean((differences > 1.5 * tick) & (differences < 2.5 * tick))
    rounded = doubled > 2 * _RARE and doubled * len(differences) > 4
    for longest, tolerance in [(2.5 * tick, 0.75 * tick)] * bool(rounded) + [(1.5 * tick, 1.5 * tick)]:
        step, error, span = _straight_line(seconds, differences > longest)
        if step > 0 and error <= tolerance and np.mean(differences > longest) < 0.34:
            return Clock(_roundest(1 / step, max(1e-7, error / span)), longest, repeats)
    return None


def _straight_line(seconds: Float[np.ndarray, " row"], gaps: np.ndarray) -> tuple[float, float, float]:
    """One slope for all stretches between gaps, its largest residual, and the longest stretch's length."""
    stretch = np.concatenate([[0], np.cumsum(gaps)])
    counts = np.bincount(stretch)
    row, time = (v - (np.bincount(stretch, v) / counts)[stretch] for v in (np.arange(len(seconds)), seconds))
    step = float(np.sum(row * time) / max(np.sum(row * row), 1e-300))
    return step, float(np.abs(time - step * row).max()), step * (counts.max() - 1)


def _roundest(rate: float, doubt: float) -> float:
    return next((float(round(rate, n)) for n in range(7) if abs(round(rate, n) - rate) <= doubt * rate), rate)
