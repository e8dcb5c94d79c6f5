"""`tune`: from a data set to a study, and its best run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sim.errors import InputError
from trident_jax.datasets.dataset import Dataset
from trident_jax.devices import choose_platform
from trident_jax.networks.interface import Design
from trident_jax.networks.registry import DEFAULT_MODEL, design_of
from trident_jax.storage import MANIFEST
from trident_jax.training.hyperparameters import Hyperparameters
from trident_jax.tuning.plot import plot_search
from trident_jax.tuning.space import SPACE
from trident_jax.tuning.study import STUDY, Study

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
    platform = choose_platform(gpu, tpu)
    parts = {"recipe": dataset.recipe.model_dump(mode="json"), "design": design.model_dump(mode="json")}
    with STUDY.create(study.folder, {**parts, "trials": trials, **fixed}, overwrite):
        study.discard_damage()
        if len(study.ended) < trials:
            from trident_jax.tuning.cluster import connected, require_shared  # Ray takes seconds to import
            from trident_jax.tuning.search import search
            from trident_jax.tuning.trial import Task

            with connected(address, dashboard):
                if address is not None:
                    require_shared(dataset.folder / MANIFEST, study.folder / MANIFEST)
                search(Task(study, dataset, design, fixed, platform), trials, parallel, seed)
        _conclude(study)
    return study


def _conclude(study: Study) -> None:
    plot_search(study.trials, study.folder / "search.png")
    if (best := study.best) is None:
        raise InputError(
            f"{study.folder}: no trial has a validation NAGMA. Either all diverged, or the validation split holds "
            "too little damage; simulate more --passages."
        )
    study.keep_best(best)
