"""Strain files as batches of records.

The project's logger reader takes any file. A site has thousands of small files that are all alike, though, so once the
reader has shown what the first one means, the others are joined end to end and parsed as one table.
"""

import hashlib
import io
import random
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from jaxtyping import Float

from sim.errors import InputError
from trident_jax.progress import say
from trident_jax.records.loggers import Logger, logger_files, open_logger
from trident_jax.records.loggers.source import split_unit
from trident_jax.tables import DateOrder
from trident_jax.traffic.exports import require_finished
from trident_jax.traffic.inputs.batch import Batch, Rejected
from trident_jax.traffic.inputs.events import crossings_in, split_at_pauses
from trident_jax.traffic.inputs.wim import MAX_TRUCKS

_CHUNK_BYTES = 5_000_000
_SMALL_FILE = 2_000_000  # bytes
_ONE_CROSSING = {True: 30.0, False: 120.0}  # s; a longer record, with or without time stamps, is searched for crossings
_FEWEST_SAMPLES = 16
_SLOWEST = 7.0  # Hz; a slower file, such as a WIM table or a log of temperatures, cannot show a crossing
_FASTEST = 10_000.0  # Hz; above this, the times are probably in another unit than those of the first file


class _Pattern(NamedTuple):
    """What a plain file's header line means."""

    gauges: tuple[str, ...]
    units: tuple[str, ...]
    tick: float | None  # s per unit of the time column; None for time stamps


@dataclass
class StrainFiles:
    """A file or folder of strain records. `columns` maps a vendor's names to the gauges'."""

    source: Path
    columns: Mapping[str, str] = field(default_factory=dict)
    dates: DateOrder | None = None
    wanted: Container[str] = ()  # ids whose files are read first
    _patterns: dict[bytes, _Pattern | None] = field(default_factory=dict)

    @cached_property
    def paths(self) -> list[Path]:
        """In a fixed random order, so that the first ones are a fair sample."""
        require_finished(self.source)
        if not self.source.exists():
            raise InputError(f"{self.source}: no such file or folder. Check the path.")
        paths = list(logger_files([self.source]))
        if len(paths) > MAX_TRUCKS:
            raise InputError(f"{self.source}: more than {MAX_TRUCKS:,} files. Split them by period.")
        random.Random(0).shuffle(paths)
        return sorted(paths, key=lambda path: path.stem not in self.wanted)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for path in self.paths:
            status = path.stat()
            digest.update(repr((path.name, status.st_size, status.st_mtime_ns)).encode())
        return digest.hexdigest()

    def chunks(self) -> list[list[Path]]:
        usual = np.median([path.stat().st_size for path in self.paths[:20]])
        size = int(np.clip(_CHUNK_BYTES // (usual + 1), 1, 256))
        return [self.paths[start : start + size] for start in range(0, len(self.paths), size)]

    def read(self, paths: list[Path]) -> list[Batch | Rejected]:
        alike: dict[bytes, list[tuple[Path, bytes]]] = defaultdict(list)
        found: list[Batch | Rejected] = []
        for path in paths:
            with io.FileIO(path) as file:
                text = file.read(_SMALL_FILE if path.suffix.lower() in (".csv", ".txt") else 0)
            header, _, body = text.partition(b"\n")
            if body and len(text) < _SMALL_FILE:
                alike[header].append((path, body if body.endswith(b"\n") else body + b"\n"))
            else:
                found.extend(self._read_one(path))
        for header, files in alike.items():
            if self._patterns.get(header) is None:
                self._patterns[header] = self._pattern(*files[0]) if len(files) > 1 else None
            found.extend(self._read_alike(self._patterns[header], files))
        return found

    def _read_alike(self, pattern: _Pattern | None, files: list[tuple[Path, bytes]]) -> Iterator[Batch | Rejected]:
        left = {path: None for path, _ in files}
        if pattern is not None:
            for rows, batch in _parse(pattern, [body for _, body in files]):
                paths = [files[row][0] for row in rows]
                yield batch._replace(ids=[path.stem for path in paths])
                for path in paths:
                    del left[path]
        for path in left:
            yield from self._read_one(path)

    def _pattern(self, path: Path, body: bytes) -> _Pattern | None:
        """The meaning under which the plain parser gives this file just as the reader does, if there is one."""
        read, *more = self._read_one(path)
        if more or not isinstance(read, Batch):
            return None
        for tick in (1.0, 1e-3) if np.isnat(read.starts[0]) else (None,):
            pattern = _Pattern(read.gauges, read.units, tick)
            for _, plain in _parse(pattern, [body]):
                same_start = np.array_equal(plain.starts, read.starts, equal_nan=True)
                if np.isclose(plain.rate, read.rate, 1e-3) and same_start and np.array_equal(plain.values, read.values):
                    return pattern
        return None

    def _open(self, path: Path) -> Logger:
        """The vendor's names for `time` may be the WIM table's as well as the logger's, so each is tried."""
        *others, last = [vendor for vendor, ours in self.columns.items() if ours.casefold() == "time"] or [""]
        for name in others:
            with suppress(InputError):
                return open_logger(path, self.dates, time=name)
        return open_logger(path, self.dates, time=last or None)

    def _read_one(self, path: Path) -> Iterator[Batch | Rejected]:
        try:
            log = self._open(path)
            if log.rate < _SLOWEST:
                raise InputError(f"{path}: sampled at {log.rate:.2g} Hz, and strain needs {_SLOWEST:g} Hz or more.")
            blocks = split_at_pauses(log.blocks(), log.rate) if log.start else log.blocks()
            stretches = list(crossings_in(blocks, log.rate, _ONE_CROSSING[log.start is not None]))
        except InputError as error:
            if "--dates" in str(error):
                raise
            yield Rejected(path.stem, f"unreadable record: {error}")
            return
        renamed = {split_unit(vendor)[0]: ours for vendor, ours in self.columns.items()}
        gauges = tuple(renamed.get(channel, channel) for channel in log.channels)
        origin = np.datetime64(log.start or "NaT", "ns")
        cut = [note for note in log.notes if "is cut" in note]
        if cut and len(stretches) > 1:
            say(f"{path}: {cut[0]}.")
        for first, values in stretches:
            name = path.stem if len(stretches) == 1 else f"{path.stem}@{first / log.rate:.1f}s"
            if cut and len(stretches) == 1 and first == 0:
                yield Rejected(name, f"damaged record: {cut[0]}")
            elif len(values) < _FEWEST_SAMPLES:
                yield Rejected(name, f"the record has only {len(values)} samples")
            else:
                start = origin + np.timedelta64(round(first / log.rate * 1e9), "ns")
                yield Batch([name], values.T[None], log.rate, np.array([start]), gauges, tuple(log.units))
        if not stretches:
            yield Rejected(path.stem, "no crossing was found in the record")


def _parse(pattern: _Pattern, bodies: list[bytes], first: int = 0) -> Iterator[tuple[np.ndarray, Batch]]:
    """Batches of the evenly sampled `bodies`, with their indices. One that is not plain is found by halving."""
    types = [pa.timestamp("ns") if pattern.tick is None else pa.float64()] + [pa.float64()] * len(pattern.gauges)
    names, text = [str(i) for i in range(len(types))], b"".join(bodies)
    lengths = np.array([body.count(b"\n") for body in bodies])
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(quote_char=False),
            pyarrow.csv.ConvertOptions(column_types=dict(zip(names, types, strict=True)), null_values=[]),
        )
    except pa.ArrowInvalid:
        table = None
    if table is None or len(table) != lengths.sum():
        if (half := len(bodies) // 2) > 0:
            yield from _parse(pattern, bodies[:half], first)
            yield from _parse(pattern, bodies[half:], first + half)
        return
    columns, starts = [column.to_numpy() for column in table.columns], np.cumsum(lengths) - lengths
    for length in np.unique(lengths[lengths >= _FEWEST_SAMPLES]):
        rows = np.flatnonzero(lengths == length)
        at = slice(None) if len(rows) == len(bodies) else starts[rows, None] + np.arange(length)
        time, *gauges = (column[at].reshape(len(rows), length) for column in columns)
        stamps = time[:, 0] if pattern.tick is None else np.full(len(rows), np.datetime64("NaT", "ns"))
        rates, values = _even_rates((time - time[:, :1]).astype(float) * (pattern.tick or 1e-9)), np.stack(gauges, 1)
        rates[(length > _ONE_CROSSING[pattern.tick is None] * rates) | (rates < _SLOWEST) | (rates > _FASTEST)] = 0
        for rate in np.unique(rates[rates > 0]):
            same = slice(None) if (rates == rate).all() else rates == rate
            yield first + rows[same], Batch([], values[same], rate, stamps[same], pattern.gauges, pattern.units)


def _even_rates(elapsed: Float[np.ndarray, "record time"]) -> Float[np.ndarray, " record"]:
    """Hz, or zero for a record whose times are uneven."""
    step, steps = elapsed[:, -1] / (elapsed.shape[1] - 1), np.diff(elapsed)
    even = (steps.min(axis=1) > 0.4 * step) & (steps.max(axis=1) < 1.6 * step)
    return np.where(even, np.round(1 / np.where(even, step, 1), 2), 0)
