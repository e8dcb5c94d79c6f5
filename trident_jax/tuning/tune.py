"""`tune`: from a data set to a study, and its best run."""

import logging
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import ray.tune

from sim.errors import InputError, SolverError
from trident_jax.datasets.dataset import Dataset
from trident_jax.devices import choose_platform
from trident_jax.networks.interface import Design
from trident_jax.networks.registry import DEFAULT_MODEL, design_of
from trident_jax.progress import progress, say
from trident_jax.storage import MANIFEST
from trident_jax.training.hyperparameters import Hyperparameters
from trident_jax.tuning.cluster import connected, require_shared, share_out
from trident_jax.tuning.plot import plot_search
from trident_jax.tuning.searcher import StudySearcher
from trident_jax.tuning.space import SPACE
from trident_jax.tuning.study import STUDY, Study
from trident_jax.tuning.trial import Task, run_trial

MAX_TRIALS = 1000


def tune(
    dataset: Dataset | str | Path,
    out: str | Path,
    model: str | Mapping[str, Any] | Design = DEFAULT_MODEL,
    *,
    trials: int = 25,
    address: str | None = None,
    parallel: int | None = None,
    gpu: bool = False,
    tpu: bool = False,
    dashboard: bool = True,
    overwrite: bool = False,
    **hyperparameters: Any,
) -> Study:
    """Search the six ranges of the paper's Table 4 for the highest validation NAGMA. Repeat the call to resume it.

    Trials run on the Ray cluster at `address`, or on a private Ray on this machine. `hyperparameters` fix the other
    settings of training, such as `epochs`. This process never computes, so it takes no accelerator.
    """
    dataset = Dataset.open(dataset)
    dataset = Dataset(dataset.folder.resolve(), dataset.recipe)
    design, study = design_of(model), Study(Path(out).resolve())
    fixed = {name: value for name, value in hyperparameters.items() if value is not None}
    seed = Hyperparameters.of(design, fixed).seed
    if searched := sorted(fixed.keys() & SPACE.keys()):
        raise InputError(f"{searched[0]}: the search chooses this. Leave it out, or use `trident train`.")
    if not 1 <= trials <= MAX_TRIALS:
        raise InputError(f"--trials: {trials} is not between 1 and {MAX_TRIALS}.")
    if parallel is not None and parallel < 1:
        raise InputError(f"--parallel: {parallel} trials cannot run at once. Give 1 or more.")
    task = Task(study, dataset, design, fixed, choose_platform(gpu, tpu))
    parts = {"recipe": dataset.recipe.model_dump(mode="json"), "design": design.model_dump(mode="json")}
    with STUDY.create(study.folder, {**parts, "trials": trials, **fixed}, overwrite):
        study.discard_damage()
        if len(study.ended) < trials:
            with connected(address, dashboard):
                if address is not None:
                    require_shared(dataset.folder / MANIFEST, study.folder / MANIFEST)
                _search(task, trials, parallel, seed)
        _conclude(study)
    return study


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


def _search(task: Task, trials: int, parallel: int | None, seed: int) -> None:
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


def _conclude(study: Study) -> None:
    plot_search(study.trials, study.folder / "search.png")
    if (best := study.best) is None:
        raise InputError(
            f"{study.folder}: no trial has a validation NAGMA. Either all diverged, or the validation split holds "
            "too little damage; simulate more --passages."
        )
    study.keep_best(best)
