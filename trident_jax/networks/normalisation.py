"""Batch normalisation whose statistics span all devices and leave padding out."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from trident_jax.networks.interface import DEVICES

EPSILON = 1e-5
MOMENTUM = 0.9


class BatchNorm(nnx.Module):
    """Flax's own layer averages the devices' means, which is wrong when they hold unequal shares of padding."""

    def __init__(self, width: int) -> None:
        self.scale = nnx.Param(jnp.ones(width, jnp.float32))
        self.bias = nnx.Param(jnp.zeros(width, jnp.float32))
        self.mean = nnx.BatchStat(jnp.zeros(width, jnp.float32))
        self.variance = nnx.BatchStat(jnp.ones(width, jnp.float32))

    def __call__(
        self, values: Float[Array, "*cell batch width"], weight: Float[Array, " batch"] | None
    ) -> Float[Array, "*cell batch width"]:
        """With `weight`, normalise by this batch and update the running statistics; without, by those."""
        mean, variance = self.mean[...], self.variance[...]
        if weight is not None:
            batch_mean, batch_variance = _moments(values, weight)
            self.mean[...] = MOMENTUM * mean + (1 - MOMENTUM) * batch_mean
            self.variance[...] = MOMENTUM * variance + (1 - MOMENTUM) * batch_variance
            mean, variance = batch_mean, batch_variance
        gain = self.scale[...] * jax.lax.rsqrt(variance + EPSILON)
        return (values.reshape(-1, len(gain)) * gain + (self.bias[...] - mean * gain)).reshape(values.shape)


def _moments(
    values: Float[Array, "*cell batch width"], weight: Float[Array, " batch"]
) -> tuple[Float[Array, " width"], Float[Array, " width"]]:
    weights = jnp.broadcast_to(weight, values.shape[:-1]).ravel().astype(values.dtype)
    rows = values.reshape(-1, values.shape[-1])
    with jax.default_matmul_precision("highest"):
        count, total, squares = jax.lax.psum((weights.sum(), weights @ rows, weights @ rows**2), DEVICES)
    mean = total / count
    return mean, jnp.maximum(squares / count - mean**2, 0)
