"""Cells as numbers, with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float

MISSING = frozenset(["", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--"])


def _certain(mark: str, group: str) -> str:
    """The pattern of numbers in which `mark` can only be the decimal mark: not 1,234 but 0,234 or 1,23 or 1.234,5."""
    whole = rf"\d{{1,3}}(?:[{group} ']\d{{3}})+"
    return (
        rf"[-+]?(?:(?:0?|\d{{4,}}|{whole})[{mark}]\d+|\d+[{mark}](?:\d\d?|\d{{4,}})|\d+[{mark}]\d+[eE][-+]?\d+"
        rf"|\d{{1,3}}(?:[{group}]\d{{3}}){{2,}})"
    )


POINT, COMMA = _certain(".", ","), _certain(",", ".")
AMBIGUOUS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


def matching(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, rf"^\s*(?:{pattern})\s*$")


def decimal_mark(columns: Iterable[pa.Array]) -> str | None:
    """The decimal mark that more of the cells show for certain, if any do."""
    points = commas = 0
    for cells in columns:
        points += matching(cells, POINT).true_count
        commas += matching(cells, COMMA).true_count
    return None if points == commas else "." if points > commas else ","


def plain_numbers(cells: pa.Array, mark: str) -> Float[np.ndarray, " row"] | None:
    """The fast path, or None unless every cell is a bare number or empty."""
    if mark == ",":
        if pc.match_substring(cells, ".").true_count:
            return None
        cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.from_dlpack(cells.cast(pa.float64())).copy()
    with suppress(pa.ArrowInvalid):
        filled = pc.replace_substring_regex(pc.ascii_trim_whitespace(cells), "^$", "nan")
        return np.from_dlpack(filled.cast(pa.float64())).copy()
    return None


def typed_numbers(cells: pa.Array, mark: str) -> tuple[Float[np.ndarray, " row"], Bool[np.ndarray, " row"]]:
    """The numbers, NaN where there is none, and which cells hold something other than a number or nothing."""
    encoded = cells.dictionary_encode()
    parsed = [_number(cell, mark) for cell in encoded.dictionary.to_pylist()]
    rows = np.from_dlpack(encoded.indices).astype(np.intp)
    return np.array(parsed, dtype=float)[rows], np.array([value is None for value in parsed], dtype=bool)[rows]


def _number(cell: str, mark: str) -> float | None:
    cell = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    if cell.lower() in MISSING:
        return np.nan
    if not re.fullmatch(AMBIGUOUS, cell):
        mark = "," if re.fullmatch(COMMA, cell) else "."
    group = ",' " if mark == "." else ".' "
    if re.fullmatch(rf"[-+]?\d{{1,3}}([{group}]\d{{3}})+([{mark}]\d*)?", cell):
        cell = re.sub(f"[{group}]", "", cell)
    cell = cell.replace(mark, ".")
    return float(cell) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", cell) else None
