"""Histories of downward force (N) on the deck nodes. The solver takes any such array, so vehicles simply add."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from sim.lanes import Lanes


def vehicle_loads(
    lanes: Lanes,
    lane: Int[ArrayLike, ""],
    axles: Float[ArrayLike, " axle"],
    offsets: Float[ArrayLike, " axle"],
    travelled: Float[ArrayLike, " time"],
) -> Float[Array, "time deck"]:
    """Triangular nodal loads of `axles` (N; zero pads) that run `offsets` (m) behind the front one.

    `travelled` (m) is the front axle's distance from the foot of the lane's ramp: speed times time.
    """
    travelled = jnp.asarray(travelled)
    share, peak, rise, fall = (
        jnp.asarray(table, travelled.dtype)[lane] for table in (lanes.share, lanes.peak, lanes.rise, lanes.fall)
    )
    past = travelled[None, :, None] - (jnp.asarray(offsets)[:, None, None] + peak)
    triangles = jnp.maximum(0, 1 + jnp.minimum(past / rise, -past / fall))
    return share * (jnp.asarray(axles)[:, None, None] * triangles).sum(axis=0)


def roughness(
    knots: Float[Array, "knot deck"], interval: Float[ArrayLike, ""], time: Float[Array, " time"]
) -> Float[Array, "time deck"]:
    """The paper's load intensity factor: 1 plus each node's noise, drawn every `interval` s and joined by lines."""
    place = jnp.clip(time / interval, 0, len(knots) - 1)
    before = jnp.minimum(place.astype(jnp.int32), len(knots) - 2)
    along = (place - before)[:, None]
    return 1 + knots[before] * (1 - along) + knots[before + 1] * along
