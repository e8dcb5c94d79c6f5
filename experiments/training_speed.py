"""Passages a second in training Table 3's network: ours, and PyTorch's on the same cores.

Each step takes 64 random tensors of the reference truss's shape through the loss, its gradient and Adam. On an
accelerator only ours is timed.
"""

import time
from collections.abc import Callable
from itertools import product
from typing import Any

import jax
import numpy as np
from flax import nnx

from experiments.command import run_experiment
from experiments.results import save_figures
from trident_jax.cli.options import Gpu, Tpu
from trident_jax.datasets.recipe import make_recipe
from trident_jax.devices import on_first_host, use_devices
from trident_jax.features.mel import MelTensor
from trident_jax.networks.interface import Inputs, Labels
from trident_jax.networks.paper import PaperDesign, Trident
from trident_jax.progress import say
from trident_jax.training.batches import read_stack
from trident_jax.training.hyperparameters import Hyperparameters
from trident_jax.training.steps import Coefficients, initial_state, on_devices, take_apart, training_steps
from trident_jax.training.trainer import STEPS_A_CALL

BATCH = 64
EPOCH = 29_400  # the training split's passages


class RandomExamples:
    def __init__(self, shape: tuple[int, ...]) -> None:
        random = np.random.default_rng(0)
        self.mel = random.standard_normal((BATCH, *shape), np.float32)
        self.damaged = random.random((BATCH, np.prod(shape[:3]))) < 0.2

    def __len__(self) -> int:
        return BATCH

    def read(self, rows: np.ndarray) -> tuple[Inputs, Labels]:
        return {"mel": self.mel[rows]}, Labels(self.damaged[rows], np.zeros((len(rows), 1), np.float32))  # type: ignore[arg-type]


def main(gpu: Gpu = False, tpu: Tpu = False) -> None:
    """Time the training of Table 3's network."""
    use_devices(gpu=gpu, tpu=tpu)
    recipe, design = make_recipe(conditions="paper"), PaperDesign()
    examples = RandomExamples(MelTensor.of(recipe, design.mel).shape)
    ours = {}
    for products in ("bfloat16", "float32"):
        network = PaperDesign(products=products).build(recipe, nnx.Rngs(0))
        ours[products] = time_ours(network, examples)
        say(f"Trident, {products}: {ours[products]:.1f} passages/s")
    figures: dict[str, Any] = {"batch": BATCH, "trident": ours, "epoch_seconds": EPOCH / ours[design.products]}
    if jax.default_backend() == "cpu":
        figures |= time_pytorch(design.build(recipe, nnx.Rngs(0)), examples)
        figures["speed_up"] = ours[design.products] / max(figures["pytorch"].values())
        say(f"{figures['speed_up']:.2f} times PyTorch's best")
    on_first_host(lambda: save_figures(f"training_speed_{jax.default_backend()}", figures))


def time_ours(network: Trident, examples: RandomExamples) -> float:
    structure, weights = take_apart(network)
    state = on_devices(initial_state(weights))
    batches = read_stack(examples, BATCH, STEPS_A_CALL, [np.arange(BATCH)])
    coefficients = Coefficients.at(Hyperparameters(), np.arange(STEPS_A_CALL))

    def steps(count: int) -> None:
        nonlocal state
        state, losses = training_steps(structure, state, batches, coefficients, np.int32(count))
        assert np.isfinite(losses).all()

    return best_rate(steps, STEPS_A_CALL, repeats=2)


def time_pytorch(network: Trident, examples: RandomExamples) -> dict[str, Any]:
    import torch

    from experiments import pytorch_trident

    mel, damaged = torch.from_numpy(examples.mel), torch.from_numpy(examples.damaged)
    with torch.no_grad():
        theirs = pytorch_trident.copy_of(network).eval()(mel[:4]).numpy()
    ours = nnx.jit(Trident.__call__)(network, {"mel": examples.mel[:4]}).node_logits
    difference = float(np.linalg.norm(ours - theirs[:, network.node_cells]) / np.linalg.norm(theirs))
    assert difference < 1e-4, "the two are not the same network"
    rates = {}
    for precision, layout in product(("bfloat16", "float32"), ("contiguous_format", "channels_last_3d")):
        copy = pytorch_trident.copy_of(network).to(memory_format=getattr(torch, layout))  # type: ignore[call-overload]
        step = pytorch_trident.training_step(copy, precision == "bfloat16")
        name = f"{precision}, {layout}"
        rates[name] = best_rate(lambda _, step=step: step(mel, damaged), 1, repeats=5)  # type: ignore[misc]
        say(f"PyTorch, {name}: {rates[name]:.1f} passages/s")
    return {"pytorch": rates, "pytorch_version": torch.__version__, "output_difference": difference}


def best_rate(steps: Callable[[int], object], count: int, repeats: int) -> float:
    """Passages a second in the fastest of `repeats` calls of `count` steps, after one step to compile and warm up."""
    steps(1)
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        steps(count)
        seconds.append(time.perf_counter() - start)
    return BATCH * count / min(seconds)


if __name__ == "__main__":
    run_experiment(main)
