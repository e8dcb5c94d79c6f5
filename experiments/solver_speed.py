"""Passages a second against OpenSeesPy, in one run on the same cores.

    python -m experiments.solver_speed [reference|large] [--passages N]

Both solve the same damaged passages under `paper` conditions. OpenSeesPy runs one process a core, with the fastest of
its linear solvers, and is not charged for starting or for making the loads. `simulate` is timed as a new process with
no cached compilation, from its start to its exit.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from enum import StrEnum
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
import typer
from threadpoolctl import threadpool_info

from experiments.command import run_experiment
from experiments.large_bridge import continuous_truss
from experiments.opensees import History, OpenSeesBridge
from experiments.results import save_figures
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.recipe import Recipe, make_recipe
from trident_jax.datasets.solve import accelerations, deck_loads
from trident_jax.hardware import cores, on_every_core
from trident_jax.mechanics.files import REFERENCE_TRUSS, write_bridge
from trident_jax.progress import say

SYSTEMS = ("BandSPD", "ProfileSPD", "BandGeneral", "SparseSYM")


class Size(StrEnum):
    reference = "reference"
    large = "large"


# Passages for OpenSeesPy (a core), for the solver and for `simulate`.
COUNTS = {Size.reference: (8, 2048, 10_560), Size.large: (1, 32, 400)}


def time_opensees(recipe: Recipe, count: int) -> dict[str, Any]:
    draws, model, dt = draw_passages(recipe, np.arange(count)), recipe.model, 1 / recipe.rate
    deck = [model.nodes[node] for node in model.lanes.nodes]
    loads = [dict(zip(deck, history.T, strict=True)) for history in deck_loads(recipe, draws)]
    bridges = [OpenSeesBridge(model.bridge, dict(zip(model.members, left, strict=True))) for left in draws.left]
    trial = {node: history[: 250_000 // len(model.members)] for node, history in loads[0].items()}
    system = min(SYSTEMS, key=lambda name: _seconds(replace(bridges[0], system=name), trial, dt))
    bridges = [replace(bridge, system=system) for bridge in bridges]
    with ProcessPoolExecutor(cores(), get_context("spawn")) as pool:
        list(pool.map(_seconds, *zip(*[(bridges[0], trial, dt)] * 2 * cores(), strict=True)))  # start the workers
        start = time.perf_counter()
        theirs = list(pool.map(OpenSeesBridge.accelerations, bridges, loads, [dt] * count))
        seconds = time.perf_counter() - start
    ours = accelerations(recipe, draws)
    errors = np.linalg.norm(ours - theirs, axis=(1, 2)) / np.linalg.norm(theirs, axis=(1, 2))
    return {"system": system, **_rate(count, seconds), "worst_error": float(errors.max())}


def time_solver(recipe: Recipe, count: int) -> dict[str, Any]:
    """Draws, modes, loads and every channel's accelerations, after compilation."""
    start = time.perf_counter()
    chunks = np.array_split(np.arange(count), max(2 * cores(), count // 16))
    for _ in on_every_core(lambda rows: len(accelerations(recipe, draw_passages(recipe, rows))), chunks):
        pass
    return _rate(count, time.perf_counter() - start)


def time_simulate(bridge: Path, count: int, scratch: Path) -> dict[str, Any]:
    command = ["simulate", bridge, "--conditions", "paper", "--passages", count, "--out", scratch / "data"]
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "trident_jax", *map(str, command)],
        env=os.environ | {"XDG_CACHE_HOME": str(scratch)},
        check=True,
    )
    return _rate(count, time.perf_counter() - start)


def _seconds(bridge: OpenSeesBridge, loads: dict[str, History], dt: float) -> float:
    start = time.perf_counter()
    bridge.accelerations(loads, dt)
    return time.perf_counter() - start


def _rate(passages: int, seconds: float) -> dict[str, Any]:
    return {"passages": passages, "seconds": seconds, "passages_per_second": passages / seconds}


def main(size: Annotated[Size, typer.Argument()] = Size.reference, passages: int | None = None) -> None:
    each_core, solved, simulated = COUNTS[size]
    with TemporaryDirectory() as scratch:
        bridge = REFERENCE_TRUSS
        if size == Size.large:
            write_bridge(continuous_truss(), bridge := Path(scratch) / "large.toml")
        recipe = make_recipe(bridge, conditions="paper")
        opensees = time_opensees(recipe, each_core * cores())
        ours = {
            "solver": time_solver(recipe, solved),
            "simulate": time_simulate(bridge, passages or simulated, Path(scratch)),
        }
    for name, figures in ours.items():
        figures["times_opensees"] = figures["passages_per_second"] / opensees["passages_per_second"]
        say(f"{name}: {figures['passages_per_second']:.1f} passages/s, {figures['times_opensees']:.0f} x OpenSeesPy")
    setting = {
        "nodes": len(recipe.model.nodes),
        "members": len(recipe.model.members),
        "steps": recipe.samples,
        "blas": sorted({pool["architecture"] for pool in threadpool_info() if "architecture" in pool}),
    }
    save_figures(f"solver_speed_{size}", {**setting, "opensees": opensees, **ours})


if __name__ == "__main__":
    run_experiment(main)
