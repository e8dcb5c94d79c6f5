"""`train`: from a data set to a finished run."""

import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jax

from sim.errors import InputError
from trident_jax.datasets.dataset import Dataset
from trident_jax.devices import on_first_host
from trident_jax.networks.interface import Design
from trident_jax.networks.registry import DEFAULT_MODEL, design_of
from trident_jax.progress import say
from trident_jax.storage import write_json
from trident_jax.training.checkpoints import save_arrays
from trident_jax.training.hyperparameters import Hyperparameters
from trident_jax.training.run import RESULTS, RUN, WEIGHTS, Epoch, Results, Run
from trident_jax.training.steps import Weights
from trident_jax.training.trainer import Trainer

_CHECKPOINTS = "checkpoints"


def train(
    dataset: Dataset | str | Path,
    out: str | Path,
    model: str | Mapping[str, Any] | Design = DEFAULT_MODEL,
    *,
    overwrite: bool = False,
    on_epoch: Callable[[Epoch], None] | None = None,
    checkpoint_seconds: float = 60.0,
    **hyperparameters: Any,
) -> Run:
    """Train a network on all devices of all hosts, and keep it in the folder `out`.

    `model` is a network's name, or its settings, such as `{"name": "paper", "hidden": 16}`.
    `hyperparameters` are fields of `Hyperparameters`; one that is left out or None takes the network's default.
    Repeating an interrupted call resumes it, on any number of devices. Only the first host writes to `out`.
    """
    dataset, design, out = Dataset.open(dataset), design_of(model), Path(out)
    settings = Hyperparameters.of(design, hyperparameters)
    _require_splits(dataset)
    parts = {"recipe": dataset.recipe, "design": design, "hyperparameters": settings}
    manifest = {name: part.model_dump(mode="json") for name, part in parts.items()}
    with ExitStack() as held:
        if on_first_host(lambda: held.enter_context(RUN.create(out, manifest, overwrite))):
            if not on_first_host((out / RESULTS).exists):
                say(f"Training the {design.name} network on {jax.device_count()} {jax.default_backend()} device(s)")
                fitted = Trainer(dataset, design, settings, out / _CHECKPOINTS, checkpoint_seconds, on_epoch).fit()
                on_first_host(lambda: _store(out, *fitted))
            on_first_host(lambda: shutil.rmtree(out / _CHECKPOINTS, ignore_errors=True))
        else:
            say(f"{out}: already finished")
        on_first_host(held.close)  # marks the run finished before any host opens it
    return Run.read(out)


def _require_splits(dataset: Dataset) -> None:
    for split in ("train", "validation"):
        if not len(dataset.indices(split)):
            raise InputError(f"{dataset.folder}: has no {split} passages. Simulate it with more --passages.")


def _store(out: Path, weights: Weights, results: Results) -> None:
    save_arrays(out / WEIGHTS, weights)
    write_json(out / RESULTS, results.model_dump())
