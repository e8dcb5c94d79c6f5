"""The trials that a study still lacks, run by Ray Tune."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from typing import Any

import ray.tune

from sim.errors import InputError, SolverError
from trident_jax.progress import progress, say
from trident_jax.tuning.cluster import share_out
from trident_jax.tuning.searcher import StudySearcher
from trident_jax.tuning.trial import Task, run_trial


class _Reporter(ray.tune.Callback):
    def __init__(self, advance: Callable[[int], None]) -> None:
        self._advance = advance

    def on_trial_result(self, iteration: int, trials: list, trial: Any, result: dict, **info: Any) -> None:
        say(result["message"])
        self._advance(int("ended" in result))

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks, and a progress bar cannot be


@contextmanager
def _quiet() -> Iterator[None]:
    """Tune prints a banner, and logs the traceback of each trial's error, which it also returns."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with redirect_stdout(StringIO()):
            yield
    finally:
        logging.disable(before)


def search(task: Task, trials: int, parallel: int | None, seed: int) -> None:
    study, share = task.study, share_out(task.platform, parallel)
    searcher = StudySearcher(study, trials, share.parallel, seed, task.design.training_defaults())
    each = " and ".join(f"{count:g} {kind}" for kind, count in share.resources.items())
    say(f"{len(searcher.waiting)} trials to run, {share.parallel} at a time, each on {each}.")
    say(f"TensorBoard logs: {study.folder / 'tensorboard'}")

    def trident_trial(config: dict[str, Any]) -> None:
        run_trial(config, task)

    scratch = study.folder / "ray"
    shutil.rmtree(scratch, ignore_errors=True)
    with progress("Trials", trials, len(study.ended)) as advance, _quiet():
        results = ray.tune.Tuner(
            ray.tune.with_resources(trident_trial, share.resources),
            tune_config=ray.tune.TuneConfig(
                search_alg=searcher,
                num_samples=len(searcher.waiting),
                reuse_actors=True,  # and with them the compiled training step
                trial_name_creator=lambda trial: f"trial-{trial.config['number']:03d}",
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=ray.tune.RunConfig(
                name=scratch.name,
                storage_path=str(study.folder),
                failure_config=ray.tune.FailureConfig(fail_fast=True),
                callbacks=[_Reporter(advance)],
                verbose=0,
            ),
        ).fit()
    shutil.rmtree(scratch, ignore_errors=True)
    if len(study.ended) < trials:
        cause = getattr(results.errors[0], "cause", results.errors[0]) if results.errors else "it was interrupted"
        if isinstance(cause, InputError | SolverError | OSError):
            raise cause
        raise InputError(f"{study.folder}: the search stopped: {cause}\nRepeat the command to resume it.")
