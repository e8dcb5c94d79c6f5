"""The sweep runs in Linux namespaces of its own, where it may mount small disks and Ray sees only loopback."""

import os
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from experiments.command import run_experiment
from experiments.faults.rows import INPUTS, ROWS
from experiments.faults.sweep import Sweep
from experiments.workbench import Workbench
from sim.errors import InputError
from trident_jax.progress import say

FAULTS = ("kills", "disk", "twins", "damage", "compiled")
_INSIDE = "TRIDENT_FAULTS_INSIDE"


def main(
    commands: Annotated[list[str] | None, typer.Argument(help=f"Among {', '.join(ROWS)}. [default: all]")] = None,
    fault: Annotated[list[str] | None, typer.Option(help=f"Among {', '.join(FAULTS)}. [default: all]")] = None,
    seed: int = 0,
    rounds: Annotated[int, typer.Option(min=1, help="More of them try more moments and sizes.")] = 2,
) -> None:
    """Put commands through kills, full disks, damaged files and a second writer. Any failure gives a non-zero exit."""
    if unknown := {*(commands or ())} - ROWS.keys() or {*(fault or ())} - {*FAULTS}:
        raise InputError(f"{min(unknown)}: no such command or fault. See --help.")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would its commands
    failures = 0
    with TemporaryDirectory() as scratch:
        bench = Workbench(Path(scratch), INPUTS)
        os.environ.update(bench.environment())
        for name in commands or ROWS:
            sweep = Sweep(bench, name, ROWS[name], seed, rounds)
            failures += sum(not _survives(sweep, name, kind) for kind in fault or FAULTS)
    say(f"{failures} failures.")
    sys.exit(failures > 0)


def _survives(sweep: Sweep, name: str, fault: str) -> bool:
    try:
        for done in getattr(sweep, fault)():
            say(f"{name}, {fault}: {done}")
    except AssertionError as failure:
        say(f"FAILED {name}, {fault}: {failure}")
        return False
    return True


if __name__ == "__main__":
    if _INSIDE not in os.environ:
        isolated = ["unshare", "--map-root-user", "--mount", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
        # One device, here and in every command, so that results agree to the bit.
        os.execvpe("unshare", isolated + sys.orig_argv, os.environ | {_INSIDE: "1", "JAX_NUM_CPU_DEVICES": "1"})
    run_experiment(main)
