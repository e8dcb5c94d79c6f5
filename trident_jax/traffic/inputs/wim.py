"""The WIM table: one truck a row, in the units that its column names end with."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from sim.errors import InputError
from trident_jax.progress import say
from trident_jax.tables import DateOrder, Table, read_table, stream_table
from trident_jax.traffic.exports import require_finished
from trident_jax.traffic.trucks import axle_columns, spacing_columns, with_axles
from trident_jax.traffic.units import Units, choices

SIMULATED = "simulated"  # in the `source` column
MAX_TRUCKS = 500_000
MAX_AXLES = 40
MAX_LANES = 32
_MAX_BYTES = 400 * MAX_TRUCKS
_AXLE_FAULTS = ("short record", "an axle")  # how the reasons start for which a row's axles cannot be believed

_MEASURE = re.compile(r"(gvw|length|speed|axle_?\d+|spacing_?\d+_\d+)(?:_(.+))?")
_SPELLINGS = {"kn": "kN", "kips": "kip", "lbs": "lb", "km_h": "kmh", "kph": "kmh", "feet": "ft", "tonnes": "t"}
_AXLE_COUNTS = ("axles", "n_axles", "num_axles", "axle_count", "number_of_axles")
_USUAL = {"axle_1": (3.0, 400.0), "gvw": (5.0, 5000.0), "speed": (0.3, 60.0), "spacing_1_2": (0.5, 10.0)}


class Wim(NamedTuple):
    """`trucks` has each row's `line` in the file, and in `reason` why it describes no whole truck, if so."""

    trucks: pd.DataFrame
    units: Units
    simulated: bool
    lacks: tuple[str, ...]  # which of `lane` and `length` were not given, and so are assumed


def read_wim(path: str | Path, columns: Mapping[str, str] | None = None, dates: DateOrder | None = None) -> Wim:
    """`columns` maps a vendor's column names to ours."""
    path = Path(path)
    require_finished(path)
    table = _within_limits(path)
    named, units = _recognise(table, columns or {})
    measures = {name: _measure(table, name, named[name], unit) for name, unit in units.items()}
    loads, spacings = _axles(table, measures)
    text = {name: table.text(named[name]) if name in named else "" for name in ("truck_type", "photo", "source")}
    folder = path.resolve().parent
    trucks = pd.DataFrame(
        {
            "id": table.text(named["id"]) if "id" in named else [f"line {line}" for line in table.lines],
            "line": table.lines,
            "time": _times(table, named["time"], dates) if "time" in named else np.datetime64("NaT", "ns"),
            "lane": _labels(table, named.get("lane"), "1"),
            "class": _labels(table, named.get("class"), ""),
            "truck_type": text["truck_type"],
            "photo": [photo and str(folder / photo.replace("\\", "/")) for photo in text["photo"]] or "",
            "speed": measures["speed"],
            "length": measures.get("length", spacings.sum(axis=1)),
            "gvw": measures.get("gvw", loads.sum(axis=1)),
        }
    )
    if (lanes := trucks["lane"].nunique()) > MAX_LANES:
        raise InputError(
            f"{path}: the column {named['lane']!r} names {lanes:,} lanes; the limit is {MAX_LANES}. "
            "Check that it holds each truck's lane."
        )
    counts = [table.numbers(named[name], strict=False) for name in _AXLE_COUNTS if name in named]
    trucks = with_axles(trucks, loads, spacings).assign(reason=_faults(trucks, loads, spacings, counts))
    if table.cut_line is not None:
        cut = {"id": f"line {table.cut_line}", "line": table.cut_line, "reason": "the file is cut short in this row"}
        blank = dict.fromkeys(["lane", "class", "truck_type", "photo"], "") | {"axles": 0}
        trucks = pd.concat([trucks, pd.DataFrame([cut | blank])], ignore_index=True)
    shown = Units(units.get("gvw", units["axle_1"]), units.get("spacing_1_2", "m"), units["speed"])
    return Wim(trucks, shown, SIMULATED in text["source"], tuple(sorted({"lane", "length"} - set(named))))


def has_whole_axles(trucks: pd.DataFrame) -> pd.Series:
    """Whether a row's axles were read, whatever else its `reason` holds against it."""
    return ~trucks["reason"].str.startswith(_AXLE_FAULTS)


def is_wim(path: Path, columns: Mapping[str, str]) -> bool:
    """Whether a path that may be either input is a WIM table."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt") or path.is_dir():
        return False
    names = next(stream_table(path, 1 << 16)).columns
    return any(_MEASURE.fullmatch(_plain(columns.get(name, name))) for name in names)


def wim_export(trucks: pd.DataFrame, units: Units) -> pd.DataFrame:
    """`trucks` as a WIM table in `units`."""
    stamps = trucks["time"].dt.strftime("%Y-%m-%d %H:%M:%S.%f").str[:-4]
    table = trucks[["id", "lane", "class"]].assign(time=stamps)[["id", "time", "lane", "class"]]
    for name in ("speed", "length", "gvw", *axle_columns(trucks), *spacing_columns(trucks)):
        unit = next(unit for unit in units if unit in choices(name))
        values = (trucks[name] / choices(name)[unit]).round(3)
        table[f"{name}_{unit}"] = values.where(values != 0) if "_" in name else values
    return table.join(trucks.filter(["truck_type", "photo", "source"]))


def _within_limits(path: Path) -> Table:
    """A table far too long is refused before it is parsed."""
    remedy = "Split it by period: calibrate on one, and `add` the others."
    too_long = InputError(f"{path}: more than {MAX_TRUCKS:,} rows. {remedy}")
    if path.is_file():
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path}: larger than {_MAX_BYTES / 1e6:.0f} MB. {remedy}")
        if path.read_bytes().count(b"\n") > 1.01 * MAX_TRUCKS:
            raise too_long
    table = read_table(path)
    if len(table) > MAX_TRUCKS:
        raise too_long
    return table


def _times(table: Table, column: str, dates: DateOrder | None) -> np.ndarray:
    """Trucks may be undated, but not because day and month are swapped: the other trucks' dates would be wrong."""
    times = table.times(column, dates, strict=False)
    undated = np.isnat(times)
    if undated.all():
        say(f"{table.path}: {column!r} holds no time stamp like 2012-03-14 08:15:04, so the trucks are undated.")
    elif dates and undated.any():
        swapped: DateOrder = "day-first" if dates == "month-first" else "month-first"
        if np.isnat(table.times(column, swapped, strict=False)).sum() < undated.sum():
            raise InputError(f"{table.path}: the dates in {column!r} are not {dates}. Pass --dates {swapped}.")
    return times


def _recognise(table: Table, columns: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The file's column for each of our names, and the unit of each measure."""
    mapped = {table.find(vendor): ours for vendor, ours in columns.items()}
    named: dict[str, str] = {}
    units: dict[str, str] = {}
    unitless: dict[str, str] = {}
    for column in table.columns:
        name = _plain(mapped.get(column, column))
        if found := _MEASURE.fullmatch(name):
            name, unit = re.sub(r"^(axle|spacing)(?=\d)", r"\1_", found[1]), found[2]
            unit = unit or _plain(table.units.get(column, ""))
            unit = _SPELLINGS.get(unit, unit)
            if unit not in choices(name):
                unitless[name] = column  # harmless if it is such as speed_limit, beside speed_mph
                continue
            units[name] = unit
        if name in named:
            raise InputError(f"{table.path}: {named[name]!r} and {column!r} both give {name}. Remove one.")
        named[name] = column
    for name, column in unitless.items():
        if name not in units:
            raise InputError(
                f"{table.path}: the column {column!r} needs its unit, one of {', '.join(choices(name))}. "
                f"Rename it, or pass --column '{column}={name}_{next(iter(choices(name)))}'."
            )
    for stamp in ("timestamp", "datetime", "date_time", "date"):
        if stamp in named:
            named.setdefault("time", named[stamp])
    for needed in ("speed", "axle_1"):
        _require(table, units, needed)
    return named, units


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def _require(table: Table, known: Mapping[str, object], name: str) -> None:
    if name not in known:
        example = f"{name}_{next(iter(choices(name)))}"
        raise InputError(
            f"{table.path}: no column such as {example} among {', '.join(table.columns[:12])}. "
            f"Add it, or name yours with --column 'YOURS={example}'."
        )


def _measure(table: Table, name: str, column: str, unit: str) -> Float[np.ndarray, " row"]:
    values = table.numbers(column, strict=False) * choices(name)[unit]
    low, high = _USUAL.get(name, (0, np.inf))
    if (values > 0).any() and not low <= (usual := np.median(values[values > 0])) <= high:
        raise InputError(
            f"{table.path}: the column {column!r} is typically {usual / choices(name)[unit]:g} {unit}, which no truck "
            f"is. End its name with the right unit: {', '.join(choices(name))}."
        )
    return values


def _axles(table: Table, measures: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    count = max(int(name.split("_")[1]) for name in measures if name.startswith("axle"))
    if count > MAX_AXLES:
        raise InputError(f"{table.path}: columns for {count} axles; the limit is {MAX_AXLES}. Remove the last ones.")
    names = [f"axle_{i}" for i in range(1, count + 1)] + [f"spacing_{i}_{i + 1}" for i in range(1, count + 1)]
    for name in names[:-1]:
        _require(table, measures, name)
    values = np.nan_to_num(np.stack([measures.get(name, np.zeros(len(table))) for name in names], axis=1))
    used = max(np.flatnonzero(np.r_[True, values[:, 1:count].any(axis=0) | values[:, count:-1].any(axis=0)])[-1], 1)
    used += values[:, -1].any()
    loads = np.pad(values[:, :count], ((0, 0), (0, 1)))[:, : used + 1]
    return loads, values[:, count : count + used]


def _labels(table: Table, column: str | None, default: str) -> list[str] | str:
    """A spreadsheet may have turned lane 1 into 1.0."""
    if column is None:
        return default
    cells = table.text(column)
    plain = {cell: re.sub(r"^0*(\d+)([.,]0*)?$", r"\1", cell) for cell in set(cells)}
    return [plain[cell] for cell in cells]


def _faults(trucks: pd.DataFrame, loads: np.ndarray, spacings: np.ndarray, counts: list[np.ndarray]) -> np.ndarray:
    weighed, spaced = (loads > 0).sum(axis=1), (spacings > 0).sum(axis=1)
    declared = np.max([spaced + 1, *map(np.nan_to_num, counts)], axis=0)
    holes = (np.diff((loads > 0).astype(int)) > 0).any(axis=1) | (np.diff((spacings > 0).astype(int)) > 0).any(axis=1)
    reasons = np.full(len(trucks), "", object)
    reasons[~trucks["speed"].between(0.1, 80)] = "speed is missing or impossible"
    reasons[(spacings < 0).any(axis=1) | (spacings > 50).any(axis=1)] = "an axle spacing is impossible"
    reasons[(loads < 0).any(axis=1) | (loads > 2000).any(axis=1)] = "an axle weight is impossible"
    reasons[holes] = "short record: an axle or a spacing is missing between others"
    for row in np.flatnonzero((weighed != declared) | (spaced + 1 != declared)):
        axles = max(declared[row], weighed[row])
        reasons[row] = f"short record: {axles:.0f} axles, with {weighed[row]} weights and {spaced[row]} spacings"
    return reasons
