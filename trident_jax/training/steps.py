"""The training step and the prediction step, mapped over the devices of all hosts.

Every device holds the same state and its own share of the batch. Hyperparameters are traced, so that one compilation
serves a whole search.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, Int

from trident_jax.networks.interface import DEVICES, Examples, Labels, Network, Prediction
from trident_jax.progress import progress
from trident_jax.training.batches import Batch, in_order, prefetched, read_batch
from trident_jax.training.hyperparameters import Hyperparameters

_ADAM = optax.scale_by_adam()
_MOST_PREDICTED = 256  # examples at once on a device


class Weights(NamedTuple):
    """A network's variables, apart from its structure."""

    parameters: nnx.State
    others: nnx.State  # running statistics, input scaling and constants


class State(NamedTuple):
    weights: Weights
    optimiser: Any


class Coefficients(NamedTuple):
    """The hyperparameters of one step, or of each of several."""

    alpha: Float[Array, "*step"]
    gamma: Float[Array, "*step"]
    rate: Float[Array, "*step"]
    l2: Float[Array, "*step"]

    @classmethod
    def at(cls, settings: Hyperparameters, step: Int[ArrayLike, "*step"]) -> "Coefficients":
        values = settings.alpha, settings.gamma, settings.rate_at(step), settings.l2
        return cls._make(np.full(np.shape(step), value, np.float32) for value in values)


def take_apart(network: Network) -> tuple[nnx.GraphDef, Weights]:
    structure, parameters, others = nnx.split(network, nnx.Param, ...)  # type: ignore[misc]
    return structure, Weights(parameters, others)


@jax.jit
def initial_state(weights: Weights) -> State:
    return State(weights, _ADAM.init(weights.parameters))


@partial(
    jax.pmap,
    axis_name=DEVICES,
    in_axes=(None, None, 0, None, None),
    out_axes=None,
    static_broadcasted_argnums=0,
    donate_argnums=1,
)
def training_steps(
    structure: nnx.GraphDef, state: State, batches: Batch, coefficients: Coefficients, count: Int[Array, ""]
) -> tuple[State, Float[Array, " step"]]:
    """The first `count` steps of a stack of batches and coefficients, and each one's loss.

    Steps in one call share their scratch memory, which the CPU back end would otherwise map and clear each time.
    """

    def advance(step: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        state, losses = carry
        state, loss = _step(structure, state, *jax.tree.map(lambda stack: stack[step], (batches, coefficients)))
        return state, losses.at[step].set(loss)

    return jax.lax.fori_loop(0, count, advance, (state, jnp.zeros(len(batches.weight))))


def _step(structure: nnx.GraphDef, state: State, batch: Batch, coefficients: Coefficients) -> tuple[State, Array]:
    """One step of Adam on the batch's mean loss, which is returned without its L2 term."""
    count = jax.lax.psum(batch.weight.sum(), DEVICES)

    def share_of_loss(parameters: nnx.State) -> tuple[Array, nnx.State]:
        network = nnx.merge(structure, parameters, state.weights.others, copy=True)
        prediction = network(batch.inputs, batch.weight)
        losses = network.penalty(prediction, batch.labels, coefficients.alpha, coefficients.gamma)
        return jnp.sum(losses * batch.weight) / count, take_apart(network)[1].others

    parameters = state.weights.parameters
    (loss, others), gradients = jax.value_and_grad(share_of_loss, has_aux=True)(parameters)
    # Biases and the scales of normalisation, which have one axis, are not regularised.
    pull = 2 * coefficients.l2 / jax.lax.axis_size(DEVICES)
    gradients = jax.tree.map(lambda g, p: g + pull * p if p.ndim > 1 else g, gradients, parameters)
    loss, gradients = jax.lax.psum((loss, gradients), DEVICES)
    directions, optimiser = _ADAM.update(gradients, state.optimiser)
    parameters = jax.tree.map(lambda p, d: p - coefficients.rate * d, parameters, directions)
    return State(Weights(parameters, others), optimiser), loss


@partial(jax.pmap, axis_name=DEVICES, in_axes=(None, None, 0), out_axes=None, static_broadcasted_argnums=0)
def _prediction_step(structure: nnx.GraphDef, weights: Weights, batch: Batch) -> tuple[Array, Array, Any]:
    prediction = nnx.merge(structure, *weights)(batch.inputs)
    return jax.lax.all_gather((batch.rows, batch.weight, (prediction, batch.labels)), DEVICES, tiled=True)


def predict_examples(
    structure: nnx.GraphDef, weights: Weights, examples: Examples, size: int, label: str
) -> tuple[Prediction, Labels]:
    """Every example's prediction and labels, in order and on every host."""
    parts, size = [], min(size, _MOST_PREDICTED * jax.device_count())
    plan = in_order(len(examples), size)
    weights = on_devices(weights)
    with progress(label, len(examples)) as advance:
        for rows, batch in zip(plan, prefetched(partial(read_batch, examples, size), plan), strict=True):
            parts.append(jax.device_get(_prediction_step(structure, weights, batch)))
            advance(len(rows))
    rows, weight, results = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
    real = np.flatnonzero(weight)
    order = real[np.argsort(rows[real])]
    return jax.tree.map(lambda array: array[order], results)


@partial(jax.jit, static_argnums=0)
def mean_loss(
    structure: nnx.GraphDef, weights: Weights, prediction: Prediction, labels: Labels, coefficients: Coefficients
) -> Float[Array, ""]:
    return nnx.merge(structure, *weights).penalty(prediction, labels, coefficients.alpha, coefficients.gamma).mean()


def on_devices(tree: Any) -> Any:
    """`tree`, whole on each of this host's devices."""
    mesh = jax.sharding.Mesh(np.array(jax.local_devices()), DEVICES)
    return jax.device_put(tree, jax.NamedSharding(mesh, jax.P()))
