"""Cells as time stamps. One with a zone becomes UTC; one without stays as written."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim.errors import InputError

DateOrder = Literal["day-first", "month-first"]

_STAMP = (
    r"(?i)^\s*(?P<date>[^:]*?)[ T_,]*(?:(?P<minute>\d\d?:\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<suffix>(?:[AP]M)?\s*(?:Z|UTC|GMT)?\s*(?:[-+]\d\d(?::?\d\d)?)?))?\s*$"
)
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)")
_UNAMBIGUOUS = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_NOT_A_TIME = np.datetime64("NaT", "ns")


def parse_stamps(cells: pa.Array, order: DateOrder | None, item: str) -> np.ndarray:
    """datetime64[ns], NaT where a cell is no time stamp. A time of day alone falls on 1970-01-01."""
    with suppress(pa.ArrowInvalid):
        return np.from_dlpack(cells.cast(pa.timestamp("ns")).cast(pa.int64())).astype("datetime64[ns]")
    date, minute, second, suffix = (part.fill_null("?") for part in pc.extract_regex(cells, _STAMP).flatten())
    order = _date_order(date.unique().to_pylist(), order, item)
    days = _each(date, lambda text: _day(text, order), "datetime64[ns]")
    minutes = _each(pc.binary_join_element_wise(minute, suffix, "|"), _minutes, "timedelta64[m]")
    seconds = _each(second, _nanoseconds, "timedelta64[ns]")
    empty = _each(pc.binary_join_element_wise(date, minute, ""), lambda text: not text, "bool")
    undated = _each(date, lambda text: not text, "bool")
    return np.where(empty | (undated & ~undated[~empty].all()), _NOT_A_TIME, days + minutes + seconds)


def _each(cells: pa.Array, parse: Callable[[str], object], dtype: str) -> np.ndarray:
    """Parse each distinct cell once."""
    encoded = cells.dictionary_encode()
    rows = np.from_dlpack(encoded.indices).astype(np.intp)
    return np.array([parse(text) for text in encoded.dictionary.to_pylist()], dtype)[rows]


def _date_order(dates: list[str], order: DateOrder | None, item: str) -> DateOrder:
    if order:
        return order
    pairs = {date: (int(match[1]), int(match[2])) for date in dates if (match := _YEAR_LAST.fullmatch(date))}
    day_first = any(first > 12 >= second for first, second in pairs.values())
    month_first = any(second > 12 >= first for first, second in pairs.values())
    doubtful = [date for date, (first, second) in pairs.items() if first != second]
    if doubtful and day_first == month_first:
        raise InputError(
            f"{item}: the date {doubtful[0]} could be day-first or month-first. "
            "Say which, with --dates day-first or --dates month-first."
        )
    return "month-first" if month_first else "day-first"


def _day(text: str, order: DateOrder) -> datetime | None:
    if not text:
        return datetime(1970, 1, 1)
    forms: tuple[str, ...] = _UNAMBIGUOUS
    if _YEAR_LAST.fullmatch(text):
        forms = ("%d %m %Y", "%d %m %y") if order == "day-first" else ("%m %d %Y", "%m %d %y")
    for form in forms:
        with suppress(ValueError):
            day = datetime.strptime(re.sub(r"[-/., ]+", " ", text), form)
            if 1900 < day.year < 2200:
                return day
    return None


def _minutes(text: str) -> int | None:
    """Minutes past midnight, less the zone's offset, of `13:05|` or `1:05|PM +02:00`."""
    if text == "|":
        return 0
    match = re.fullmatch(r"(\d+):(\d+)\|([AP]M)?[ A-Z]*(?:([-+])(\d\d):?(\d\d)?)?", text.upper())
    if not match or int(match[1]) > 24 or int(match[2]) > 59:
        return None
    hour = int(match[1]) % 12 + 12 * (match[3] == "PM") if match[3] else int(match[1])
    zone = int(f"{match[4]}1") * (60 * int(match[5]) + int(match[6] or 0)) if match[4] else 0
    return 60 * hour + int(match[2]) - zone


def _nanoseconds(text: str) -> int | None:
    return None if text == "?" else round(1e9 * float(text.replace(",", ".") or 0))
