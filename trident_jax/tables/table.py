"""A table's cells as text, each row with its line in the file, read whole or in blocks."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float, Int
from pyarrow import csv as arrow_csv

from sim.errors import InputError
from trident_jax.tables.layout import SPACES, Layout, find_layout, spaces_to_tabs
from trident_jax.tables.numbers import AMBIGUOUS, decimal_mark, matching, plain_numbers, typed_numbers
from trident_jax.tables.stamps import DateOrder, parse_stamps

BLOCK = 1 << 24  # characters that `stream_table` holds at once
_HEAD_LINES = 1000  # in which the header must lie
_LONGEST_LINE = 1 << 20
_MOST_COLUMNS = 5000


@dataclass(frozen=True, eq=False)
class Table:
    """Cells stay text until a column is asked for as numbers or times. `strict` refuses a cell that is neither."""

    path: Path
    layout: Layout
    cells: dict[str, pa.Array]  # by column name, as written but for surrounding spaces
    lines: Int[np.ndarray, " row"]  # in the file, counted from 1
    short: Bool[np.ndarray, " row"]  # the row ended before the last column, and was filled with empty cells
    cut_line: int | None  # the file ends in the middle of this line, which is left out

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.cells)

    @property
    def units(self) -> dict[str, str]:
        """What a row of units below the header says of each column."""
        return {name: unit for name, unit in zip(self.layout.names, self.layout.units, strict=True) if name and unit}

    def find(self, *names: str) -> str | None:
        """The column that has one of `names`, in any letter case."""
        folded = {column.casefold(): column for column in self.cells}
        found = (name if name in self.cells else folded.get(name.casefold()) for name in names)
        return next(filter(None, found), None)

    def where(self, row: int, column: str) -> str:
        return f"{self.path}, line {self.lines[row]}, column {column!r}"

    def text(self, column: str) -> list[str]:
        """The cells without surrounding spaces, or the apostrophe that `write_table` puts before a formula."""
        return pc.replace_substring_regex(pc.utf8_trim_whitespace(self.cells[column]), "^'([-=+@])", r"\1").to_pylist()

    def numbers(self, column: str, strict: bool = True) -> Float[np.ndarray, " row"]:
        """NaN where a cell is empty or says so (`NaN`, `n/a`)."""
        cells = self.cells[column]
        values = plain_numbers(cells, ".") if self.layout.decimal_point else None
        if values is None:
            mark = self._decimal_mark(column)
            values = plain_numbers(cells, mark)
        if values is None:
            values, unreadable = typed_numbers(cells, mark)
        else:
            unreadable = np.isinf(values)
            values[unreadable] = np.nan
        if strict:
            self._refuse(unreadable, column, "is not a number. Give a bare number, or leave the cell empty.")
        return values

    def times(self, column: str, dates: DateOrder | None = None, strict: bool = True) -> np.ndarray:
        """datetime64[ns], NaT where a cell is empty. Times of day take their dates from a column named `date`."""
        cells, day = self.cells[column], self.find("date")
        if day not in (None, column) and matching(cells, r"\d\d?:\d\d.*").true_count:
            cells = pc.binary_join_element_wise(self.cells[day], cells, " ")
        stamps = parse_stamps(cells, dates, f"{self.path}, column {column!r}")
        if strict and np.isnat(stamps).any():
            filled = np.array(self.text(column), dtype=bool)
            self._refuse(np.isnat(stamps) & filled, column, "is not a time stamp. Write it as 2024-03-14 12:00:07.5.")
        return stamps

    @cached_property
    def _shared_mark(self) -> str | None:
        return decimal_mark(cells[:2000] for cells in self.cells.values())

    def _decimal_mark(self, column: str) -> str:
        cells = self.cells[column]
        if mark := decimal_mark([cells[:200]]) or decimal_mark([cells]) or self._shared_mark:
            return mark
        # Files that are not separated by semicolons come from places where 1.234 is a little over one.
        doubtful = AMBIGUOUS if self.layout.delimiter == ";" else AMBIGUOUS.replace("[.,]", ",")
        problem = "could have a decimal mark or a thousands separator. Save the numbers with more decimals, or plain."
        self._refuse(np.array(matching(cells, doubtful).to_pylist(), dtype=bool), column, problem)
        return "."

    def _refuse(self, rows: Bool[np.ndarray, " row"], column: str, problem: str) -> None:
        if rows.any():
            row = int(rows.argmax())
            raise InputError(f"{self.where(row, column)}: {self.cells[column][row].as_py()!r:.60} {problem}")


def read_table(path: str | Path) -> Table:
    """Read a whole file. It has a header and at least one row."""
    (table,) = stream_table(path, block=-1)
    return table


def stream_table(path: str | Path, block: int = BLOCK) -> Iterator[Table]:
    """Read a long file as consecutive tables of about `block` characters."""
    path = Path(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(block) + file.readline(_LONGEST_LINE)
            layout = _layout(path, text)
            text, line = "".join(text.split("\n", layout.skipped)[layout.skipped :]), layout.skipped + 1
            table = _parse(path, layout, text, line)
            if not len(table):
                raise InputError(f"{path}: no complete row below the header. Export the file again.")
            yield table
            while more := file.read(block) + file.readline(_LONGEST_LINE):
                text, line = more, line + text.count("\n")
                yield _parse(path, layout, text, line)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as CSV in UTF-8.") from None
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}). Look for an unclosed quote, or save it as CSV.") from None


def _layout(path: Path, text: str) -> Layout:
    if not text or text.isspace():
        raise InputError(f"{path}: the file is empty. Export it again.")
    layout = find_layout(text.split("\n", _HEAD_LINES)[:_HEAD_LINES])
    if layout is None:
        raise InputError(
            f"{path}: found no row of column names with rows of values below it. "
            "Name every column, and separate the columns by a mark that the numbers do not hold."
        )
    if len(layout.names) > _MOST_COLUMNS:
        raise InputError(
            f"{path}: has {len(layout.names):,} columns, and the limit is {_MOST_COLUMNS:,}. "
            "Give each time a row and each channel a column, and leave out unused channels."
        )
    for name, count in Counter(filter(None, layout.names)).items():
        if count > 1:
            raise InputError(f"{path}: the column {name!r} is given twice. Remove or rename one.")
    return layout


def _parse(path: Path, layout: Layout, text: str, first_line: int) -> Table:
    text = text.rstrip("\0\x1a")  # a logger that loses power pads its file
    delimiter = layout.delimiter
    if delimiter == SPACES:
        text, delimiter = spaces_to_tabs(text), "\t"
    if (fields := _clean_fields(text, delimiter, layout.names)) is not None:
        lines = first_line + np.arange(len(fields[0]))
        short, cut_line = np.zeros(len(lines), dtype=bool), None
    else:
        rows, numbers, cut_line = _untidy_rows(path, layout, text, delimiter, first_line)
        width = len(layout.names)
        lines, short = np.array(numbers, dtype=int), np.array([len(row) < width for row in rows], dtype=bool)
        fields = [pa.array([row[i] if i < len(row) else "" for row in rows], pa.string()) for i in range(width)]
    cells = {name: field for name, field in zip(layout.names, fields, strict=True) if name}
    return Table(path, layout, cells, lines, short, cut_line)


def _clean_fields(text: str, delimiter: str, names: tuple[str, ...]) -> list[pa.Array] | None:
    """The fast path, or None unless each line is one full row."""
    if text.endswith(delimiter) or f'{delimiter} "' in text[:4096]:
        return None
    keys = [str(i) for i in range(len(names))]
    with suppress(pa.ArrowInvalid):
        table = arrow_csv.read_csv(
            pa.py_buffer(text.encode()),
            arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=min(4 * len(text) + 1, 1 << 30)),
            arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
        )
        fields = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        one_line_each = '"' not in text or len(table) == text.count("\n") + (not text.endswith("\n"))
        if one_line_each and not matching(fields[0], f"|{re.escape(names[0])}").true_count:
            return fields
    return None


def _untidy_rows(
    path: Path, layout: Layout, text: str, delimiter: str, first_line: int
) -> tuple[list[list[str]], list[int], int | None]:
    """The rows that are neither blank nor the header again, their lines, and the line that the file's end cuts."""
    rows, lines, width = [], [], len(layout.names)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = first_line
    for raw in reader:
        row = [cell.strip() for cell in raw]
        if any(row[width:]):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells under {width} column names. "
                f"Name every column, and put quotes around a cell that holds {delimiter!r}."
            )
        if any(row) and tuple(row) != layout.names and not row[0].startswith("```"):
            rows.append(row)
            lines.append(line)
        line = first_line + reader.line_num
    unfinished = bool(rows) and not text.endswith("\n") and lines[-1] == line - 1
    if unfinished and _ends_early(rows[-1], rows[-50:-1], width):
        return rows[:-1], lines[:-1], lines[-1]
    return rows, lines, None


def _ends_early(last: list[str], others: list[list[str]], width: int) -> bool:
    if len(last) < width:
        return all(len(row) > len(last) for row in others)
    return not last[width - 1] and bool(others) and all(len(row) >= width and row[width - 1] for row in others)
