"""Checked passages, kept on disk once there are many."""

import hashlib
import tempfile
import threading
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from trident_jax.datasets.recipe import Recipe
from trident_jax.records.record import Record
from trident_jax.screening.omissions import Omission
from trident_jax.screening.typical import moving_channels

_IN_MEMORY = 1 << 26  # bytes


@dataclass(frozen=True, eq=False)
class Passage:
    record: str
    seconds: float  # into the record
    start: datetime | None
    channels: Int[np.ndarray, " sound"]  # places in the store's channels
    faults: dict[int, str]  # of the record's other channels
    position: int  # in the store
    digest: bytes

    def omitted(self, reason: str) -> Omission:
        return Omission.of_passage(self.record, self.seconds, reason)


class Store:
    """The passages' values, in a scratch file that goes when this is closed or the process ends."""

    def __init__(self, recipe: Recipe) -> None:
        self.channels, self._samples, self._rate = moving_channels(recipe), recipe.samples, recipe.rate
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._reading = threading.Lock()

    def close(self) -> None:
        with suppress(OSError):  # a full disk refuses the unwritten rest again
            self._file.close()

    def add(
        self,
        record: str,
        seconds: float,
        start: datetime | None,
        channels: Int[np.ndarray, " sound"],
        faults: dict[int, str],
        values: Float[np.ndarray, "sound time"],
    ) -> Passage:
        values, position = np.ascontiguousarray(values, np.float32), self._file.seek(0, 2)
        try:
            self._file.write(values.data)
            self._file.flush()
        except OSError as error:
            error.filename = f"{tempfile.gettempdir()} (set TMPDIR to another disk)"
            raise
        digest = hashlib.sha256(values[:, ::16].tobytes()).digest()
        return Passage(record, seconds, start, channels, faults, position, digest)

    def read(self, passage: Passage, channels: Sequence[int]) -> Record:
        with self._reading:
            self._file.seek(passage.position)
            values = np.frombuffer(self._file.read(4 * len(passage.channels) * self._samples), np.float32)
        values = values.reshape(-1, self._samples)[np.searchsorted(passage.channels, channels)]
        name = f"{passage.record} at {passage.seconds:,.1f} s" if passage.seconds else passage.record
        return Record(name, tuple(self.channels[i] for i in channels), values.T, self._rate, passage.start)


@dataclass(frozen=True)
class Pool(Sequence[Record]):
    """Passages on the same channels, each read from the store when it is asked for. Hashable, for caches."""

    store: Store
    passages: tuple[Passage, ...]
    channels: tuple[int, ...]  # places in the store's channels, ascending

    @property
    def span(self) -> tuple[datetime, datetime] | None:
        """The starts of the first and the last dated passage."""
        starts = [passage.start for passage in self.passages if passage.start]
        return (min(starts), max(starts)) if starts else None

    def without(self, names: Container[str]) -> "Pool":
        return replace(self, channels=tuple(i for i in self.channels if self.store.channels[i] not in names))

    def __len__(self) -> int:
        return len(self.passages)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Pool(self.store, self.passages[index], self.channels)
        return self.store.read(self.passages[index], self.channels)
