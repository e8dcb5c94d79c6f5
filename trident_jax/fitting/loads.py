"""What the deck loads are expected to look like, before the records say more."""

import numpy as np
from jaxtyping import Float

from sim.model import Model
from trident_jax.datasets.draws import ROUGHNESS, ROUGHNESS_INTERVAL
from trident_jax.fitting.columns import trace

_SPEEDS = 48
_ANYTHING = 0.005  # share of the loads' power that follows no pattern


def load_shapes(model: Model, frequency: Float[np.ndarray, " band"]) -> Float[np.ndarray, "band deck load"]:
    """A root of the loads' covariance, up to its level: moving triangles at any speed, plus each node's roughness.

    Only the real part is kept, so traffic may run either way.
    """
    lanes, deck = model.lanes, len(model.lanes.nodes)
    speed = np.linspace(*model.bridge.traffic.speed, _SPEEDS)[:, None]
    wave = 2j * np.pi * frequency[:, None, None] / speed
    interval = np.linspace(*ROUGHNESS_INTERVAL, 8)
    density = np.mean(ROUGHNESS) ** 2 * (interval * np.sinc(frequency[:, None] * interval) ** 4).mean(axis=1)
    covariance = np.zeros((len(frequency), deck, deck))
    for share, peak, rise, fall in zip(lanes.share, lanes.peak, lanes.rise, lanes.fall, strict=True):
        triangle = (np.expm1(wave * rise) / rise + np.expm1(-wave * fall) / fall) / wave**2
        moving = share * triangle * np.exp(-wave * peak) / speed
        rough = density[:, None, None] * share**2 * (rise + fall) / 3 / speed
        weight = 1 / (np.abs(moving) ** 2 + rough).sum(axis=2, keepdims=True)
        covariance += ((moving * weight).mT @ moving.conj()).real
        covariance += (rough * weight).sum(axis=1)[..., None] * np.eye(deck)
    return np.linalg.cholesky(covariance / trace(covariance)[:, None, None] + _ANYTHING / deck * np.eye(deck))
