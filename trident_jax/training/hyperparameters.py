"""The settings of a training run that are not the network's."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from jaxtyping import ArrayLike, Float, Int
from pydantic import Field

from sim.schema import Schema
from trident_jax.networks.interface import Design


class Hyperparameters(Schema):
    """The first six are the paper's Table 4. A design's `training_defaults` replace these defaults."""

    alpha: Annotated[float, Field(gt=0, le=1)] = 0.5  # the focal loss's weight on damage
    gamma: Annotated[float, Field(ge=0)] = 2.0  # the focal loss's exponent
    learning_rate: Annotated[float, Field(gt=0)] = 1e-3  # Adam's, before any decay
    l2: Annotated[float, Field(ge=0)] = 1e-8  # on the sum of the squared weights
    decay: Annotated[float, Field(gt=0, le=1)] = 0.7  # the learning rate's factor ...
    decay_steps: Annotated[int, Field(ge=1)] = 1000  # ... after every so many steps
    warmup_steps: Annotated[int, Field(ge=0)] = 0  # over which the learning rate rises from zero
    batch: Annotated[int, Field(ge=1, le=65536)] = 64  # over all devices together
    epochs: Annotated[int, Field(ge=1)] = 50  # at most
    patience: Annotated[int, Field(ge=1)] = 3  # epochs without a lower validation loss
    minutes: Annotated[float, Field(gt=0)] | None = None  # a cap on wall time, features included
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0

    @classmethod
    def of(cls, design: Design, given: Mapping[str, Any]) -> Self:
        """One that is left out or None takes the network's default."""
        chosen = {name: value for name, value in given.items() if value is not None}
        return cls.parse(design.training_defaults() | chosen, "training")

    def rate_at(self, step: Int[ArrayLike, "*step"]) -> Float[np.ndarray, "*step"]:
        """The learning rate of a step, counted from 0."""
        step = np.asarray(step)
        warmth = np.minimum(1.0, (step + 1) / (self.warmup_steps + 1))
        return self.learning_rate * warmth * self.decay ** (step // self.decay_steps)
