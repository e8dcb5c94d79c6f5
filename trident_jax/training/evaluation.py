"""`evaluate`: a run's scores on each split of a data set."""

from collections.abc import Sequence
from pathlib import Path

from sim.errors import InputError
from trident_jax.datasets.dataset import Dataset
from trident_jax.datasets.fleet import SPLITS
from trident_jax.training.metrics import Scores, score
from trident_jax.training.run import Run


def evaluate(run: Run | str | Path, dataset: Dataset | str | Path, splits: Sequence[str] = SPLITS) -> dict[str, Scores]:
    """Table 5 by split, with the members' scores where the network names members."""
    run, dataset = Run.open(run), Dataset.open(dataset)
    sizes = {split: len(dataset.indices(split)) for split in splits}  # an unknown split is refused before any work
    _require_same_bridge(run, dataset)
    return {split: _score(run, dataset, split) if sizes[split] else {"passages": 0, "nagma": None} for split in sizes}


def _score(run: Run, dataset: Dataset, split: str) -> Scores:
    return score(*run.examine(run.design.examples(dataset, split, run.recipe), f"Evaluating {split}"))


def _require_same_bridge(run: Run, dataset: Dataset) -> None:
    """Sections, masses and conditions may differ, to see how a run copes; what its inputs and outputs mean may not."""
    trained, given = (
        {
            "nodes": list(recipe.bridge.nodes.items()),
            "members": [(name, member.nodes) for name, member in recipe.bridge.members.items()],
            "channels": recipe.bridge.accelerometers,
            "sampling rate": recipe.rate,
            "duration": recipe.duration,
        }
        for recipe in (run.recipe, dataset.recipe)
    )
    if differing := [item for item in trained if trained[item] != given[item]]:
        raise InputError(
            f"{dataset.folder}: differs in its {', '.join(differing)} from the data set that {run.folder} was "
            "trained on. Simulate it from the same bridge file and duration, or train a run on it."
        )
