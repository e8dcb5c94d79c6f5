"""The Trident paper's network (Table 3): a ConvLSTM3D for each axis of acceleration, then a convolutional head."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float
from pydantic import Field
from scipy.special import expit

from sim.errors import InputError
from trident_jax.datasets.dataset import Dataset
from trident_jax.datasets.recipe import Recipe
from trident_jax.features.examples import mel_examples
from trident_jax.features.grid import Grid, grid_of
from trident_jax.features.mel import MelSettings, mel_features
from trident_jax.networks.convlstm import Gates, last_hidden_state
from trident_jax.networks.convolution import convolve
from trident_jax.networks.focal import focal_loss
from trident_jax.networks.interface import Design, Examples, Findings, Inputs, Labels, Network, Prediction
from trident_jax.networks.normalisation import BatchNorm
from trident_jax.records.record import Record

_AXES = 3
_CONSTANT = 1e-3  # a log energy that varies less than this belongs to a cell or axis without a signal

Width = Annotated[int, Field(ge=1, le=4096)]


class PaperDesign(Design):
    """The defaults are Table 3's. `products` is the type of the factors in training; sums and inference are float32."""

    name: Literal["paper"] = "paper"
    hidden: Width = 125
    widths: tuple[Width, ...] = Field(default=(512, 512, 256, 256), min_length=1, max_length=32)
    mel: MelSettings = MelSettings()
    products: Literal["bfloat16", "float32"] = "bfloat16"

    def training_defaults(self) -> dict[str, float]:
        return {
            "alpha": 0.75,
            "gamma": 2.0,
            "learning_rate": 1e-3,
            "decay": 0.5,
            "decay_steps": 460,
            "warmup_steps": 20,
        }

    def build(self, recipe: Recipe, rngs: nnx.Rngs) -> "Trident":
        return Trident(grid_of(recipe.model), self.mel.filters, self.hidden, self.widths, self.products, rngs)

    def examples(self, dataset: Dataset, split: str, believed: Recipe | None = None) -> Examples:
        return mel_examples(dataset, split, self.mel)

    def features(self, recipe: Recipe, passages: Sequence[Record], baseline: Sequence[Record]) -> Inputs:
        if baseline:
            raise InputError("--baseline: the paper's network takes none. Leave it out, or use a run of --model plus.")
        return {"mel": mel_features(recipe, passages, self.mel)}

    def calibrate(self, recipe: Recipe, prediction: Prediction, labels: Labels) -> dict[str, float]:
        """The threshold is fixed, as in the paper: the focal loss's α sets the balance of the two errors."""
        return {"node_threshold": 0.5}

    def decide(self, recipe: Recipe, prediction: Prediction, calibration: dict[str, float]) -> Findings:
        probability = expit(np.asarray(prediction.node_logits))
        return Findings(probability, probability > calibration["node_threshold"])


class Branch(nnx.Module):
    """One ConvLSTM3D. Each cell of the grid has its own peepholes."""

    def __init__(self, cells: int, filters: int, hidden: int, rngs: nnx.Rngs) -> None:
        self.kernel = _uniform((4 * hidden, 3, filters + hidden), 3 * (filters + hidden), rngs)
        self.bias = nnx.Param(jnp.zeros(4 * hidden, jnp.float32).at[hidden : 2 * hidden].set(1))  # remember at first
        self.peepholes = nnx.Param(jnp.zeros((3, hidden, cells), jnp.float32))

    def __call__(
        self, frames: Float[Array, "frame filter x y z batch"], dtype: DTypeLike
    ) -> Float[Array, "y z x batch hidden"]:
        count, filters, nx, ny, nz, batch = frames.shape
        gates = Gates(self.kernel[...], self.bias[...], self.peepholes[...])
        hidden = last_hidden_state(gates, frames.reshape(count, filters, -1, batch), ny * nz, dtype)
        return hidden.reshape(-1, nx, ny, nz, batch).transpose(2, 3, 1, 4, 0)


class Block(nnx.Module):
    """Convolution, batch normalisation and ReLU. The normalisation would cancel a bias."""

    def __init__(self, before: int, after: int, taps: int, rngs: nnx.Rngs) -> None:
        self.kernel = _uniform((3, 3, after, 3 * before), taps * before, rngs)
        self.norm = BatchNorm(after)

    def __call__(
        self, values: Float[Array, "y z x batch before"], weight: Float[Array, " batch"] | None, dtype: DTypeLike
    ) -> Float[Array, "y z x batch after"]:
        return jax.nn.relu(self.norm(convolve(values, self.kernel[...], dtype), weight))


class Trident(Network):
    """An empty cell, a node without a sensor and a restrained direction all read zero. Only nodes have outputs."""

    def __init__(
        self, grid: Grid, filters: int, hidden: int, widths: Sequence[int], products: str, rngs: nnx.Rngs
    ) -> None:
        self.node_cells, self.products = tuple(grid.flat.tolist()), products
        self.offset = nnx.Variable(jnp.zeros((*grid.shape, _AXES, 1, filters), jnp.float32))
        self.gain = nnx.Variable(jnp.ones((*grid.shape, _AXES, 1, filters), jnp.float32))
        self.branches = nnx.List(Branch(math.prod(grid.shape), filters, hidden, rngs) for _ in range(_AXES))
        taps = math.prod(min(size, 3) for size in grid.shape)  # that meet data
        sizes = zip((_AXES * hidden, *widths), widths, strict=False)
        self.blocks = nnx.List(Block(before, after, taps, rngs) for before, after in sizes)
        self.kernel = _uniform((3, 3, 1, 3 * widths[-1]), taps * widths[-1], rngs)
        self.bias = nnx.Param(jnp.zeros(1, jnp.float32))

    def adapt(self, sample: Inputs) -> None:
        """Standardise each cell's, axis's and filter's log energy over passages and frames."""
        mel = sample["mel"].astype(np.float64)
        mean, spread = mel.mean(axis=(0, 5), keepdims=True)[0], mel.std(axis=(0, 5), keepdims=True)[0]
        self.offset[...] = jnp.asarray(mean, jnp.float32)
        self.gain[...] = jnp.asarray((spread > _CONSTANT) / np.maximum(spread, _CONSTANT), jnp.float32)

    def __call__(self, inputs: Inputs, weight: Float[Array, " batch"] | None = None) -> Prediction:
        mel = (inputs["mel"] - self.offset[...]) * self.gain[...]
        dtype = jnp.dtype(self.products) if weight is not None and self.products != "float32" else mel.dtype
        axes = mel.transpose(4, 5, 6, 1, 2, 3, 0)
        values = jnp.concatenate(
            [branch(frames, dtype) for branch, frames in zip(self.branches, axes, strict=True)], -1
        )
        for block in self.blocks:
            values = block(values, weight, dtype)
        logits = convolve(values, self.kernel[...], dtype) + self.bias[...]
        return Prediction(logits[..., 0].transpose(3, 2, 0, 1).reshape(len(mel), -1)[:, np.array(self.node_cells)])

    def penalty(self, prediction: Prediction, labels: Labels, alpha: Array, gamma: Array) -> Float[Array, " batch"]:
        return focal_loss(prediction.node_logits, labels.nodes, alpha, gamma).mean(axis=1)


def _uniform(shape: tuple[int, ...], fan_in: int, rngs: nnx.Rngs) -> nnx.Param:
    bound = math.sqrt(3 / fan_in)
    return nnx.Param(jax.random.uniform(rngs.params(), shape, jnp.float32, -bound, bound))
