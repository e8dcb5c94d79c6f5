"""The one type of record that simulation makes, loggers give and features take."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from jaxtyping import Bool, Float


@dataclass(frozen=True)
class Record:
    """Evenly sampled accelerations, in m/s² along the global axes."""

    name: str  # where it came from, for messages
    channels: tuple[str, ...]  # NODE.x, NODE.y or NODE.z
    values: Float[np.ndarray, "time channel"]
    rate: float  # Hz
    start: datetime | None = None

    def arranged(self, channels: Sequence[str]) -> tuple[Float[np.ndarray, "time wanted"], Bool[np.ndarray, " wanted"]]:
        """The values in the order of `channels`, zero where this record lacks one, and which ones it has."""
        if tuple(channels) == self.channels:
            return self.values, np.ones(len(channels), dtype=bool)
        column = {channel: i for i, channel in enumerate(self.channels)}
        present = np.array([channel in column for channel in channels])
        return np.where(present, self.values[:, [column.get(channel, 0) for channel in channels]], 0), present
