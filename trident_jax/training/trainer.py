"""The epochs of a run: steps, validation, early stopping, and checkpoints to resume from."""

import math
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jax
import numpy as np
from flax import nnx
from jax.experimental.multihost_utils import broadcast_one_to_all

from sim.errors import InputError
from sim.schema import Schema
from trident_jax.datasets.dataset import Dataset
from trident_jax.devices import on_first_host
from trident_jax.hardware import memory
from trident_jax.networks.interface import Design, Examples, Labels, Network, Prediction
from trident_jax.progress import progress, say
from trident_jax.storage import read_json, write_json
from trident_jax.training.batches import Batch, prefetched, read_stack, shuffled
from trident_jax.training.checkpoints import require_whole, restore_arrays, save_arrays
from trident_jax.training.hyperparameters import Hyperparameters
from trident_jax.training.metrics import score
from trident_jax.training.run import Ending, Epoch, Results
from trident_jax.training.steps import (
    Coefficients,
    Weights,
    initial_state,
    mean_loss,
    on_devices,
    predict_examples,
    take_apart,
    training_steps,
)

_POSITION = "position.json"
_SCALING_SAMPLE = 512  # examples
STEPS_A_CALL = 16


class DivergedError(InputError):
    """The loss stopped being finite before any epoch had ended."""


class Position(Schema):
    """How far a run has come."""

    history: tuple[Epoch, ...] = ()
    step: int = 0
    loss_sum: float = 0.0  # over this epoch's examples so far
    seconds: float = 0.0
    cpu_seconds: float = 0.0


@dataclass
class Trainer:
    """Every host runs one in step. Only the first host touches `folder`, which holds the checkpoints."""

    dataset: Dataset
    design: Design
    settings: Hyperparameters
    folder: Path
    checkpoint_seconds: float
    on_epoch: Callable[[Epoch], None] | None

    def fit(self) -> tuple[Weights, Results]:
        """The weights of the epoch with the lowest validation loss, and how they came about."""
        self._start()
        while not (ending := self._ending()):
            if not self._run_epoch():
                ending = self._diverged()
                break
        prediction, labels = self._predict(self.best, self.design.calibration_examples(self.dataset), "Calibrating")
        calibration = self.design.calibrate(self.dataset.recipe, prediction, labels)
        history, best = tuple(self.history), _lowest(self.history).epoch
        return self.best, Results(history=history, best_epoch=best, stopped_by=ending, calibration=calibration)

    def _start(self) -> None:
        position = on_first_host(self._stored_position)
        self.history, self.step, self.loss_sum = list(position.history), position.step, position.loss_sum
        self.origin = time.monotonic() - position.seconds, time.process_time() - position.cpu_seconds
        self.saved_at = position.seconds
        examples = self.design.training_examples(self.dataset, 0)
        self.batch = min(self.settings.batch, len(examples))  # more would only be padding
        self._require_memory(examples)
        network = self._build()
        network.adapt(examples.read(shuffled(len(examples), _SCALING_SAMPLE, self.settings.seed, 0)[0])[0])
        self.structure, weights = take_apart(network)
        arrays = {"state": initial_state(weights), "best": weights}
        if self.step:
            say(f"Resuming at step {self.step:,}")
            arrays = self._restored(arrays)
        self.state, self.best = on_devices(arrays["state"]), jax.device_get(arrays["best"])

    def _build(self) -> Network:
        return self.design.build(self.dataset.recipe, nnx.Rngs(self.settings.seed))

    def _require_memory(self, examples: Examples) -> None:
        """A lower bound: the stacks of batches being read and used, and the weights with Adam's copies."""
        stack = STEPS_A_CALL * self.batch * _bytes(examples.read(np.arange(1))) // jax.process_count()
        if (needed := 3 * stack + 5 * _bytes(take_apart(nnx.eval_shape(self._build))[1])) > memory():
            raise InputError(
                f"{self.folder.parent}: training needs over {needed / 1e9:,.0f} GB of memory, and this machine has "
                f"{memory() / 1e9:,.0f} GB. Lower --batch, or narrow the network."
            )

    def _ending(self) -> Ending | None:
        if not self.history:
            return None
        if len(self.history) >= self.settings.epochs:
            return "epochs"
        if len(self.history) - _lowest(self.history).epoch >= self.settings.patience:
            return "early stopping"
        return "time cap" if self._is_over_time(self.history[-1].seconds) else None

    def _run_epoch(self) -> bool:
        """Finish the current epoch, or as much of it as the time cap allows. False if it diverges."""
        number, size = len(self.history), self.batch
        first = self.history[-1].steps if self.history else 0
        examples = self.design.training_examples(self.dataset, number)
        plan = shuffled(len(examples), size, self.settings.seed, number)
        stacks = [plan[start : start + STEPS_A_CALL] for start in range(self.step - first, len(plan), STEPS_A_CALL)]
        read = partial(read_stack, examples, size, STEPS_A_CALL)
        with progress(f"Epoch {number + 1}, steps", len(plan), self.step - first) as advance:
            for stack, batches in zip(stacks, prefetched(read, stacks), strict=True):
                self._take_steps(batches, [len(rows) for rows in stack])
                advance(len(stack))
                if not math.isfinite(self.loss_sum):
                    return False
                if self._is_over_time(on_first_host(self._checkpoint_if_due)):
                    break
        return self._validate(self.loss_sum / sum(map(len, plan[: self.step - first])))

    def _take_steps(self, batches: Batch, sizes: list[int]) -> None:
        coefficients = Coefficients.at(self.settings, self.step + np.arange(STEPS_A_CALL))
        self.state, losses = training_steps(self.structure, self.state, batches, coefficients, np.int32(len(sizes)))
        self.loss_sum += float(np.asarray(losses)[: len(sizes)] @ sizes)
        self.step += len(sizes)

    def _validate(self, training_loss: float) -> bool:
        weights, recipe = self.state.weights, self.dataset.recipe
        prediction, labels = self._predict(weights, self.design.examples(self.dataset, "validation"), "Validating")
        loss = float(mean_loss(self.structure, weights, prediction, labels, Coefficients.at(self.settings, self.step)))
        if not math.isfinite(loss):
            return False
        findings = self.design.decide(recipe, prediction, self.design.calibrate(recipe, prediction, labels))
        seconds, cpu_seconds = on_first_host(self._elapsed)
        epoch = Epoch(
            epoch=len(self.history) + 1,
            steps=self.step,
            seconds=seconds,
            cpu_seconds=cpu_seconds,
            training_loss=training_loss,
            validation_loss=loss,
            validation_nagma=score(findings, labels)["nagma"],
        )
        self.history.append(epoch)
        self.loss_sum = 0.0
        if _lowest(self.history) is epoch:
            self.best = jax.tree.map(lambda array: array.copy(), jax.device_get(weights))  # the step reuses its buffers
        say(str(epoch))
        if self.on_epoch:
            self.on_epoch(epoch)
        return True

    def _diverged(self) -> Ending:
        message = f"Training diverged by step {self.step:,}: the loss is no longer finite"
        if not self.history:
            raise DivergedError(
                f"{self.folder.parent}: {message}. "
                f"Train again with --overwrite and a --learning-rate below {self.settings.learning_rate:g}."
            )
        say(f"{message}. The best epoch before that is kept.")
        return "divergence"

    def _predict(self, weights: Weights, examples: Examples, label: str) -> tuple[Prediction, Labels]:
        return predict_examples(self.structure, weights, examples, self.batch, label)

    def _elapsed(self) -> tuple[float, float]:
        return time.monotonic() - self.origin[0], time.process_time() - self.origin[1]

    def _is_over_time(self, seconds: float) -> bool:
        return self.settings.minutes is not None and seconds >= 60 * self.settings.minutes

    def _checkpoint_if_due(self) -> float:
        """The position is written after its arrays, and older arrays go last, so a kill at any moment is safe."""
        seconds, cpu_seconds = self._elapsed()
        if seconds - self.saved_at >= self.checkpoint_seconds:
            arrays = self.folder / str(self.step)
            save_arrays(arrays, {"state": self.state, "best": self.best})
            position = Position(
                history=tuple(self.history),
                step=self.step,
                loss_sum=self.loss_sum,
                seconds=seconds,
                cpu_seconds=cpu_seconds,
            )
            write_json(self.folder / _POSITION, position.model_dump())
            for old in self.folder.iterdir():
                if old.is_dir() and old != arrays:
                    shutil.rmtree(old)
            self.saved_at = self._elapsed()[0]
        return seconds

    def _stored_position(self) -> Position:
        path = self.folder / _POSITION
        if not path.exists():
            return Position()
        try:
            position = Position.parse(read_json(path), path)
            require_whole(self.folder / str(position.step))
        except InputError:
            say(f"{self.folder}: a file of the checkpoint is missing or damaged, so training starts again.")
            path.unlink()
            return Position()
        return position

    def _restored(self, like: dict) -> dict:
        arrays = dict(like)
        on_first_host(lambda: arrays.update(restore_arrays(self.folder / str(self.step), like)))
        return broadcast_one_to_all(arrays) if jax.process_count() > 1 else arrays


def _bytes(tree: object) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _lowest(history: list[Epoch]) -> Epoch:
    return min(history, key=lambda epoch: epoch.validation_loss)
