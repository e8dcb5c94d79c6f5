"""Strain records as they were read, and those that could not be."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float


class Batch(NamedTuple):
    """Records of one length and sample rate, each of one crossing."""

    ids: list[str]
    values: Float[np.ndarray, "record gauge time"]
    rate: float  # Hz
    starts: np.ndarray  # datetime64, NaT where a record has no time stamps
    gauges: tuple[str, ...] = ()
    units: tuple[str, ...] = ()  # as the file gives them, or empty

    def take(self, rows: list[int]) -> "Batch":
        return self._replace(ids=[self.ids[row] for row in rows], values=self.values[rows], starts=self.starts[rows])

    def only(self, gauges: Sequence[str]) -> "Batch":
        if tuple(gauges) == self.gauges:
            return self
        columns = [self.gauges.index(gauge) for gauge in gauges]
        units = tuple(self.units[column] for column in columns)
        return self._replace(values=self.values[:, columns], gauges=tuple(gauges), units=units)


class Rejected(NamedTuple):
    id: str
    reason: str
