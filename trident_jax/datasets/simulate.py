"""Make a data set."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from sim.errors import InputError
from trident_jax.datasets.check import check_solver
from trident_jax.datasets.dataset import DATASET, Dataset
from trident_jax.datasets.recipe import PAPER_PASSAGES, Recipe, make_recipe
from trident_jax.devices import on_first_host
from trident_jax.features.mel import MelSettings
from trident_jax.features.mel_cache import mel_cache
from trident_jax.progress import say
from trident_jax.storage import MANIFEST, read_json


def simulate(
    bridge: str | Path | None = None,
    *,
    out: str | Path,
    conditions: str = "field",
    passages: int = PAPER_PASSAGES,
    duration: float | None = None,
    seed: int = 0,
    vehicles: str | Path | None = None,
    rate: float = 1000,
    mel: bool | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Make or resume a data set of `bridge`, by default the reference truss, in the folder `out`.

    `mel` makes the paper's features now rather than on first use, and is the default under `paper` conditions.
    """
    recipe = make_recipe(bridge, conditions, passages, duration, seed, vehicles, rate)
    dataset = Dataset(Path(out), recipe)
    settings = recipe.model_dump(mode="json")
    with ExitStack() as held:
        on_first_host(lambda: held.enter_context(DATASET.create(out, settings, overwrite)))
        _require_shared(dataset.folder / MANIFEST, settings)
        say(_describe(recipe))
        say(f"Checked against float64 on the host: within {check_solver(recipe):.1e}.")
        if jax.process_index() == 0:
            dataset.fill_table()
        if conditions == "paper" if mel is None else mel:
            mel_cache(dataset, MelSettings())
        on_first_host(held.close)  # no host returns before the folder is marked finished
    return dataset


def _require_shared(manifest: Path, settings: dict[str, Any]) -> None:
    if jax.process_count() > 1:
        agrees = manifest.exists() and read_json(manifest)["settings"] == settings
        if not process_allgather(np.array(agrees)).all():
            raise InputError(f"{manifest.parent}: give every host this same shared folder, and the same options.")


def _describe(recipe: Recipe) -> str:
    fleet = "a synthetic fleet" if recipe.synthetic_fleet else "your vehicles"
    return (
        f"{recipe.bridge.name}: {recipe.passages:,} passages of {recipe.duration:g} s at {recipe.rate:g} Hz, "
        f"under {recipe.conditions} conditions, from {fleet}."
    )
