"""Each row runs three processes: the small input with nothing compiled, the small one twice, and the large one."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Annotated, Any, NamedTuple

import typer

from experiments.command import run_experiment
from experiments.command_speed.rows import INPUTS, ROWS, Row
from experiments.results import save_figures
from experiments.workbench import Workbench
from sim.errors import InputError

_COLUMNS = {
    "first_s": "Small, first (s)",
    "again_s": "Again (s)",
    "function_s": "Function (s)",
    "large_s": "Large (s)",
    "large_cpu_s": "CPU (s)",
    "large_mib": "Peak (MiB)",
}


class Timing(NamedTuple):
    seconds: float  # of the whole process
    cpu_seconds: float
    last_call: float  # s
    mebibytes: float


def time_process(bench: Workbench, cache: str, suffix: str, *lines: str) -> Timing:
    commands = [bench.arguments(line, Path(mkdtemp(dir=bench.folder), f"out{suffix}")) for line in lines]
    start, before = time.perf_counter(), os.times()
    child = subprocess.run(
        [sys.executable, "-m", "experiments.command_speed.child", json.dumps(commands)],
        env=bench.environment(cache),
        capture_output=True,
        text=True,
    )
    seconds, after = time.perf_counter() - start, os.times()
    if child.returncode:
        raise InputError(f"`trident {lines[0]}` failed:\n{child.stderr}")
    return Timing(seconds, sum(after[2:4]) - sum(before[2:4]), *json.loads(child.stdout.splitlines()[-1]))


def time_row(bench: Workbench, name: str, row: Row) -> dict[str, Any]:
    """The second call in a process is the Python function alone, with nothing left to import or compile."""
    first, twice, large = (
        time_process(bench, f"cache-{name}", row.suffix, *lines)
        for lines in ([row.small], [row.small] * 2, [row.large])
    )
    return {
        "sizes": row.sizes,
        "first_s": first.seconds,
        "first_cpu_s": first.cpu_seconds,
        "again_s": twice.seconds - twice.last_call,
        "function_s": twice.last_call,
        "large_s": large.seconds,
        "large_cpu_s": large.cpu_seconds,
        "large_mib": large.mebibytes,
    }


def main(
    commands: Annotated[list[str] | None, typer.Argument(help=f"Among {', '.join(ROWS)}. [default: all]")] = None,
) -> None:
    """Time the commands, and print a Markdown table."""
    if unknown := {*(commands or ())} - ROWS.keys():
        raise InputError(f"{min(unknown)}: no such command. Choose among {', '.join(ROWS)}.")
    start, figures = time.perf_counter(), {}
    print("| Command | Inputs |", " | ".join(_COLUMNS.values()), "|\n|" + "---|" * (2 + len(_COLUMNS)))
    with TemporaryDirectory() as scratch:
        bench = Workbench(Path(scratch), INPUTS)
        for name in commands or ROWS:
            timed = figures[name] = time_row(bench, name, ROWS[name])
            cells = (f"{timed[key]:,.{0 if timed[key] >= 10 else 1 if timed[key] >= 0.1 else 2}f}" for key in _COLUMNS)
            print(f"| `{name}` | {timed['sizes']} |", " | ".join(cells), "|", flush=True)
    save_figures("command_speed", {"seconds": time.perf_counter() - start, "commands": figures})


if __name__ == "__main__":
    run_experiment(main)
