"""One split of a data set as the paper's network reads it."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from trident_jax.datasets.dataset import Dataset
from trident_jax.features.cache import FeatureCache
from trident_jax.features.mel import MelSettings
from trident_jax.features.mel_cache import mel_cache
from trident_jax.networks.interface import Inputs, Labels


@dataclass(frozen=True)
class MelExamples:
    dataset: Dataset
    cache: FeatureCache
    indices: Int[np.ndarray, " passage"]

    def __len__(self) -> int:
        return len(self.indices)

    def read(self, rows: Int[np.ndarray, " batch"]) -> tuple[Inputs, Labels]:
        passages = self.indices[rows]
        inputs = {"mel": self.cache.read(passages)["mel"].astype(np.float32)}
        return inputs, Labels(*self.dataset.labels(passages))  # type: ignore[arg-type]


def mel_examples(dataset: Dataset, split: str, settings: MelSettings) -> MelExamples:
    """The features are computed and cached on first use."""
    indices = dataset.indices(split)
    return MelExamples(dataset, mel_cache(dataset, settings), indices)
