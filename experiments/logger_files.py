"""Simulated records written as loggers write theirs, through each format's own library."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyuff
from nptdms import ChannelObject, TdmsWriter

from sim.units import GRAVITY
from trident_jax.datasets.draws import Draws, draw_passages
from trident_jax.datasets.recipe import Recipe, make_recipe
from trident_jax.datasets.solve import accelerations, records
from trident_jax.records.record import Record

_STRUCTURE = 2_000_000  # in no data set


def traffic(recipe: Recipe, draws: Draws, start: datetime, slot: float) -> Iterator[Record]:
    """A continuous recording, `slot` s at a time: one passage each, with sensor noise, offsets and gravity."""
    rng, channels = np.random.default_rng(0), recipe.model.accelerometers.names
    longer, rows = recipe.model_copy(update={"duration": 1.5 * recipe.duration}), round(slot * recipe.rate)
    deviation = recipe.bridge.sensors.noise * 1e-6 * GRAVITY * (recipe.rate / 2) ** 0.5
    offsets = rng.uniform(-0.2, 0.2, len(channels)) + GRAVITY * np.array([name[-1] == "z" for name in channels])
    quiet = (offsets + deviation * rng.standard_normal((8 * rows, len(channels)))).astype(np.float32)
    draws = draws._replace(noise=0 * draws.noise, lead_in=0 * draws.lead_in)
    for i in range(draws.size):
        values = quiet[(first := rng.integers(7 * rows)) : first + rows].copy()
        arrival = rng.integers(rows - longer.samples)
        values[arrival : arrival + longer.samples] += accelerations(longer, draws.take(slice(i, i + 1)))[0]
        yield Record(f"slot {i}", channels, values, recipe.rate, start + timedelta(seconds=i * slot))


def joined(parts: Iterable[Record]) -> Record:
    parts = list(parts)
    return replace(parts[0], values=np.concatenate([part.values for part in parts]))


def _times(record: Record) -> np.ndarray:
    elapsed = np.arange(len(record.values)) / record.rate
    return elapsed if record.start is None else np.datetime64(record.start) + np.rint(1e6 * elapsed).astype("m8[us]")


def write_csv(path: Path, record: Record, **dialect: str) -> None:
    frame = pd.DataFrame(record.values, pd.Index(_times(record), name="time"), record.channels)
    frame.to_csv(path, float_format="%.8g", **dialect)


def write_toa5(path: Path, record: Record) -> None:
    frame = pd.DataFrame(record.values).reset_index().set_index(_times(record))
    header = [
        ["TOA5", "Bridge", "CR6", "1", "CR6.Std.12", "CPU:bridge.CR6", "1", "Fast"],
        ["TIMESTAMP", "RECORD", *record.channels],
        ["TS", "RN", *["m/s^2"] * len(record.channels)],
        ["", "", *["Smp"] * len(record.channels)],
    ]
    path.write_text("".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in header))
    frame.to_csv(path, mode="a", header=False, float_format="%.8g")


def write_npz(path: Path, record: Record) -> None:
    np.savez(path, time=_times(record), **dict(zip(record.channels, record.values.T, strict=True)))


def write_tdms(path: Path, record: Record | Iterable[Record]) -> None:
    """A segment a second, as a running logger writes them."""
    with TdmsWriter(path) as writer:
        for number, part in enumerate([record] if isinstance(record, Record) else record):
            properties = {"wf_increment": 1 / part.rate, "wf_start_time": part.start, "unit_string": "m/s^2"}
            for first in range(0, len(part.values), step := round(part.rate)):
                columns = zip(part.channels, part.values[first : first + step].T.copy(), strict=True)
                known = {} if number or first else properties
                writer.write_segment([ChannelObject("bridge", name, values, known) for name, values in columns])


def write_uff(path: Path, record: Record) -> None:
    common = {"binary": 0, "func_type": 1, "ref_node": 0, "ref_dir": 0, "abscissa_spacing": 1}
    common |= {"abscissa_spec_data_type": 17, "ordinate_spec_data_type": 12, "orddenom_spec_data_type": 0}
    functions = [
        pyuff.prepare_58(
            id3=f"{record.start:%d-%b-%y %H:%M:%S}",
            rsp_ent_name=name[:-2],
            rsp_node=number + 1,
            rsp_dir=1 + "xyz".index(name[-1]),
            ordinate_axis_units_lab="m/s2",
            data=values.astype(float),
            x=np.arange(len(values)) / record.rate,
            **common,
        )
        for number, (name, values) in enumerate(zip(record.channels, record.values.T, strict=True))
    ]
    pyuff.UFF(str(path)).write_sets(functions, mode="overwrite")


WRITERS = {".csv": write_csv, ".dat": write_toa5, ".npz": write_npz, ".tdms": write_tdms, ".uff": write_uff}


def write_passages(folder: Path, count: int, suffix: str = ".npz", sound: bool = False) -> None:
    """A file a day, each of one passage over the same damaged reference truss, or over it while it was `sound`."""
    recipe, first = make_recipe(), datetime(2024, 1 if sound else 6, 1)
    folder.mkdir(parents=True)
    for day, record in enumerate(records(recipe, draw_passages(recipe, _STRUCTURE, np.arange(count), sound))):
        WRITERS[suffix](folder / f"{day:03}{suffix}", replace(record, start=first + timedelta(day)))


def write_traffic(path: Path, count: int, slot: float = 12.0) -> None:
    """One recording of the same bridge, with a vehicle every `slot` s, in the format of the path's suffix."""
    recipe = make_recipe()
    draws = draw_passages(recipe, _STRUCTURE, np.arange(count))
    WRITERS[path.suffix](path, joined(traffic(recipe, draws, datetime(2024, 3, 14, 8), slot)))
