"""One trial, in a Ray worker: train, log each epoch, and record the outcome."""

import shutil
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from ray import tune

from trident_jax.datasets.dataset import Dataset
from trident_jax.devices import keep_compilations, require_platform
from trident_jax.networks.interface import Design
from trident_jax.progress import say
from trident_jax.training.run import Epoch
from trident_jax.training.train import train
from trident_jax.training.trainer import DivergedError
from trident_jax.tuning.logs import TrialLog
from trident_jax.tuning.study import METRIC, Study, Trial

_LOGGED = {"training_loss", "validation_loss", "validation_nagma"}


@dataclass(frozen=True)
class Task:
    """What all of a study's trials share."""

    study: Study
    dataset: Dataset
    design: Design
    fixed: dict[str, Any]  # the hyperparameters that are not searched
    platform: str


def run_trial(config: dict[str, Any], task: Task) -> None:
    keep_compilations()
    require_platform(task.platform)
    trial = next(trial for trial in task.study.trials if trial.number == config["number"])
    say(f"Trial {trial.number} starts: {trial.options}")
    # The features are made now, so that they count against no trial's time cap.
    task.design.training_examples(task.dataset, 0)
    task.design.examples(task.dataset, "validation")
    with closing(TrialLog(task.study.logs_of(trial))) as log:
        trial = _train(task, trial, log)
        log.conclude(trial.hyperparameters, {METRIC: trial.score})
    task.study.record(trial)
    say(str(trial))
    tune.report({METRIC: trial.score, "message": str(trial), "ended": True})


def _train(task: Task, trial: Trial, log: TrialLog) -> Trial:
    def on_epoch(epoch: Epoch) -> None:
        log.add(epoch.model_dump(include=_LOGGED, exclude_none=True), epoch.epoch)
        tune.report({METRIC: epoch.validation_nagma or 0.0, "message": f"Trial {trial.number}. {epoch}"})

    folder = task.study.run_of(trial)
    settings: dict[str, Any] = task.fixed | trial.hyperparameters
    try:
        run = train(task.dataset, folder, task.design, on_epoch=on_epoch, **settings)
    except DivergedError:
        shutil.rmtree(folder, ignore_errors=True)
        return trial.model_copy(update={"outcome": "diverged"})
    ended = {
        "outcome": "diverged" if run.stopped_by == "divergence" else "finished",
        "nagma": run.history[run.best_epoch - 1].validation_nagma,
        "epochs": len(run.history),
        "seconds": run.history[-1].seconds,
    }
    return trial.model_copy(update=ended)
