"""Fatigue damage by rainflow counting and Miner's rule, on the S-N curve of EN 1993-1-9 for direct stress."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from sim.errors import InputError

RANGES_KEPT = 8  # of each crossing; damage goes as the cube or the fifth power, so smaller ones add nothing


@dataclass(frozen=True)
class Detail:
    """A steel detail at the gauge."""

    category: float = 71.0  # MPa: the stress range that it bears two million times
    modulus: float = 200.0  # GPa

    def __post_init__(self) -> None:
        if not 20 <= self.category <= 200:
            raise InputError(f"--category {self.category:g}: give the detail category in MPa, from 20 to 200.")
        if not 10 <= self.modulus <= 300:
            raise InputError(f"--modulus {self.modulus:g}: give the modulus in GPa (steel is 200), from 10 to 300.")

    @property
    def knee(self) -> float:
        """MPa, at five million cycles."""
        return self.category * (2 / 5) ** (1 / 3)

    @property
    def cut_off(self) -> float:
        """MPa, at a hundred million cycles."""
        return self.knee * (5 / 100) ** (1 / 5)

    @property
    def curve(self) -> str:
        return (
            f"EN 1993-1-9, detail category {self.category:g} MPa at 2 million cycles, slope 3 down to {self.knee:.1f} "
            f"MPa at 5 million and slope 5 below, continued past the code's cut-off of {self.cut_off:.1f} MPa so that "
            f"light traffic can be compared; E = {self.modulus:g} GPa, with no partial factor"
        )

    def damage(self, ranges: Float[np.ndarray, "truck cycle"]) -> Float[np.ndarray, " truck"]:
        """The share of the detail's life that each crossing's strain `ranges` (µε) use."""
        ratio = ranges.astype(float) * self.modulus * 1e-3 / self.knee
        return np.where(ratio >= 1, ratio**3, ratio**5).sum(axis=1) / 5e6


def largest_ranges(histories: Float[np.ndarray, "truck time"]) -> Float[np.ndarray, "truck cycle"]:
    """Each crossing's largest rainflow ranges, descending. It starts and ends at rest, so every cycle closes.

    A range smaller than both its neighbours is a cycle, and removing it leaves the other cycles as they were. So all
    such ranges, of all the trucks, are removed in one pass, where the `rainflow` package takes one point at a time.
    """
    count, length = histories.shape
    # Start each history at its peak and end it there, as ASTM E1049 does for a history that repeats.
    twice = np.lib.stride_tricks.sliding_window_view(np.tile(histories, 2), length + 1, axis=1)
    points = twice[np.arange(count), histories.argmax(axis=1)]
    rising = np.diff(points, axis=1) > 0
    turning = np.pad(rising[:, 1:] != rising[:, :-1], ((0, 0), (1, 1)), constant_values=True)
    turning[:, -1] = rising[:, -1]
    points, owner = points[turning], np.repeat(np.arange(count, dtype=np.int32), turning.sum(axis=1))
    ranges, owners = [np.zeros(0, histories.dtype)], [np.zeros(0, np.int32)]
    least = 0.03 * np.ptp(histories, axis=1)
    while True:
        span = np.where(owner[1:] == owner[:-1], np.abs(np.diff(points)), np.inf)
        padded = np.pad(span, 1, constant_values=np.inf)
        closed = np.flatnonzero((span < padded[:-2]) & (span <= padded[2:]))
        if not len(closed):
            return _largest(np.concatenate(ranges), np.concatenate(owners), count)
        worth = closed[span[closed] > least[owner[closed]]]
        ranges.append(span[worth])
        owners.append(owner[worth])
        keep = np.ones(len(points), bool)
        keep[closed] = keep[closed + 1] = False
        points, owner = points[keep], owner[keep]


def _largest(ranges: np.ndarray, owners: np.ndarray, count: int) -> Float[np.ndarray, "truck cycle"]:
    order = np.lexsort((-ranges, owners))
    ranges, owners = ranges[order], owners[order]
    rank = np.arange(len(owners)) - np.searchsorted(owners, owners)
    table, kept = np.zeros((count, RANGES_KEPT), np.float32), rank < RANGES_KEPT
    table[owners[kept], rank[kept]] = ranges[kept]
    return table
