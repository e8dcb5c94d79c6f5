"""Where a table lies in its file: the delimiter, the header, and the titles and units around it."""

import csv
import re
from dataclasses import dataclass
from itertools import takewhile
from statistics import median_low
from typing import NamedTuple

from trident_jax.tables.numbers import MISSING, POINT

DELIMITERS = "\t;,|"  # in order of preference; runs of spaces are the last resort
SPACES = " "
_ENOUGH_ROWS = 24  # of data in a row, after which no header is looked for

_VALUE = re.compile(r"[-+−]?[.,]?\d[-+\d.,:/ T]*([eE][-+]?\d+|Z)?")
_TIME_NAME = re.compile(r"(time|timestamp|date)\s*([(\[].*)?", re.IGNORECASE)
_UNIT = re.compile(
    r"[(\[].*[)\]]|-|%|unit.*|text|[mµμu]?(s|sec|g|v|m|ε|e|strain)|microstrain|volts?|[cmµμu]?m/(m|s.{0,3})|gal"
    r"|k?n|kg|t|kips?|lbs?|ft|in|mph|km/?h|°?[cf]|deg ?c|hz|seconds?|[ymdh:/ .sf-]{8,}",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: tuple[str, ...]  # of every field, "" where the header is empty
    units: tuple[str, ...]  # from a row below the header, "" without one
    skipped: int  # lines above the data
    decimal_point: bool  # the first rows show for certain that "." is the decimal mark


class _Row(NamedTuple):
    line: int  # counted from 1
    cells: list[str]
    filled: int
    data: bool


class _Candidate(NamedTuple):
    header: _Row
    units: _Row | None
    body: list[_Row]

    def merit(self) -> tuple[bool, int]:
        """A header is about as wide as the rows below it, and titles have fewer rows below them than it has."""
        wide = self.header.filled >= max(2, median_low(row.filled for row in self.body) - 1)
        return wide, len(self.body)


def spaces_to_tabs(text: str) -> str:
    """Aligned columns as tab-separated ones. A unit in brackets stays with its name."""
    return re.sub(r"[ \t]+(?![ \t(\[])", "\t", re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text))


def find_layout(lines: list[str]) -> Layout | None:
    """The layout of a file that opens with `lines`, or None if they hold no header."""
    if (toa5 := re.match(f'"*TOA5"*([{DELIMITERS}]?)', lines[0])) and len(lines) > 3:
        return _toa5_layout(lines, toa5[1] or ",")
    split = {mark: _rows(lines, mark) for mark in DELIMITERS if any(mark in line for line in lines[:200])}
    if layout := _widest({mark: _header(rows) for mark, rows in split.items()}):
        return layout
    aligned = _header(_rows(spaces_to_tabs("\n".join(lines)).split("\n"), "\t"))
    if aligned and (not split or aligned.header.filled == aligned.body[0].filled > 1):
        return _layout(SPACES, aligned)
    return _widest({mark: _header_of_text(rows) for mark, rows in split.items()})


def _widest(found: dict[str, _Candidate | None]) -> Layout | None:
    """Of the delimiters that split both a header and its rows, the one that gives most columns."""
    fitting = {
        mark: candidate
        for mark, candidate in found.items()
        if candidate and candidate.merit()[0] and any(len(row.cells) > 1 for row in candidate.body)
    }
    if not fitting:
        return None
    delimiter = max(fitting, key=lambda mark: fitting[mark].header.filled)
    return _layout(delimiter, fitting[delimiter])


def _toa5_layout(lines: list[str], delimiter: str) -> Layout | None:
    """Campbell Scientific's four header lines: the station, the names, the units and the processing."""
    names, units = ([cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))] for line in lines[1:3])
    return Layout(delimiter, tuple(names), _padded(units, len(names)), 4, delimiter == ",") if names else None


def _layout(delimiter: str, candidate: _Candidate) -> Layout:
    header, units, body = candidate
    names = (header.cells[0].lstrip("#% "), *header.cells[1:])
    point = any(re.fullmatch(POINT, cell) for row in body for cell in row.cells[1:])
    unit_names = [cell.strip("()[] ") for cell in units.cells] if units else []
    return Layout(delimiter, names, _padded(unit_names, len(names)), (units or header).line, point)


def _padded(cells: list[str], width: int) -> tuple[str, ...]:
    return tuple((cells + [""] * width)[:width])


def _rows(lines: list[str], delimiter: str) -> list[_Row]:
    rows, streak = [], 0
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        if filled := len(cells) - cells.count(""):
            numeric = any(map(_VALUE.fullmatch, cells)) and not _TIME_NAME.fullmatch(cells[0])
            data = numeric or all(cell.lower() in MISSING for cell in cells)
            rows.append(_Row(reader.line_num, cells, filled, data))
            streak = streak + 1 if data and filled > 1 else 0
            if streak >= _ENOUGH_ROWS and (filled > 2 or streak >= 4 * _ENOUGH_ROWS):
                break
    return rows


def _header(rows: list[_Row]) -> _Candidate | None:
    """The best of the runs of text rows that have data below them. A header that is repeated counts from its first."""
    candidates = []
    for i in range(1, len(rows)):
        if rows[i].data and not rows[i - 1].data:
            above = list(takewhile(lambda row: not row.data, reversed(rows[:i])))
            units = above.pop(0) if len(above) > 1 and _holds_units(above[0], above[1]) else None
            body = list(takewhile(lambda row: row.data, rows[i:]))
            width = min(max(row.filled for row in above), body[0].filled)
            candidates.append(_Candidate(next(row for row in above if row.filled >= width), units, body))
    if not candidates:
        return None
    best = max(candidates, key=_Candidate.merit)
    first = next(candidate for candidate in candidates if candidate.header.cells == best.header.cells)
    return first._replace(body=best.body)


def _header_of_text(rows: list[_Row]) -> _Candidate | None:
    """In a table without numbers, the header is the first of the widest rows."""
    if not rows or any(row.data for row in rows):
        return None
    header = max(rows, key=lambda row: row.filled)
    body = rows[rows.index(header) + 1 :]
    return _Candidate(header, None, body) if body else None


def _holds_units(row: _Row, above: _Row) -> bool:
    units = sum(bool(_UNIT.fullmatch(cell)) for cell in row.cells)
    return above.filled >= row.filled and 2 * units >= row.filled and not _TIME_NAME.fullmatch(row.cells[0])
