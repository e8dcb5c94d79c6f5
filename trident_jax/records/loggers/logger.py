"""An open logger's file: named channels on an even grid of samples, read whole or in blocks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sim.errors import InputError
from trident_jax.records.loggers.clock import Clock, fit_clock
from trident_jax.records.loggers.source import Chunk, Source, split_unit

_SECONDS = {"s": 1.0, "sec": 1.0, "second": 1.0, "seconds": 1.0, "ms": 1e-3, "msec": 1e-3, "us": 1e-6, "μs": 1e-6}
_SECONDS |= {"µs": 1e-6, "ns": 1e-9, "min": 60.0}
_SLOWEST_STEP = 0.15  # bare times with longer steps are in ms, since nothing dynamic is logged at under 7 Hz
_UNIX = datetime(1970, 1, 1)
_UNIX_TIMES = (6e8, 5e9)  # s: elapsed times in this range count from 1970
_DAY = 86_400.0
_LONGEST_FILL = 1024  # samples; a longer gap ends a block
_MOST_VALUES = 1 << 28  # for `read`


class Block(NamedTuple):
    first: int  # its first sample, counted from the file's
    values: Float[np.ndarray, "time channel"]  # NaN where a reading is missing


class Logger:
    """`open_logger` makes one. `notes` says what was wrong with the file, and grows as more of it is read."""

    def __init__(self, path: Path, source: Source, rate: float | None) -> None:
        named = [split_unit(name) for name in source.names]
        self.path, self.notes, self._source = path, source.notes, source
        self.channels = tuple(name for name, _ in named)
        self.units = tuple(unit or other.strip() for (_, unit), other in zip(named, source.units, strict=True))
        self.start = source.start
        self.origin = 0.0  # the first of elapsed times, in s
        self._clock: Clock | None = None
        if twice := [name for name, count in Counter(self.channels).items() if count > 1]:
            raise InputError(f"{path}: the channel {twice[0]!r} is given twice. Remove or rename one.")
        if source.timed:
            self._clock = self._read_clock(rate)
        if not (rate := self._clock.rate if self._clock else source.rate or rate):
            raise InputError(f"{path}: has no column named `time`. Add one, or give the `rate` in a channel map.")
        self.rate = rate  # Hz

    def read(self, channels: Sequence[str] | None = None) -> Float[np.ndarray, "time channel"]:
        """All samples, in float64."""
        blocks = []
        for block in self.blocks(channels):
            blocks.append(block)
            if (block.first + len(block.values)) * block.values.shape[1] > _MOST_VALUES:
                raise InputError(f"{self.path}: too long to be one record, its pauses included. Split it.")
        values = np.full((blocks[-1].first + len(blocks[-1].values), blocks[-1].values.shape[1]), np.nan)
        for first, part in blocks:
            values[first : first + len(part)] = part
        return values

    def blocks(self, channels: Sequence[str] | None = None) -> Iterator[Block]:
        """Consecutive blocks of bounded size. A long pause shows as a jump in `first`."""
        columns = [self.channels.index(name) for name in channels] if channels else range(len(self.channels))
        sample, time = -1, None
        for chunk in self._source.chunks(columns):
            values, steps = chunk.values, np.ones(chunk.values.shape[1], dtype=np.int64)
            if self._clock:
                chunk = self._with_times(chunk)
                differences, time = self._differences(chunk, time)
                values, steps = chunk.values, self._clock.steps(differences)
                steps[: sample < 0] = 1
            if len(steps):
                yield from _on_grid(values, steps, sample)
                sample += int(steps.sum())

    def _read_clock(self, rate: float | None) -> Clock | None:
        chunk = self._with_times(next(self._source.chunks([])))
        times = np.asarray(chunk.times)
        if len(times) < 2:
            raise InputError(f"{self.path}: has only {len(times)} row with a time. Export a longer record.")
        if times.dtype.kind == "M":
            self._scale = 1.0
            start = times[0].astype("datetime64[us]").item()
            self.start = start if start.date() != _UNIX.date() else None
        else:
            self._scale = self._time_scale(times)
            self.origin = float(times[0]) * self._scale
            if _UNIX_TIMES[0] < self.origin < _UNIX_TIMES[1]:
                self.start, self.origin = _UNIX + timedelta(seconds=self.origin), 0.0
        clock = fit_clock(np.cumsum(self._differences(chunk, None)[0]))
        if clock is None and rate is None:
            raise InputError(
                f"{self.path}: its times are uneven, or too coarse to give the rate. Export them with more digits, "
                "resample the record evenly, or give the `rate` in a channel map."
            )
        return clock

    def _time_scale(self, times: np.ndarray) -> float:
        unit = self._source.time_unit.lower()
        if unit not in (*_SECONDS, "", "utc", "-"):
            raise InputError(f"{self.path}: the time is in {unit!r}. Give it in s or ms, or as time stamps.")
        if unit not in _SECONDS and np.quantile(np.diff(times.astype(float)), 0.5) > _SLOWEST_STEP:
            self.notes.append("its times have no unit, and their steps are those of milliseconds")
            return 1e-3
        return _SECONDS.get(unit, 1.0)

    def _with_times(self, chunk: Chunk) -> Chunk:
        """Without rows that have no time, such as a row of totals."""
        timed = np.isfinite(np.asarray(chunk.times))
        if timed.all():
            return chunk
        note = f"{self._row(chunk, int(timed.argmin()))} has no time, and is left out with any other such row"
        if not any(known.endswith(note[-40:]) for known in self.notes):
            self.notes.append(note)
        return Chunk(*(None if part is None else part[..., timed] for part in chunk))  # type: ignore[arg-type]

    def _differences(self, chunk: Chunk, before: np.ndarray | None) -> tuple[Float[np.ndarray, " row"], np.ndarray]:
        """Seconds from the row before, and the last time."""
        times = np.asarray(chunk.times)
        times = np.concatenate([times[:1] if before is None else before, times])
        if times.dtype.kind == "M":
            differences = np.diff(times) / np.timedelta64(1, "s")
            differences[(differences < -_DAY / 2) & (self.start is None)] += _DAY  # times of day, past midnight
        else:
            differences = np.diff(times.astype(np.int64 if times.dtype.kind in "iu" else float)) * self._scale
        if (differences < 0).any():
            raise InputError(
                f"{self.path}, {self._row(chunk, int((differences < 0).argmax()))}: the time runs backwards. "
                "Sort the rows by time, or split the file there."
            )
        return differences, times[-1:]

    @staticmethod
    def _row(chunk: Chunk, row: int) -> str:
        return f"the row at time {np.asarray(chunk.times)[row]}" if chunk.lines is None else f"line {chunk.lines[row]}"


def _on_grid(values: Float[np.ndarray, "channel row"], steps: Int[np.ndarray, " row"], before: int) -> Iterator[Block]:
    """Rows at their samples, given how far each lies after the one before it."""
    if (steps == 1).all():
        yield Block(before + 1, values.T)
        return
    values, steps = values[:, steps > 0], steps[steps > 0]
    samples = before + np.cumsum(steps)
    filled = np.cumsum(np.where(steps > _LONGEST_FILL, 0, steps - 1)) // (16 * _LONGEST_FILL)
    breaks = np.flatnonzero((steps > _LONGEST_FILL) | (np.diff(filled, prepend=0) > 0))
    for start, stop in pairwise(np.unique([0, *breaks, len(steps)])):
        first = int(samples[start] - (0 if steps[start] > _LONGEST_FILL else steps[start] - 1))
        grid = np.full((len(values), samples[stop - 1] + 1 - first), np.nan, values.dtype)
        grid[:, samples[start:stop] - first] = values[:, start:stop]
        yield Block(first, grid.T)
