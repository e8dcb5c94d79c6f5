"""The time and memory that long recordings take: `python -m experiments.records`. All are simulated."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from experiments.command import run_experiment
from experiments.logger_files import joined, traffic, write_npz, write_tdms
from experiments.results import save_figures
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.recipe import Recipe
from trident_jax.datasets.solve import records
from trident_jax.devices import keep_compilations
from trident_jax.progress import say
from trident_jax.training.run import Run

FIRST = 2_000_000  # passages from here on are in no data set
SLOT = 12.0  # s between vehicles
# The peak of the process itself; `ru_maxrss` would start from its parent's.
MEASURED = """
import atexit, sys
from pathlib import Path
from trident_jax.cli import main
atexit.register(lambda: print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0], file=sys.stderr))
main(sys.argv[1:])
"""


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


def main(run: str = "reference", hours: Annotated[int, typer.Option(help="Ten need 23 GB of scratch.")] = 10) -> None:
    """Take one record, an hour in each streamed format, and `hours` of TDMS to a report."""
    keep_compilations()
    with tempfile.TemporaryDirectory() as folder:
        save_figures("records", {"run": run, **long_recordings(run, Run.open(run).recipe, hours, Path(folder))})


if __name__ == "__main__":
    run_experiment(main)
