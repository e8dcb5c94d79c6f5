"""NumPy's npz: one array a column, each streamed from the archive."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from sim.errors import InputError
from trident_jax.records.loggers.source import Chunk, Source, chunk_rows, find_time, readable_as, stacked
from trident_jax.tables import DateOrder


def open_source(path: Path, dates: DateOrder | None, time_column: str | None) -> Source:
    with readable_as("an npz file", path), zipfile.ZipFile(path) as archive:
        entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
        headers = [(entry.filename[:-4], *_header(archive.open(entry))) for entry in entries]
    arrays = [(name, rows, dtype) for name, rows, dtype in headers if rows > 1 and dtype.kind in "fiuMU"]
    lengths = {name: rows for name, rows, _ in arrays}
    time, time_unit = find_time(lengths, time_column)
    names = [name for name, _, dtype in arrays if name != time and dtype.kind in "fiu"]
    if not names:
        raise InputError(f"{path}: holds no one-dimensional arrays of numbers. Save `time`, and an array a channel.")

    def chunks(columns: Sequence[int]) -> Iterator[Chunk]:
        wanted = [names[i] for i in columns] + ([time] if time else [])
        length, step = lengths[wanted[-1]], chunk_rows(len(columns))
        if odd := [name for name in wanted if lengths[name] != length]:
            raise InputError(
                f"{path}: {odd[0]!r} has {lengths[odd[0]]:,} values and {wanted[-1]!r} has {length:,}. "
                "Save arrays of one length."
            )
        with readable_as("an npz file", path), zipfile.ZipFile(path) as archive, ExitStack() as stack:
            files = [stack.enter_context(archive.open(f"{name}.npy")) for name in wanted]
            dtypes = [_header(file)[1] for file in files]
            for first in range(0, length, step):
                rows = min(step, length - first)
                read = [np.frombuffer(f.read(rows * d.itemsize), d, rows) for f, d in zip(files, dtypes, strict=True)]
                times = read.pop() if time else None
                if times is not None and times.dtype.kind == "U":
                    times = times.astype("datetime64[ns]")
                yield Chunk(stacked(read, rows), times)

    return Source(names, [""] * len(names), chunks, time is not None, time_unit)


def _header(file: IO[bytes]) -> tuple[int, np.dtype]:
    """The length of a row or column vector, 0 for any other shape, and its type."""
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read(file)
    size = int(np.prod(shape))
    return (size if size in shape else 0), dtype
