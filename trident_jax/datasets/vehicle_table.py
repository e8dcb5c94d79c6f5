"""A user's table of vehicles. Each column's name ends in its unit, as in `axle_1_kN` or `Wheel base (in)`."""

import re
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sim.errors import InputError
from sim.units import GRAVITY
from trident_jax.datasets.fleet import RATING, FleetVehicle
from trident_jax.progress import say
from trident_jax.tables import Table, read_table

MAX_VEHICLES = 100_000
_TOTALS = {"total", "totals", "subtotal", "grand total", "sum", "mean", "average"}
_POUND = 0.45359237 * GRAVITY


class _Quantity(NamedTuple):
    units: dict[str, float]
    si: str
    low: float
    high: float


_FORCE = _Quantity(
    {"N": 1, "kN": 1e3, "kg": GRAVITY, "t": 1e3 * GRAVITY, "lb": _POUND, "lbs": _POUND, "kip": 1e3 * _POUND},
    "N", 100, 1e6,
)  # fmt: skip
_LENGTH = _Quantity({"m": 1, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254}, "m", 0.2, 50)
_NAMES = {  # what else the columns of a two-axle vehicle are called, with everything but letters removed
    "axle1": r"(gawr|axle)?front(axle)?(gawr|rating|load|weight)?",
    "axle2": r"(gawr|axle)?rear(axle)?(gawr|rating|load|weight)?",
    "spacing12": r"wheelbase|wb",
    "weight": r"(test)?(weight|mass)",
    "share": r"front(share|fraction)|wd|weightdistribution",
}


class _Column(NamedTuple):
    name: str
    unit: str


def read_vehicles(path: Path) -> list[FleetVehicle]:
    """Axle loads are taken as ratings. A test weight with its front share is turned into ratings."""
    table = read_table(path)
    if table.cut_line is not None:
        raise InputError(f"{path}, line {table.cut_line}: the file ends in the middle of this row. Export it again.")
    if len(table) > MAX_VEHICLES:
        raise InputError(f"{path}: {len(table):,} vehicles, and the limit is {MAX_VEHICLES:,}. Keep a sample of them.")
    table = _without_totals(table)
    columns = _recognise(table)
    axles = _axle_loads(table, columns)
    gaps = [_needed(table, columns, f"spacing{n}{n + 1}", n) for n in range(1, axles.shape[1])]
    spacings = np.array([_values(table, column, _LENGTH) for column in gaps]).reshape(len(gaps), len(table)).T
    last = (axles > 0).cumsum(axis=1).argmax(axis=1)  # unused trailing axles are empty or zero
    used = np.maximum(last + 1, min(2, axles.shape[1]))
    for place in range(axles.shape[1]):
        _refuse(table, (place < used) & (axles[:, place] == 0), columns.get(f"axle{place + 1}") or columns["weight"])
    for place, column in enumerate(gaps):
        _refuse(table, (place + 1 < used) & (spacings[:, place] == 0), column)
        if f"axle{place + 2}" in columns:
            _refuse(table, (place + 1 >= used) & (spacings[:, place] > 0), columns[f"axle{place + 2}"])
    named = table.find("make", "manufacturer")
    makes = [" ".join(make.split()) for make in table.text(named)] if named else [""] * len(table)
    if named and any(makes):
        _refuse(table, np.array(makes) == "", _Column(named, ""))
    return [
        FleetVehicle.parse({"make": make, "axles": loads[:n], "spacings": lengths[: n - 1]}, path)
        for make, loads, lengths, n in zip(makes, axles.tolist(), spacings.tolist(), used, strict=True)
    ]


def _without_totals(table: Table) -> Table:
    """A spreadsheet's row of sums or means would pass for a vehicle."""
    totals = np.array([[cell.casefold().rstrip(":") in _TOTALS for cell in table.text(name)] for name in table.columns])
    kept = ~totals.any(axis=0)
    if not kept.any():
        raise InputError(f"{table.path}: holds only totals. Give a row for each vehicle.")
    for line in table.lines[~kept]:
        say(f"{table.path}, line {line}: left out, as a row of totals.")
    cells = {name: column.filter(kept) for name, column in table.cells.items()}
    return replace(table, cells=cells, lines=table.lines[kept], short=table.short[kept])


def _recognise(table: Table) -> dict[str, _Column]:
    """The columns that we know, under one name each."""
    units = {unit.casefold(): unit for unit in (*_FORCE.units, *_LENGTH.units)}
    columns: dict[str, _Column] = {}
    for name in table.columns:
        words = re.findall(r"[a-z]+|\d+", re.sub(r"\bk[ _]n\b", "kn", name.casefold()))
        unit = words.pop() if words and words[-1] in units else table.units.get(name, "").casefold()
        key = next((key for key, others in _NAMES.items() if re.fullmatch(others, "".join(words))), "".join(words))
        if key in _NAMES or re.fullmatch(r"(axle|spacing)\d+", key):
            if key in columns:
                raise InputError(f"{table.path}: {columns[key].name!r} and {name!r} give the same thing. Remove one.")
            columns[key] = _Column(name, units.get(unit, ""))
    return columns


def _axle_loads(table: Table, columns: dict[str, _Column]) -> Float[np.ndarray, "vehicle axle"]:
    if given := list(takewhile(columns.__contains__, (f"axle{n}" for n in count(1)))):
        if (
            len(given) < sum(key.startswith("axle") for key in columns)
            or f"spacing{len(given)}{len(given) + 1}" in columns
        ):
            raise InputError(f"{table.path}: has no column for axle {len(given) + 1}. Add `axle_{len(given) + 1}_kN`.")
        return np.stack([_values(table, columns[key], _FORCE) for key in given], axis=1)
    if not {"weight", "share"} <= columns.keys():
        raise InputError(
            f"{table.path}: has no axle loads. Add the columns `axle_1_kN` and `axle_2_kN`, "
            "or `mass_kg` and `front_share`, with `wheelbase_m`."
        )
    share = table.numbers(columns["share"].name)
    share = np.where(share > 1, share / 100, share)
    _refuse(table, ~((share >= 0.1) & (share <= 0.9)), columns["share"], "is not the front axle's share, such as 0.58.")
    return RATING * _values(table, columns["weight"], _FORCE)[:, None] * np.stack([share, 1 - share], axis=1)


def _needed(table: Table, columns: dict[str, _Column], key: str, axle: int) -> _Column:
    if key not in columns:
        name = "wheelbase_m" if "axle3" not in columns else f"spacing_{axle}_{axle + 1}_m"
        raise InputError(f"{table.path}: has no distance between axles {axle} and {axle + 1}. Add a column `{name}`.")
    return columns[key]


def _values(table: Table, column: _Column, quantity: _Quantity) -> Float[np.ndarray, " vehicle"]:
    """In SI units, and zero where a cell is empty."""
    if column.unit not in quantity.units:
        raise InputError(
            f"{table.path}: the column {column.name!r} needs its unit. End its name in {', '.join(quantity.units)}."
        )
    values = np.nan_to_num(table.numbers(column.name)) * quantity.units[column.unit]
    problem = f"{column.unit} is not between {quantity.low:g} and {quantity.high:g} {quantity.si}. Check the unit."
    _refuse(table, (values != 0) & ((values < quantity.low) | (values > quantity.high)), column, problem)
    return values


def _refuse(
    table: Table, rows: np.ndarray, column: _Column, problem: str = "leaves this vehicle incomplete. Fill it in."
) -> None:
    if rows.any():
        row = int(rows.argmax())
        raise InputError(f"{table.where(row, column.name)}: {table.text(column.name)[row]!r} {problem}")
