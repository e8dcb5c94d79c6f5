"""The focal loss of Lin et al. (2017): L = −αₜ (1 − pₜ)^γ log pₜ, the Trident paper's Eq. 7-9."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float


def focal_loss(
    logits: Float[Array, "*shape"], targets: Bool[Array, "*shape"], alpha: ArrayLike, gamma: ArrayLike
) -> Float[Array, "*shape"]:
    """Each element's loss. A damaged target weighs α and a sound one 1 − α."""
    margin = jnp.where(targets, logits, -logits)
    # As a power, (1 − pₜ)^γ has an infinite slope at pₜ = 1 for γ < 1; through its logarithm it has none.
    focus = jnp.exp(gamma * jax.nn.log_sigmoid(-margin))
    return -jnp.where(targets, alpha, 1 - alpha) * focus * jax.nn.log_sigmoid(margin)
