"""`trident traffic simulate`: the files that the stand-in's two monitoring systems would export, faults included."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.errors import InputError
from trident_jax.devices import keep_compilations
from trident_jax.progress import progress
from trident_jax.storage import require_space
from trident_jax.traffic.exports import STANDIN, exporting, write_records
from trident_jax.traffic.inputs.wim import MAX_TRUCKS, SIMULATED, read_wim, wim_export
from trident_jax.traffic.standin import fleet
from trident_jax.traffic.standin.bridge import GAUGES, LANE_CENTRES, RATE, SAMPLES, strain_histories
from trident_jax.traffic.standin.photos import sketch_photos
from trident_jax.traffic.trucks import axle_columns, axle_loads, fingerprint, spacing_columns
from trident_jax.traffic.units import Units

UNIT_SYSTEMS = {"us": Units("kip", "ft", "mph"), "si": Units("kN", "m", "kmh")}

_BLOCK = 256  # trucks solved at once
_FILE_SIZE = 21_000  # bytes
_FAULTS = {
    "zero weight": 0.004,
    "zero length": 0.003,
    "too light": 0.004,
    "axle sum": 0.006,
    "missing axle": 0.003,
    "side by side": 0.01,  # and as many again for the trucks beside them
    "followed": 0.015,
}


class Standin(NamedTuple):
    """Calibration may see `wim` and `strain`. `truth` is for scoring."""

    wim: Path
    strain: Path
    truth: Path


def simulate(
    out: str | Path,
    *,
    trucks: int = 2000,
    seed: int = 0,
    bounce: float = fleet.BOUNCE,
    start: str = "2012-03",
    months: int = 3,
    units: str = "us",
    vehicles: str | Path | None = None,
    overwrite: bool = False,
) -> Standin:
    """Write a simulated stand-in for the Hurley records: `wim.csv`, `strain/<id>.csv`, `photos/` and `truth.csv`.

    `vehicles` is a WIM table whose trucks cross instead of the paper's mix, at the stand-in's speeds and in its lanes.
    """
    out, rng = Path(out), np.random.default_rng(abs(seed))
    _check(trucks, seed, bounce, months, units)
    span = _span(start, months)
    settings = {"seed": seed, "bounce": bounce, "start": start, "months": months, "units": units, "trucks": trucks}
    if vehicles is None:
        drawn = fleet.draw_trucks(rng, trucks)
    else:
        drawn = _given(vehicles)
        settings["trucks"] = fingerprint(drawn)
    files = Standin(out / "wim.csv", out / "strain", out / "truth.csv")
    with exporting(STANDIN, out, settings, overwrite) as unfinished:
        if unfinished:
            written = len(list(files.strain.glob("*")))  # by a run that was interrupted
            require_space(out, (len(drawn) - written) * _FILE_SIZE)
            keep_compilations()
            truth = _traffic(rng, fleet.put_on_road(rng, drawn), span)
            read = _with_faults(fleet.weigh_in_motion(rng, truth)).assign(
                photo=sketch_photos(out, truth), source=SIMULATED
            )
            _write_strain(rng, truth, bounce, files.strain)
            wim_export(read, UNIT_SYSTEMS[units]).to_csv(files.wim, index=False)
            exact = wim_export(truth.assign(source=SIMULATED), Units()).assign(fault=truth["fault"])
            exact.to_csv(files.truth, index=False)
    return files


def _check(trucks: int, seed: int, bounce: float, months: int, units: str) -> None:
    limits = {"trucks": (trucks, 1, MAX_TRUCKS), "seed": (seed, 0, 2**32), "bounce": (bounce, 0, 0.3)}
    for name, (value, low, high) in (limits | {"months": (months, 1, 240)}).items():
        if not low <= value <= high:
            raise InputError(f"--{name} {value}: give a value from {low:,} to {high:,}.")
    if units not in UNIT_SYSTEMS:
        raise InputError(f"--units {units}: give {' or '.join(UNIT_SYSTEMS)}.")


def _span(start: str, months: int) -> tuple[pd.Timestamp, pd.Timestamp]:
    first = pd.to_datetime(start, format="%Y-%m", errors="coerce")
    if pd.isna(first):
        raise InputError(f"--start {start}: give the first month as in 2012-03.")
    return first, first + pd.DateOffset(months=months)


def _given(vehicles: str | Path) -> pd.DataFrame:
    table = read_wim(vehicles).trucks
    table = table[(table["reason"] == "") & (table["axles"] > 0)].reset_index(drop=True)
    if table.empty:
        raise InputError(f"{vehicles}: no row describes a whole truck. Give axle weights and spacings.")
    columns = ["class", "truck_type", "length", "axles", *axle_columns(table), *spacing_columns(table)]
    return table[columns].assign(gvw=axle_loads(table).sum(axis=1))


def _traffic(rng: np.random.Generator, trucks: pd.DataFrame, span: tuple[pd.Timestamp, pd.Timestamp]) -> pd.DataFrame:
    """Ids, times and faults. The truck after one marked `side by side` is put beside it."""
    count = len(trucks)
    fault = rng.choice([*_FAULTS, ""], count, p=[*_FAULTS.values(), 1 - sum(_FAULTS.values())]).astype(object)
    slot = (span[1] - span[0]).total_seconds() / count
    seconds = (np.arange(count) + rng.uniform(0, 0.8, count)) * slot
    lane, beside = trucks["lane"].to_numpy(object, copy=True), np.full(count, -1)
    for first in np.flatnonzero(fault[:-1] == "side by side"):
        if beside[first] < 0:
            pair = [first, first + 1]
            fault[pair], lane[pair], beside[pair] = "side by side", list(LANE_CENTRES), pair[::-1]
            seconds[first + 1] = seconds[first] + rng.uniform(0.01, 0.3)
    fault[(fault == "side by side") & (beside < 0)] = ""
    ids = [f"T{i:06d}" for i in range(1, count + 1)]
    time = span[0] + pd.to_timedelta(seconds.round(2), unit="s")
    trucks = trucks.assign(id=ids, time=time, lane=lane, fault=fault, beside=beside)
    light, weights = trucks["fault"] == "too light", ["gvw", *axle_columns(trucks)]
    trucks.loc[light, weights] = trucks.loc[light, weights].mul(60.0 / trucks.loc[light, "gvw"], axis=0)
    return trucks


def _with_faults(read: pd.DataFrame) -> pd.DataFrame:
    read, fault = read.copy(), read["fault"]
    read.loc[fault == "zero weight", "gvw"] = 0.0
    read.loc[fault == "zero length", "length"] = 0.0
    read.loc[fault == "axle sum", "gvw"] *= 1.3
    for row in read.index[fault == "missing axle"]:
        read.loc[row, f"axle_{read.loc[row, 'axles']}"] = 0.0
    return read


def _write_strain(rng: np.random.Generator, truth: pd.DataFrame, bounce: float, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    passages, offsets = fleet.drive(rng, truth, bounce), rng.uniform(-30, 30, len(GAUGES))
    beside, followed = truth["beside"].to_numpy(), (truth["fault"] == "followed").to_numpy()
    seconds = (truth["time"] - truth["time"].iloc[0]).dt.total_seconds().to_numpy()
    # A second truck is the one beside, or one like this that is still on the bridge when the record ends.
    others = passages.take(np.where(beside < 0, np.arange(len(truth)), beside))
    arrival = np.where(followed, SAMPLES / RATE - 26.0 / others.speed, others.arrival + seconds[beside] - seconds)
    shared = np.flatnonzero(followed | (beside >= 0))
    others = others._replace(arrival=arrival)
    second = {
        row: history
        for rows in np.split(shared, range(_BLOCK, len(shared), _BLOCK))
        if len(rows)
        for row, history in zip(rows, strain_histories(others.take(np.resize(rows, _BLOCK))), strict=False)
    }
    with progress("Simulating trucks", len(truth)) as advance:
        for rows in np.split(np.arange(len(truth)), range(_BLOCK, len(truth), _BLOCK)):
            strain = strain_histories(passages.take(np.resize(rows, _BLOCK)))[: len(rows)]
            for row in np.intersect1d(rows, shared):
                strain[row - rows[0]] += second[row]
            strain += offsets + rng.normal(0, 2, (len(rows), 1, len(GAUGES)))  # the zero wanders with temperature
            strain += fleet.GAUGE_NOISE * rng.standard_normal(strain.shape, np.float32)
            paths = [folder / f"{name}.csv" for name in truth["id"].iloc[rows]]
            write_records(paths, np.arange(SAMPLES) / RATE, GAUGES, strain, decimals=2)
            advance(len(rows))
