"""What each format's reader gives, and the names that they all understand."""

import errno
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sim.errors import InputError

CHUNK_VALUES = 1 << 22
_TIME_NAMES = ("timestamp", "datetime", "time", "t", "elapsedtime", "elapsed", "xvalue", "seconds", "date")


class Chunk(NamedTuple):
    values: Float[np.ndarray, "channel row"]
    times: np.ndarray | None = None  # numbers or datetime64, one a row
    lines: Int[np.ndarray, " row"] | None = None


@dataclass
class Source:
    """A file's columns. Either `rate` is known, or the chunks have times, or the user must give the rate."""

    names: Sequence[str]  # perhaps with a unit in brackets
    units: Sequence[str]  # "" where the file has no separate one
    chunks: Callable[[Sequence[int]], Iterator[Chunk]]  # of these columns, from the start of the file
    timed: bool = False
    time_unit: str = ""
    rate: float | None = None
    start: datetime | None = None
    notes: list[str] = field(default_factory=list)


def split_unit(column: str) -> tuple[str, str]:
    """`TR3.z (g)` as its name and unit. A number in brackets is part of the name."""
    match = re.fullmatch(r"(.+?)[\s_]*[(\[（]([^()\[\]]*)[)\]）]", column.strip())
    if match and not re.fullmatch(r"[\d, ]+", match[2]):
        return match[1], match[2].strip()
    return column.strip(), ""


def find_time(columns: Iterable[str], named: str | None = None) -> tuple[str | None, str]:
    """The column that holds the times, and the unit in its name."""
    found: dict[str, tuple[str, str]] = {}
    for column in columns:
        name, unit = split_unit(unicodedata.normalize("NFKC", column))
        if suffixed := re.fullmatch(r"(.+)[_/ ](s|sec|ms|us|μs|ns|utc)", name, re.IGNORECASE):
            name, unit = suffixed.groups()
        if named and named.casefold() in (column.casefold(), name.casefold()):
            return column, unit
        found.setdefault(re.sub(r"[\s_/-]", "", name.lower()), (column, unit))
    return next((found[name] for name in _TIME_NAMES if name in found), (None, ""))


def chunk_rows(columns: int) -> int:
    return max(1024, min(1 << 18, CHUNK_VALUES // max(1, columns)))


def stacked(columns: Sequence[np.ndarray], rows: int) -> Float[np.ndarray, "channel row"]:
    """Columns as one array, in float32 if none holds more. One that ends early ends in NaN."""
    values = np.empty((len(columns), rows), np.result_type(np.float32, *{column.dtype for column in columns}))
    for row, column in zip(values, columns, strict=True):
        row[: len(column)], row[len(column) :] = column, np.nan
    return values


@contextmanager
def readable_as(kind: str, path: Path) -> Iterator[None]:
    """The formats' libraries meet a damaged file with any exception, plain `Exception` included."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL: a damaged offset
            raise
        raise InputError(f"{path}: damaged, cut short, or not {kind} ({error!s:.100}). Export it again.") from None
