"""Long recordings and faulty ones: `python -m experiments.records [--run RUN] [--hours 10]`. All are simulated."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from experiments.logger_files import joined, traffic, write_npz, write_tdms
from experiments.results import save_figures
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.recipe import Recipe
from trident_jax.datasets.solve import records
from trident_jax.devices import keep_compilations
from trident_jax.progress import say
from trident_jax.records.record import Record
from trident_jax.screening.survey import Survey, Surveyor
from trident_jax.training.run import Run

FIRST = 2_000_000  # passages from here on are in no data set, and no limit was set by them
SLOT = 12.0  # s between vehicles
# The peak of the process itself; `ru_maxrss` would start from its parent's.
MEASURED = """
import atexit, sys
from pathlib import Path
from trident_jax.cli import main
atexit.register(lambda: print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0], file=sys.stderr))
main(sys.argv[1:])
"""
RNG = np.random.default_rng(1)
CHANNEL_FAULTS: dict[str, Callable[[np.ndarray], Any]] = {
    "constant": lambda values: 0.1,
    "only noise": lambda values: 0.0055 * RNG.standard_normal(len(values)),
    "clipped at half its peak": lambda values: np.clip(values, *np.abs(values).max() * np.array([-0.5, 0.5])),
    "a gap of 10 samples": lambda values: np.where(np.arange(len(values)) // 10 == 150, np.nan, values),
    "9.81 times too large": lambda values: 9.81 * values,
    "9.81 times too small": lambda values: values / 9.81,
    "reversed": lambda values: -values,
}


def _swapped(order: list[int]) -> Callable[[np.ndarray], np.ndarray]:
    return lambda values: values.reshape(len(values), -1, 3)[..., order].reshape(values.shape)


RECORD_FAULTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "only noise": lambda values: 0.0055 * RNG.standard_normal(values.shape),
    "in g": lambda values: values / 9.81,
    "9.81 times too large": lambda values: 9.81 * values,
    "y and z swapped": _swapped([0, 2, 1]),
    "x and z swapped": _swapped([2, 1, 0]),
    "x and y swapped": _swapped([1, 0, 2]),
}


def command(*arguments: object) -> dict[str, Any]:
    """`trident diagnose` in a process of its own."""
    began, spent = time.perf_counter(), sum(os.times()[2:4])
    line = [sys.executable, "-c", MEASURED, "diagnose", *map(str, arguments), "--json"]
    done = subprocess.run(line, capture_output=True, text=True)
    seconds, cpu = time.perf_counter() - began, sum(os.times()[2:4]) - spent
    if done.returncode:
        sys.exit(done.stderr)
    found = json.loads(done.stdout)
    peak = int(done.stderr.split()[-1]) * 1024 / 1e6
    return {
        "seconds": round(seconds, 1),
        "cpu_seconds": round(cpu, 1),
        "peak_mb": round(peak),
        "found": found["passages"],
    }


def long_recordings(run: str, recipe: Recipe, hours: int, folder: Path) -> dict[str, Any]:
    def reported(name: str, passages: int) -> dict[str, Any]:
        measured = command(run, folder / name, "--report", folder / "report.html", "--overwrite")
        return measured | {"passages": passages, "mb": (folder / name).stat().st_size // 10**6}

    write_npz(folder / "one.npz", records(recipe, draw_passages(recipe, FIRST))[0])
    figures = {"one record": [command(run, folder / "one.npz") for _ in range(2)][-1]}
    draws = draw_passages(recipe, FIRST, np.arange(round(3600 / SLOT)))
    hour = joined(traffic(recipe, draws, datetime(2024, 3, 14, 8), SLOT))
    for name, write in (("hour.npz", write_npz), ("hour.tdms", write_tdms)):
        write(folder / name, hour)
        figures[name] = reported(name, draws.size)
        say(f"{name}: {figures[name]}")
    if hours > 1:
        # TDMS files join end to end. A few samples between the hours move the windows, so that none is a copy.
        write_tdms(folder / "pause.tdms", replace(hour, values=hour.values[-5:]))
        with (folder / "long.tdms").open("wb") as long:
            for name in ["hour.tdms", "pause.tdms"] * hours:
                with (folder / name).open("rb") as part:
                    shutil.copyfileobj(part, long, 1 << 24)
        figures[f"{hours} hours.tdms"] = reported("long.tdms", hours * draws.size)
    return figures


def checks(recipe: Recipe, count: int) -> dict[str, Any]:
    """How often the checks fire on sound records, and on records with each fault."""
    draws = draw_passages(recipe, FIRST + np.arange(count))
    severe = draws._replace(left=np.where(draws.left < 1, 0.01, 1.0))
    few = records(recipe, draws.take(slice(count // 5)))
    with closing(Surveyor(recipe)) as surveyor:
        figures: dict[str, Any] = {"passages": count, "passages for each fault": len(few)}
        for name, drawn in (("sound sensors", draws), ("sound sensors, 99% losses", severe)):
            surveys = [surveyor.survey(records(recipe, drawn.take(slice(i, i + 1)))[0]) for i in range(count)]
            flagged = sum(any(passage.faults for passage in survey.passages) for survey in surveys)
            figures[name] = {"set aside": _refused(surveys), "with a channel left out": flagged}
        figures["channel named"] = {name: _named(surveyor, few, fault) for name, fault in CHANNEL_FAULTS.items()}
        figures["record refused"] = {
            name: _refused(surveyor.survey(replace(record, values=fault(record.values))) for record in few)
            for name, fault in RECORD_FAULTS.items()
        }
    return figures


def _refused(surveys: Iterable[Survey]) -> int:
    return sum(not survey.passages for survey in surveys)


def _named(surveyor: Surveyor, passages: list[Record], fault: Callable[[np.ndarray], Any]) -> int:
    named = 0
    for record in passages:
        channel, values = int(RNG.integers(len(surveyor.store.channels))), record.values.copy()
        column = record.channels.index(surveyor.store.channels[channel])
        values[:, column] = fault(values[:, column])
        named += any(channel in passage.faults for passage in surveyor.survey(replace(record, values=values)).passages)
    return named


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", default="reference")
    parser.add_argument("--hours", type=int, default=10, help="ten hours need 23 GB of scratch disk")
    parser.add_argument("--passages", type=int, default=500)
    arguments = parser.parse_args()
    keep_compilations()
    run, began = Run.open(arguments.run), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        figures = {"recordings": long_recordings(arguments.run, run.recipe, arguments.hours, Path(folder))}
    with threadpool_limits(1, "blas"):
        figures["checks"] = checks(run.recipe, arguments.passages)
    save_figures("records", {"network": run.design.name, **figures, "seconds": round(time.perf_counter() - began)})


if __name__ == "__main__":
    main()
