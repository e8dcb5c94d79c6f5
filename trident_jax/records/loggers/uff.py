"""Universal File Format data sets 58 and 58b, through pyuff, which reads a file whole."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyuff

from sim.errors import InputError
from trident_jax.records.loggers.source import Chunk, Source, readable_as, split_unit, stacked
from trident_jax.tables import DateOrder

LARGEST = 1 << 30  # bytes
_TIME_RESPONSE, _GENERAL, _FREQUENCY = 1, 0, 18  # two function types, and an abscissa type
_FUNCTIONS = {2: "an auto spectrum", 3: "a cross spectrum", 4: "a frequency response", 9: "a power spectral density"}
_AXES = {1: "x", 2: "y", 3: "z"}

Function = dict[str, Any]


def open_source(path: Path, dates: DateOrder | None, time_column: str | None) -> Source:
    functions = _time_responses(path)
    first = functions[0]
    if any(len(f["x"]) != len(first["x"]) or not np.allclose(f["x"], first["x"], atol=1e-7) for f in functions):
        raise InputError(f"{path}: its functions have different rates or lengths. Export channels recorded together.")
    names, signs = _names(functions)
    even = first["abscissa_spacing"] == 1 and first["abscissa_inc"] > 0
    in_ms = split_unit(f"t ({first['abscissa_axis_units_lab']})")[1] == "ms"

    def chunks(columns: Sequence[int]) -> Iterator[Chunk]:
        values = stacked([signs[i] * functions[i]["data"] for i in columns], len(first["x"]))
        yield Chunk(values, None if even else first["x"])

    rate = None
    if even:  # the step has six digits, so 2,048 Hz reads as 2,048.001
        rate = (1e3 if in_ms else 1) / first["abscissa_inc"]
        rate = float(round(rate)) if abs(rate - round(rate)) < 1e-5 * rate else rate
    # pyuff decodes as UTF-8, and the format's older writers put Latin-1's ² in m/s².
    units = [_label(f["ordinate_axis_units_lab"]).replace("s\ufffd", "s²") for f in functions]
    return Source(names, units, chunks, not even, "ms" if in_ms else "s", rate, _start(first))


def _time_responses(path: Path) -> list[Function]:
    if (size := path.stat().st_size) > LARGEST:
        raise InputError(f"{path}: a UFF file is limited to 1 GiB. Split it, or export it as TDMS or npz.")
    with path.open("rb") as raw:
        raw.seek(max(0, size - 4096))
        if not raw.read().rstrip(b" \r\n\0\x1a").endswith(b"    -1"):
            raise InputError(f"{path}: cut short, or not a UFF file: it lacks the closing -1. Export it again.")
    with readable_as("a UFF file", path):
        file = pyuff.UFF(str(path))
        functions = [file.read_sets(int(i)) for i in np.flatnonzero(np.asarray(file.get_set_types()) == 58)]
    timed = [
        function
        for function in functions
        if function["func_type"] in (_TIME_RESPONSE, _GENERAL)
        and function["abscissa_spec_data_type"] != _FREQUENCY
        and np.isrealobj(function["data"])
    ]
    if not timed:
        held = _FUNCTIONS.get(functions[0]["func_type"], "another function") if functions else "no data set 58"
        raise InputError(f"{path}: holds {held}, not a time record. Export the time responses as data sets 58.")
    if any(len(function["data"]) < function["num_pts"] for function in timed):
        raise InputError(f"{path}: a function has fewer values than its header says. Export the file again.")
    return [f | {"x": f["x"][: f["num_pts"]], "data": f["data"][: f["num_pts"]]} for f in timed]


def _label(text: str) -> str:
    return "" if text.strip().upper() == "NONE" else text.strip()


def _names(functions: list[Function]) -> tuple[list[str], list[int]]:
    """The first way of naming that tells all functions apart, and the signs that turn a -Z function into +Z."""

    def along(point: object, function: Function) -> str:
        axis = _AXES.get(abs(function["rsp_dir"]))
        return f"{point}.{axis}" if point and axis and not str(point).lower().endswith(f".{axis}") else ""

    titles = [_label(f["id1"]) for f in functions]
    ways = [
        (titles if all(split_unit(title)[0][-2:] in (".x", ".y", ".z") for title in titles) else [""], False),
        ([along(_label(f["rsp_ent_name"]), f) for f in functions], True),
        (titles, False),
        ([_label(f["rsp_ent_name"]) for f in functions], False),
        ([along(f["rsp_node"], f) for f in functions], True),
        ([str(number + 1) for number in range(len(functions))], False),
    ]
    names, directed = next(way for way in ways if all(way[0]) and len(set(way[0])) == len(functions))
    return names, [-1 if directed and f["rsp_dir"] < 0 else 1 for f in functions]


def _start(function: Function) -> datetime | None:
    with suppress(ValueError):
        return datetime.strptime(function["id3"].strip(), "%d-%b-%y %H:%M:%S")
    return None
