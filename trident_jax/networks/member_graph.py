"""Trident+'s network: messages between members and their nodes, which correct and calibrate the fit's verdict.

Its corrections start at zero, so it needs hundreds of cases rather than tens of thousands.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from trident_jax.features.fitted import MEMBER_FEATURES, OVERALL_FEATURES
from trident_jax.networks.focal import focal_loss
from trident_jax.networks.interface import Inputs, Labels, Network, Prediction

QUANTILES = np.array([0.05, 0.5, 0.95], np.float32)
_Z = 1.645  # standard deviations to the outer quantiles
_LEAST_SCATTER = 0.003  # of a loss
_NODE_WEIGHT, _LOSS_WEIGHT = 0.25, 0.2  # in the training loss, beside the members' 1


class MemberGraph(Network):
    def __init__(self, ends: Int[np.ndarray, "member 2"], nodes: int, width: int, rounds: int, rngs: nnx.Rngs) -> None:
        self.ends, self.nodes = tuple(map(tuple, ends.tolist())), nodes
        self.embed = nnx.Linear(MEMBER_FEATURES + OVERALL_FEATURES, width, rngs=rngs)
        self.gather = nnx.List([nnx.Linear(2 * width, width, rngs=rngs) for _ in range(rounds)])
        self.update = nnx.List([nnx.Linear(3 * width, width, rngs=rngs) for _ in range(rounds)])
        self.member_head = nnx.Linear(width, 5, kernel_init=nnx.initializers.zeros, rngs=rngs)
        self.node_head = nnx.Linear(width, 1, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, inputs: Inputs, weight: Float[Array, " batch"] | None = None) -> Prediction:
        ends = np.array(self.ends)
        overall = jnp.broadcast_to(inputs["overall"][:, None], (*inputs["logit"].shape, OVERALL_FEATURES))
        members = jax.nn.gelu(self.embed(jnp.concatenate([inputs["members"], overall], axis=-1)))
        for gather, update in zip(self.gather, self.update, strict=True):
            nodes = jax.nn.gelu(gather(self._at_nodes(jnp.concatenate([members, members**2 / 4], axis=-1)) / 6))
            first, second = nodes[:, ends[:, 0]], nodes[:, ends[:, 1]]
            members += jax.nn.gelu(update(jnp.concatenate([members, first + second, jnp.abs(first - second)], axis=-1)))

        shift, trust, offset, below, above = jnp.unstack(self.member_head(members), axis=-1)
        member_logits = 4 * jnp.arcsinh(inputs["logit"] / 4) * jnp.exp(jnp.tanh(trust)) + shift
        hazard = self._at_nodes(jax.nn.softplus(member_logits)) + 1e-12  # −log P(all its members are sound)
        node_logits = hazard + jnp.log(-jnp.expm1(-hazard)) + self.node_head(nodes)[..., 0]

        fitted, scatter = inputs["loss"][..., 0], inputs["loss"][..., 1] + _LEAST_SCATTER
        median = fitted + offset * scatter
        low, high = (
            median + sign * _Z * scatter * jnp.exp(3 * jnp.tanh(x / 3)) for sign, x in ((-1, below), (1, above))
        )
        loss = jnp.stack([low, median, high], axis=-1)
        least = jnp.stack([fitted - scatter, fitted + scatter], axis=-1)
        return Prediction(node_logits, member_logits, loss, jnp.asarray(inputs["visible_loss"]), least)

    def penalty(self, prediction: Prediction, labels: Labels, alpha: Array, gamma: Array) -> Float[Array, " batch"]:
        assert prediction.member_logits is not None and prediction.loss is not None
        damaged = labels.loss > 0
        error = labels.loss[..., None] - prediction.loss
        pinball = jnp.maximum(QUANTILES * error, (QUANTILES - 1) * error).sum(axis=-1)
        # In units of the fit's own reach, so that pooled cases, whose errors are small, count as much as the rest.
        reach = 0.02 + 0.2 * prediction.visible_loss**2  # type: ignore[operator]
        members = focal_loss(prediction.member_logits, damaged, alpha, gamma) + _LOSS_WEIGHT * damaged * pinball / reach
        nodes = focal_loss(prediction.node_logits, labels.nodes, alpha, gamma)
        return members.sum(axis=1) + _NODE_WEIGHT * nodes.sum(axis=1)

    def _at_nodes(self, values: Float[Array, "batch member ..."]) -> Float[Array, "batch node ..."]:
        """The sum over each node's members."""
        touches = (np.array(self.ends)[:, :, None] == np.arange(self.nodes)).any(axis=1).astype(np.float32)
        return jnp.einsum("mn,bm...->bn...", touches, values)
