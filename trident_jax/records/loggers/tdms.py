"""National Instruments' TDMS, through npTDMS."""

import io
import logging
import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from nptdms import TdmsChannel, TdmsFile
from nptdms.log import log_manager

from sim.errors import InputError
from trident_jax.records.loggers.source import CHUNK_VALUES, Chunk, Source, chunk_rows, find_time, readable_as, stacked
from trident_jax.storage import require_space
from trident_jax.tables import DateOrder

_LABVIEW_EPOCH = np.datetime64("1904-01-02")  # a start before this means "relative time"
_LEAD_IN, _LONGEST_METADATA = 28, 1 << 24  # bytes
_METADATA, _NEW_OBJECTS, _BIG_ENDIAN = 1 << 1, 1 << 2, 1 << 6  # flags in a lead-in
log_manager.set_level(logging.ERROR)  # a cut file is reported in the notes


class _Terse(io.BufferedReader):
    """The file, but a segment that repeats the last one's metadata byte for byte is flagged as having none.

    That means the same in TDMS. It spares npTDMS an object for every channel of every segment: 1 GB in ten hours.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._last = b""

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        if len(data) != _LEAD_IN or not data.startswith(b"TDSm") or not data[4] & _METADATA:
            return data
        length, here = int.from_bytes(data[20:], "big" if data[4] & _BIG_ENDIAN else "little"), self.tell()
        last, self._last = self._last, data[4:8] + super().read(min(length, _LONGEST_METADATA))
        self.seek(here)
        repeated = self._last == last and length < _LONGEST_METADATA
        return data[:4] + bytes([data[4] & ~(_METADATA | _NEW_OBJECTS)]) + data[5:] if repeated else data


def open_source(path: Path, dates: DateOrder | None, time_column: str | None) -> Source:
    with readable_as("a TDMS file", path), _Terse(path) as raw:
        file = TdmsFile.read_metadata(raw)
        found = [channel for group in file.groups() for channel in group.channels() if len(channel) > 1]
        time_name, time_unit = find_time((channel.name for channel in found), time_column)
        numeric = [channel for channel in found if channel.name != time_name and channel.dtype.kind in "fiu"]
        if not numeric:
            raise InputError(f"{path}: holds no channel of numbers. Export it again.")
        notes = ["the file is cut short; it is read up to the cut"] if file.file_status.incomplete_final_segment else []
        channels = _synchronous(numeric, notes)
        step = float(channels[0].properties.get("wf_increment", 0))
    times = sorted((c for c in found if c.name == time_name), key=lambda c: c.group_name != channels[0].group_name)
    time = times[0] if times and (step <= 0 or step == 1) else None  # LabVIEW's default increment is 1

    def chunks(columns: Sequence[int]) -> Iterator[Chunk]:
        with readable_as("a TDMS file", path), _Terse(path) as raw, TdmsFile.open(raw) as opened:
            wanted = [opened[c.group_name][c.name] for c in [channels[i] for i in columns] + ([time] if time else [])]
            for read in _interwoven(opened, wanted) if _is_interwoven(opened, wanted) else _one_by_one(wanted):
                stamps = read.pop() if time else None
                rows = max(map(len, read)) if stamps is None else len(stamps)
                yield Chunk(stacked([column[:rows] for column in read], rows), stamps)

    unique = len({channel.name for channel in channels}) == len(channels)
    names = [channel.name if unique else f"{channel.group_name}/{channel.name}" for channel in channels]
    rate = float(f"{1 / step:.10g}") if step > 0 and time is None else None
    time_unit = time_unit or (_unit(time) if time else "")
    return Source(names, [*map(_unit, channels)], chunks, time is not None, time_unit, rate, _start(channels[0]), notes)


def _unit(channel: TdmsChannel) -> str:
    return str(channel.properties.get("unit_string") or channel.properties.get("NI_UnitDescription", ""))


def _start(channel: TdmsChannel) -> datetime | None:
    start = channel.properties.get("wf_start_time")
    if not isinstance(start, np.datetime64) or start < _LABVIEW_EPOCH:
        return None
    offset = np.timedelta64(round(1e6 * channel.properties.get("wf_start_offset", 0)), "us")
    return (start.astype("datetime64[us]") + offset).item()


def _synchronous(channels: list[TdmsChannel], notes: list[str]) -> list[TdmsChannel]:
    """The channels that share the commonest rate and start."""
    clocks = [(channel.properties.get("wf_increment", 0), _start(channel)) for channel in channels]
    ((step, start), _), *_ = Counter(clocks).most_common()
    kept = []
    for channel, (own_step, own_start) in zip(channels, clocks, strict=True):
        late = abs((own_start - start).total_seconds()) if start and own_start else 0
        if math.isclose(own_step, step, rel_tol=1e-9) and late <= step / 2:
            kept.append(channel)
        else:
            notes.append(f"the channel {channel.name!r} has another rate or start than the rest, and is left out")
    return kept


def _is_interwoven(file: TdmsFile, channels: list[TdmsChannel]) -> bool:
    """Whether the file goes through all channels in small pieces, as a logger writes it while it runs."""
    if len(next(channels[0].data_chunks())) * len(channels) > 4 * CHUNK_VALUES:
        return False
    first = next(chunk for chunk in file.data_chunks() if any(len(c) for g in chunk.groups() for c in g.channels()))
    return len({len(first[channel.group_name][channel.name]) or id(channel) for channel in channels}) == 1


def _interwoven(file: TdmsFile, channels: list[TdmsChannel]) -> Iterator[list[np.ndarray]]:
    keys = [(channel.group_name, channel.name) for channel in channels]
    pieces = [[np.empty(0, channel.dtype)] for channel in channels]
    held, left = np.zeros(len(channels), dtype=int), np.array([len(channel) for channel in channels])
    for chunk in file.data_chunks():
        for i, (group, name) in enumerate(keys):
            if len(piece := chunk[group][name]):
                pieces[i].append(piece[:])
                held[i] += len(piece)
        rows = held[held < left].min(initial=held.max())  # a channel that has ended holds no other back
        if rows >= chunk_rows(len(channels)):
            joined = [np.concatenate(parts) for parts in pieces]
            pieces = [[column[rows:]] for column in joined]
            held, left = np.maximum(0, held - rows), np.maximum(0, left - rows)
            yield [column[:rows] for column in joined]
    if held.any():
        yield [np.concatenate(parts) for parts in pieces]


def _one_by_one(channels: list[TdmsChannel]) -> Iterator[list[np.ndarray]]:
    """npTDMS reads a channel's piece of a segment whole, however long, so long pieces pass through a scratch file."""
    sizes = [len(channel) * channel.dtype.itemsize for channel in channels]
    require_space(Path(tempfile.gettempdir()), sum(sizes))
    with tempfile.TemporaryFile() as scratch:
        for channel in channels:
            for piece in channel.data_chunks():
                scratch.write(np.ascontiguousarray(piece[:], channel.dtype).view(np.uint8).data)
        step = chunk_rows(len(channels))
        for first in range(0, max(map(len, channels)), step):
            read = []
            for channel, offset in zip(channels, np.cumsum([0, *sizes[:-1]]), strict=True):
                size, rows = channel.dtype.itemsize, max(0, min(step, len(channel) - first))
                scratch.seek(offset + first * size)
                read.append(np.frombuffer(scratch.read(rows * size), channel.dtype))
            yield read
