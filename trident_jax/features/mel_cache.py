"""The mel tensors of all a data set's passages, solved and transformed in one function on the device."""

from dataclasses import asdict

import numpy as np

from trident_jax.datasets.dataset import Dataset
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.rows import Arrays
from trident_jax.datasets.solve import solve
from trident_jax.features.cache import FeatureCache
from trident_jax.features.mel import MelSettings, MelTensor


def mel_cache(dataset: Dataset, settings: MelSettings) -> FeatureCache:
    """Filled. Row i of its array `mel` is passage i's tensor, in float16."""
    recipe = dataset.recipe
    tensor = MelTensor.of(recipe, settings)

    def compute(rows: np.ndarray) -> Arrays:
        return {"mel": solve(recipe, draw_passages(recipe, rows), tensor)}

    key = asdict(tensor.bank) | {"recipe": recipe.digest}
    return FeatureCache(dataset.folder, "mel", key, recipe.passages, compute).fill()
