"""CSV and other delimited text, Campbell Scientific's TOA5 among them."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from jaxtyping import Float

from sim.errors import InputError
from trident_jax.records.loggers.source import Chunk, Source, find_time, stacked
from trident_jax.tables import DateOrder, Table, stream_table
from trident_jax.tables.table import BLOCK

_MOST_NOTES = 3


def open_source(path: Path, dates: DateOrder | None, time_column: str | None) -> Source:
    opening = next(stream_table(path))
    time, time_unit = find_time(opening.columns, time_column)
    names = [name for name in opening.columns if name != time and name.lower() not in ("date", "record")]
    stamped = time is not None and any(":" in cell for cell in opening.cells[time][:5].to_pylist())
    notes: list[str] = []

    def chunks(columns: Sequence[int]) -> Iterator[Chunk]:
        tables = [opening] if path.stat().st_size <= BLOCK else chain([opening], _after_first(path))
        for table in tables:
            _note_cut(table, notes)
            values = stacked([_numbers(table, names[i], notes) for i in columns], len(table))
            if 2 * table.short.sum() < len(table):
                values[:, table.short] = np.nan  # there is no telling which of its cells such a row lost
            if time is None:
                yield Chunk(values)
            else:
                yield Chunk(values, _times(table, time, stamped, dates), table.lines)

    _note_cut(opening, notes)
    units = [opening.units.get(name, "") for name in names]
    return Source(names, units, chunks, time is not None, time_unit or opening.units.get(time or "", ""), notes=notes)


def _after_first(path: Path) -> Iterator[Table]:
    tables = stream_table(path)
    next(tables)
    yield from (table for table in tables if len(table) or table.cut_line)


def _note_cut(table: Table, notes: list[str]) -> None:
    note = f"the file is cut in the middle of line {table.cut_line}, which is left out"
    if table.cut_line and note not in notes:
        notes.append(note)


def _numbers(table: Table, column: str, notes: list[str]) -> Float[np.ndarray, " row"]:
    """An unreadable cell is a gap, and the first few are named."""
    values = table.numbers(column, strict=False)
    if len(notes) < _MOST_NOTES and np.isnan(values).any():
        try:
            table.numbers(column)
        except InputError as error:
            notes.append(str(error).removeprefix(f"{table.path}, ").rpartition(". Give")[0] + ", and counts as a gap")
    return values


def _times(table: Table, column: str, stamped: bool, dates: DateOrder | None) -> np.ndarray:
    times = table.times(column, dates, strict=False) if stamped else table.numbers(column, strict=False)
    if len(times) and (unread := np.isnan(times)).mean() > 0.4:
        row = int(unread.argmax())
        raise InputError(
            f"{table.where(row, column)}: {table.text(column)[row]!r:.60} is not a time. "
            "Give seconds, or time stamps such as 2024-03-14 12:00:07.5."
        )
    return times
