"""Channels whose gain a fit had to move further than a sound sensor's strays.

The fit holds each gain near its prior, so part of a wrong one is taken for damage beside that sensor.
"""

import numpy as np
from jaxtyping import Float
from scipy.linalg import cholesky, solve_triangular

from trident_jax.fitting.fit import Belief

_SURE = 6.0  # standard deviations; damage alone seldom reaches 5
_LEAST_ERROR = np.log(1.2)
_ECHO = 0.5  # of the strongest evidence: a wrong gain pulls on its neighbours' too


def stray_gains(before: Belief, after: Belief, channels: int) -> dict[int, float]:
    """By a channel's place, the factor on its gain that the records alone point to, without the pull of `before`."""
    shift, doubt = (after.mean - before.mean)[-channels:], _variance(before, channels)
    learnt = np.maximum(doubt - _variance(after, channels), 1e-3 * doubt)
    error = shift * doubt / learnt
    evidence = np.abs(shift) / np.sqrt(learnt) * (np.abs(error) > _LEAST_ERROR)
    strays = np.flatnonzero(evidence > max(_SURE, _ECHO * evidence.max()))
    return dict(zip(strays.tolist(), np.exp(error[strays]).tolist(), strict=True))


def _variance(belief: Belief, channels: int) -> Float[np.ndarray, " channel"]:
    """The gains come last, so the corner of the precision's factor holds them with all else averaged over."""
    corner = cholesky(belief.precision, lower=True, check_finite=False)[-channels:, -channels:]
    return (solve_triangular(corner, np.eye(channels), lower=True) ** 2).sum(axis=0)
