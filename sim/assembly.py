"""Stiffness, mass and damping of one state of a bridge, as traced JAX values."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from sim.model import Model


class Properties(NamedTuple):
    """How one structure differs from its bridge file. A new value needs no new compilation."""

    stiffness: Float[ArrayLike, "*batch member"]  # factor on each member's E and G
    mass: Float[ArrayLike, "*batch node"]  # factor on each node's mass
    damping: Float[ArrayLike, "*batch"]  # ratio of critical at the file's two frequencies


def as_designed(model: Model, damage: Mapping[str, float] | None = None) -> Properties:
    """The bridge file's own properties, with `damage` as the share of stiffness left in each named member."""
    stiffness = np.ones(len(model.members))
    for member, left in (damage or {}).items():
        stiffness[model.members.index(member)] = left
    return Properties(stiffness, np.ones(len(model.nodes)), np.float64(model.bridge.damping.ratio))


def stiffness_matrix(model: Model, factors: Float[ArrayLike, " member"]) -> Float[Array, "free free"]:
    return _assemble(model, jnp.asarray(factors)[:, None, None] * model.member_stiffness, model.node_stiffness)


def mass_matrix(model: Model, factors: Float[ArrayLike, " node"]) -> Float[Array, "dynamic dynamic"]:
    size = len(model.dynamic)
    root = jnp.sqrt(jnp.asarray(factors))[model.dynamic // 6]
    return _assemble(model, model.member_mass, model.node_mass)[:size, :size] * jnp.outer(root, root)


def rayleigh(model: Model, ratio: Any) -> tuple[Any, Any]:
    """α (1/s) and β (s) of C = αM + βK, as the same kind of array as `ratio`."""
    low, high = (2 * np.pi * hz for hz in model.bridge.damping.frequencies)
    beta = 2 * ratio / (low + high)
    return beta * low * high, beta


def _assemble(
    model: Model, members: Float[ArrayLike, "member 12 12"], nodes: Float[np.ndarray, "node 6 6"]
) -> Float[Array, "free free"]:
    matrix = jnp.zeros((len(model.free), len(model.free)))
    for dofs, blocks in ((model.member_dofs, members), (model.node_dofs, nodes)):
        slots = model.slots(dofs)
        matrix = matrix.at[slots[:, :, None], slots[:, None, :]].add(blocks, mode="drop")
    return matrix
