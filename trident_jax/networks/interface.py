"""What training, tuning, evaluation and diagnosis know of a network, so that each is written once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from sim.errors import InputError
from sim.schema import Schema
from trident_jax.datasets.dataset import Dataset
from trident_jax.datasets.recipe import Recipe
from trident_jax.records.record import Record

Inputs = dict[str, np.ndarray]  # features by name, each with a leading batch axis


class Labels(NamedTuple):
    nodes: Bool[Array, "batch node"]  # a damaged member touches the node
    loss: Float[Array, "batch member"]  # share of stiffness lost; 0 for a sound member


class Examples(Protocol):
    """One split of a data set, as a network's features. It may be larger than memory."""

    def __len__(self) -> int: ...

    def read(self, rows: Int[np.ndarray, " batch"]) -> tuple[Inputs, Labels]: ...


class Prediction(NamedTuple):
    """A network's raw output. One that sees only nodes leaves the rest None."""

    node_logits: Float[Array, "batch node"]
    member_logits: Float[Array, "batch member"] | None = None
    loss: Float[Array, "batch member 3"] | None = None  # 5%, 50% and 95% quantiles, if the member is damaged
    visible_loss: Float[Array, "batch member"] | None = None  # the smallest loss that these records could show
    least_interval: Float[Array, "batch member 2"] | None = None  # losses that the reported interval must span


class Findings(NamedTuple):
    """A prediction after calibration: what is reported and scored."""

    node_probability: Float[np.ndarray, "batch node"]
    damaged_nodes: Bool[np.ndarray, "batch node"]
    member_probability: Float[np.ndarray, "batch member"] | None = None
    damaged_members: Bool[np.ndarray, "batch member"] | None = None
    loss: Float[np.ndarray, "batch member 3"] | None = None
    visible_loss: Float[np.ndarray, "batch member"] | None = None
    observable: Bool[np.ndarray, "batch member"] | None = None


class WrongGains(InputError):
    """Some channels read higher or lower than the fitted damage explains. The others may be assessed without them."""

    def __init__(self, record: str, gains: dict[str, float]) -> None:
        reason = "wrongly scaled, or beside severe damage: about {:.2g} times what the model predicts"
        self.faults = {name: reason.format(gain) for name, gain in gains.items()}
        name, fault = next(iter(self.faults.items()))
        super().__init__(f"{record}: {name} is {fault}. Check the sensors' sensitivities.")


class Network(nnx.Module):
    """Everything that it learns, the input scaling included, is in its variables."""

    def adapt(self, sample: Inputs) -> None:
        """Set the input scaling from a sample of the training split, before training."""

    def __call__(self, inputs: Inputs, weight: Float[Array, " batch"] | None = None) -> Prediction:
        """With `weight` (0 for padding) this is a training pass, inside a map over the axis `DEVICES`."""
        raise NotImplementedError

    def penalty(self, prediction: Prediction, labels: Labels, alpha: Array, gamma: Array) -> Float[Array, " batch"]:
        """Each example's training loss, given the focal loss's α and γ."""
        raise NotImplementedError


DEVICES = "devices"


class Design(Schema, ABC):
    """A network's settings, its features' among them. A run stores them as JSON; `name` tells the kinds apart."""

    name: str

    @abstractmethod
    def training_defaults(self) -> dict[str, float]:
        """The hyperparameters that suit this network, by name."""

    @abstractmethod
    def build(self, recipe: Recipe, rngs: nnx.Rngs) -> Network: ...

    @abstractmethod
    def examples(self, dataset: Dataset, split: str, believed: Recipe | None = None) -> Examples:
        """The split's features, computed and cached on first use.

        Features that draw on a model of the bridge take it from `believed`, a run's own recipe, where that is given.
        """

    def training_examples(self, dataset: Dataset, epoch: int) -> Examples:
        """One epoch's examples, counted from 0. Any randomness in them must follow from the epoch and the row."""
        return self.examples(dataset, "train")

    def calibration_examples(self, dataset: Dataset) -> Examples:
        """The validation examples for the stored calibration. Each epoch's score calibrates on the plain split."""
        return self.examples(dataset, "validation")

    @abstractmethod
    def features(self, recipe: Recipe, passages: Sequence[Record], baseline: Sequence[Record]) -> Inputs:
        """The inputs of one diagnosis. Where there are several rows, their predictions are averaged."""

    @abstractmethod
    def calibrate(self, recipe: Recipe, prediction: Prediction, labels: Labels) -> dict[str, float]:
        """Thresholds and the like, chosen on validation data and stored with the run."""

    @abstractmethod
    def decide(self, recipe: Recipe, prediction: Prediction, calibration: dict[str, float]) -> Findings: ...
