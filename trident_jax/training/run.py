"""A finished run: a trained network with all that inference needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, Self

import jax
import numpy as np
from flax import nnx

from sim.errors import InputError
from sim.schema import Schema
from trident_jax.datasets.recipe import Recipe
from trident_jax.networks.interface import Design, Examples, Findings, Inputs, Labels, Network, Prediction
from trident_jax.networks.registry import design_of
from trident_jax.records.record import Record
from trident_jax.storage import MANIFEST, Format, read_json
from trident_jax.training.checkpoints import require_whole, restore_arrays
from trident_jax.training.hyperparameters import Hyperparameters
from trident_jax.training.steps import Weights, predict_examples, take_apart

RUN = Format("run", 1, "trident train")
REFERENCE = Path(__file__).parents[1] / "data" / "reference"
WEIGHTS, RESULTS = "weights", "results.json"
BEST_TRIAL, TRIALS = "best", "trials"  # in a study's folder

Ending = Literal["epochs", "early stopping", "time cap", "divergence"]


class Epoch(Schema):
    """One epoch of a run. The times count from the start of training, features and earlier epochs included."""

    epoch: int  # from 1
    steps: int
    seconds: float
    cpu_seconds: float
    training_loss: float
    validation_loss: float
    validation_nagma: float | None

    def __str__(self) -> str:
        nagma = "undefined" if self.validation_nagma is None else f"{self.validation_nagma:.2f}"
        return (
            f"Epoch {self.epoch}, {self.seconds:,.0f} s: training loss {self.training_loss:.4g}, "
            f"validation loss {self.validation_loss:.4g}, validation NAGMA {nagma}"
        )


class Results(Schema):
    history: tuple[Epoch, ...]
    best_epoch: int
    stopped_by: Ending
    calibration: dict[str, float]


@dataclass(frozen=True, eq=False)
class Run:
    """`Run.open(folder)` opens one, or a study's best, and `Run.open("reference")` the one in the package."""

    folder: Path
    recipe: Recipe  # of the data set that it was trained on
    design: Design
    hyperparameters: Hyperparameters
    history: tuple[Epoch, ...]
    best_epoch: int  # whose weights were kept, from 1
    stopped_by: Ending
    calibration: dict[str, float]
    structure: nnx.GraphDef
    weights: Weights

    @classmethod
    def open(cls, folder: "str | Path | Run") -> "Run":
        if isinstance(folder, Run):
            return folder
        if Path(folder, BEST_TRIAL, MANIFEST).exists():
            return cls.read(Path(folder, BEST_TRIAL))
        if Path(folder, TRIALS).is_dir() and Path(folder, MANIFEST).exists():
            raise InputError(f"{folder}: this study has no best run yet. Repeat `trident tune` to resume it.")
        shipped = str(folder) == "reference" and not Path(folder, MANIFEST).exists()
        return cls.read(REFERENCE if shipped else Path(folder))

    @classmethod
    def read(cls, folder: Path) -> Self:
        settings, source = RUN.open(folder), folder / MANIFEST
        recipe, design = Recipe.parse(settings["recipe"], source), design_of(settings["design"], source)
        hyperparameters = Hyperparameters.parse(settings["hyperparameters"], source)
        results = _results(folder)
        structure, shapes = take_apart(nnx.eval_shape(lambda: design.build(recipe, nnx.Rngs(0))))
        weights = jax.device_put(restore_arrays(folder / WEIGHTS, shapes))
        return cls(folder, recipe, design, hyperparameters, **dict(results), structure=structure, weights=weights)

    @property
    def network(self) -> Network:
        return nnx.merge(self.structure, *self.weights)

    def predict(self, inputs: Inputs) -> Prediction:
        """The raw prediction for each row of `inputs`."""
        count = len(next(iter(inputs.values())))
        size = min(self.hyperparameters.batch, 1 << (count - 1).bit_length())  # few sizes, so few compilations
        padded = np.resize(np.arange(count), (-(-count // size), size))
        parts = [_predict(self.structure, self.weights, {k: v[rows] for k, v in inputs.items()}) for rows in padded]
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:count], *parts)

    def findings(self, inputs: Inputs) -> Findings:
        """What the run finds in each row of `inputs`, at its calibrated thresholds."""
        return self.decide(self.predict(inputs))

    def assess(self, passages: Sequence[Record], baseline: Sequence[Record] = ()) -> Findings:
        """One pooled row of findings for records at the recipe's rate."""
        prediction = self.predict(self.design.features(self.recipe, passages, baseline))
        return self.decide(jax.tree.map(lambda rows: rows.mean(axis=0, keepdims=True), prediction))

    def examine(self, examples: Examples, label: str = "Evaluating") -> tuple[Findings, Labels]:
        """The findings and the truth of every example, on all devices."""
        prediction, labels = predict_examples(self.structure, self.weights, examples, self.hyperparameters.batch, label)
        return self.decide(prediction), labels

    def decide(self, prediction: Prediction) -> Findings:
        # NaN is below no threshold and above none, so it would read as "sound".
        if not np.isfinite(prediction.node_logits).all():
            raise InputError(f"{self.folder}: the network's output is not finite. Check the records' values and units.")
        return self.design.decide(self.recipe, prediction, self.calibration)


def check_run(folder: Path) -> None:
    """Refuse what `Run.read` would find unfinished, missing or damaged, without touching a device."""
    RUN.open(folder)
    _results(folder)
    require_whole(folder / WEIGHTS)


def _results(folder: Path) -> Results:
    return Results.parse(read_json(folder / RESULTS), folder / RESULTS)


@partial(jax.jit, static_argnums=0)
def _predict(structure: nnx.GraphDef, weights: Weights, inputs: Inputs) -> Prediction:
    return nnx.merge(structure, *weights)(inputs)
