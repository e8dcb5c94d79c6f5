"""The solver's accuracy and the timings, on whatever hardware is chosen.

python -m experiments.accelerator --gpu
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np

from experiments.command import run_experiment
from experiments.results import save_figures
from trident_jax.cli.options import Gpu, Tpu
from trident_jax.datasets.check import check_solver
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.recipe import PAPER_PASSAGES, Recipe, make_recipe
from trident_jax.datasets.simulate import simulate
from trident_jax.datasets.solve import solve
from trident_jax.devices import use_devices
from trident_jax.features.mel import MelSettings, MelTensor
from trident_jax.hardware import cores, on_every_core
from trident_jax.progress import say
from trident_jax.training.train import train

CHECKED = 32  # passages under each set of conditions
BATCH_SIZES = (1, 16, 64, 256)


def passages_per_second(recipe: Recipe, batch_size: int) -> float:
    """Modes, motion and mel tensors, after compilation and without writing."""
    tensor = MelTensor.of(recipe, MelSettings())
    draws = draw_passages(recipe, np.arange(max(64, 2 * batch_size)))
    solve(recipe, draws.take(slice(jax.local_device_count() * batch_size)), tensor, batch_size)
    start = time.perf_counter()
    solved = sum(on_every_core(lambda _: len(solve(recipe, draws, tensor, batch_size)), range(cores())))
    return solved / (time.perf_counter() - start)


def main(gpu: Gpu = False, tpu: Tpu = False, passages: int = PAPER_PASSAGES, batch: int = 64) -> None:
    use_devices(gpu, tpu)
    errors = {
        conditions: check_solver(make_recipe(conditions=conditions), CHECKED) for conditions in ("paper", "field")
    }
    say(f"Worst error against float64: {errors['paper']:.1e} under paper conditions, {errors['field']:.1e} under field")
    sizes = BATCH_SIZES[: 2 if jax.default_backend() == "cpu" else None]
    rates = {size: passages_per_second(make_recipe(conditions="paper"), size) for size in sizes}
    say("Passages a second: " + ", ".join(f"{rate:,.0f} in batches of {size}" for size, rate in rates.items()))
    with TemporaryDirectory() as scratch:
        start = time.perf_counter()
        dataset = simulate(out=Path(scratch) / "data", conditions="paper", passages=passages)
        simulating = time.perf_counter() - start
        first, second = train(dataset, Path(scratch) / "run", "paper", epochs=2, batch=batch).history
    epoch = second.seconds - first.seconds  # the first one compiles
    say(f"{passages:,} passages with features: {simulating:.1f} s. An epoch of Table 3's network: {epoch:.1f} s.")
    figures = {
        "worst_error": errors,
        "passages_per_second_by_batch_size": rates,
        "passages": passages,
        "simulate_seconds": simulating,
        "batch": batch,
        "epoch_seconds": epoch,
    }
    save_figures(f"accelerator_{jax.default_backend()}", figures)


if __name__ == "__main__":
    run_experiment(main)
