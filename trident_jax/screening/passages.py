"""Checked passages, kept on disk once there are many, and pooled on the channels that they share."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from trident_jax.datasets.recipe import Recipe
from trident_jax.records.record import Record

_IN_MEMORY = 1 << 26  # bytes
_TOLERATED = 0.1  # share of passages that are given up rather than a channel


class Omission(NamedTuple):
    """Something that a diagnosis left out, and why."""

    record: str  # "" for a channel of several records
    kind: Literal["record", "passage", "channel", "note"]
    item: str
    reason: str

    def __str__(self) -> str:
        if self.kind == "note":
            return f"{self.record}: {self.reason}."
        subject = "" if self.kind == "record" else f"{self.kind} {self.item} "
        return f"{self.record}{': ' * bool(self.record)}{subject}left out: {self.reason}."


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
        return Omission(self.record, "passage", f"at {self.seconds:,.1f} s", reason)


class Store:
    """The passages' values, in a scratch file that goes when this is closed or the process ends."""

    def __init__(self, recipe: Recipe) -> None:
        sensors = recipe.model.accelerometers
        self.channels = tuple(name for name, held in zip(sensors.names, sensors.restrained, strict=True) if not held)
        self._samples, self._rate = recipe.samples, recipe.rate
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115

    def close(self) -> None:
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
        except OSError as error:
            error.filename = f"{tempfile.gettempdir()} (set TMPDIR to another disk)"
            raise
        digest = hashlib.sha256(values[:, ::16].tobytes()).digest()
        return Passage(record, seconds, start, channels, faults, position, digest)

    def read(self, passage: Passage, channels: Int[np.ndarray, " shared"]) -> Record:
        self._file.seek(passage.position)
        values = np.frombuffer(self._file.read(4 * len(passage.channels) * self._samples), np.float32)
        values = values.reshape(-1, self._samples)[np.searchsorted(passage.channels, channels)]
        name = f"{passage.record} at {passage.seconds:,.1f} s" if passage.seconds else passage.record
        return Record(name, tuple(self.channels[i] for i in channels), values.T, self._rate, passage.start)


@dataclass(frozen=True)
class Pool(Sequence[Record]):
    """Passages on the same channels, each read from the store when it is asked for."""

    store: Store
    passages: Sequence[Passage]
    channels: Int[np.ndarray, " shared"]

    def __len__(self) -> int:
        return len(self.passages)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Pool(self.store, self.passages[index], self.channels)
        return self.store.read(self.passages[index], self.channels)


def pool(store: Store, passages: Sequence[Passage]) -> tuple[Pool, list[Omission]]:
    """Give up a channel that many passages lack, or else the few passages that lack it."""
    passages, omissions = _distinct(passages)
    sound = np.zeros((len(passages), len(store.channels)), dtype=bool)
    for row, passage in zip(sound, passages, strict=True):
        row[passage.channels] = True
    lacking = (~sound).sum(axis=0)
    for tolerated in range(int(_TOLERATED * len(passages)), -1, -1):
        shared = lacking <= tolerated
        whole = np.asarray(sound[:, shared].all(axis=1))
        if whole.sum() >= 0.7 * len(passages):
            break
    for passage, row in zip(passages, sound, strict=True):
        if (missed := np.flatnonzero(shared & ~row)).size:
            fault = passage.faults.get(int(missed[0]), "missing")
            omissions.append(passage.omitted(f"{store.channels[missed[0]]} is {fault}"))
    omissions += filter(None, (_lost(store, passages, sound[:, i], i) for i in np.flatnonzero(~shared).tolist()))
    kept = [passage for passage, keep in zip(passages, whole.tolist(), strict=True) if keep]
    return Pool(store, kept, np.flatnonzero(shared)), omissions


def _distinct(passages: Sequence[Passage]) -> tuple[list[Passage], list[Omission]]:
    """A passage given twice would count as twice the evidence."""
    first: dict[bytes, Passage] = {}
    omissions = []
    for passage in passages:
        if passage.digest in first:
            omissions.append(passage.omitted(f"it is a copy of one in {first[passage.digest].record}"))
        first.setdefault(passage.digest, passage)
    return list(first.values()), omissions


def _lost(store: Store, passages: Sequence[Passage], sound: np.ndarray, channel: int) -> Omission | None:
    """Why a channel is left out; None for one that no record has."""
    lacking = [passage for passage, present in zip(passages, sound, strict=True) if not present]
    if not sound.any() and not any(channel in passage.faults for passage in passages):
        return None
    faults = [passage.faults.get(channel, "missing: the record lacks it") for passage in lacking]
    kind = Counter(fault.split(":")[0] for fault in faults).most_common()[0][0]
    reason = next(fault for fault in faults if fault.startswith(kind))
    if len(passages) > 1:
        reason += f" (unusable in {len(lacking):,} of {len(passages):,} passages)"
    records = {passage.record for passage in lacking}
    return Omission(records.pop() if len(records) == 1 else "", "channel", store.channels[channel], reason)
