"""CSV files in which users' text stays text when a spreadsheet opens them."""

import csv
import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from trident_jax.storage import replacing


def write_table(path: str | Path, columns: Mapping[str, Iterable[object]]) -> None:
    """Write equally long columns, whole or not at all. None and NaN are empty cells."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_cell, columns))
        writer.writerows(zip(*(map(_cell, column) for column in columns.values()), strict=True))


def _cell(value: object) -> object:
    if isinstance(value, str):
        text = value.replace("\r", " ")
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return None if isinstance(value, float | np.floating) and math.isnan(value) else value
