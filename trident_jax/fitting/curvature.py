"""A steady curvature from few draws: averaged over the steps and, on a large bridge, faded out with distance.

Between distant parts of a large bridge the true entries are near zero, and the sampled ones are only noise. Fading them
(as ensemble Kalman filters do) lets the number of draws stay the same however large the bridge is.
"""

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.distance import cdist

from trident_jax.fitting.information import Sampler
from trident_jax.fitting.structure import Structure

_DRAWS_A_PARAMETER, _FEWEST_DRAWS, _MOST_DRAWS = 2.8, 768, 1536  # at each step
_MEMORY = 0.6  # the earlier steps' share
_ROUNDING = 3e-6  # float32's, on the diagonal

Parameters = Float[np.ndarray, " parameter"]
Matrix = Float[np.ndarray, "parameter parameter"]


class Curvature:
    def __init__(self, structure: Structure, channels: Int[np.ndarray, " channel"]) -> None:
        places = structure.places(channels)
        self._size, self._overall = len(places), structure.split(np.arange(len(places)))[2]
        self._draws = int(np.clip(round(_DRAWS_A_PARAMETER * len(places)), _FEWEST_DRAWS, _MOST_DRAWS))
        self._fading = _fading(places, round(_MOST_DRAWS / _DRAWS_A_PARAMETER))
        self._earlier: np.ndarray | None = None

    def at(
        self, sampler: Sampler, gradient: Float[np.ndarray, " parameter+hat"], step: int
    ) -> tuple[Parameters, Matrix]:
        """The gradient and the curvature, with the loads' level averaged over."""
        size, whole = self._size, self._averaged(sampler.information(self._draws), step)
        levels = _followers(whole[size:, size:], whole[size:, :size])
        curvature = whole[:size, :size] - whole[:size, size:] @ levels
        if self._fading is not None:  # the overall parameters have no place, so their part is kept whole
            rows = curvature[self._overall]
            overall = rows.T @ _followers(rows[:, self._overall], rows)
            curvature -= overall
            curvature *= self._fading
            curvature += overall
        curvature[np.diag_indices(size)] += _ROUNDING * np.diag(whole)[:size]
        return gradient[:size] - gradient[size:] @ levels, curvature

    def _averaged(self, sampled: np.ndarray, step: int) -> np.ndarray:
        """Earlier draws, rescaled to this one's diagonal, steady the sample."""
        if (earlier := self._earlier) is not None:
            share = _MEMORY * min(1, step / 3)
            scale = np.sqrt(share * (np.diag(sampled) + 1) / (np.diag(earlier) + 1))
            earlier *= scale
            earlier *= scale[:, None]
            sampled *= 1 - share
            sampled += earlier
        self._earlier = sampled
        return sampled


def _followers(own: Float[np.ndarray, "a a"], coupling: Float[np.ndarray, "a b"]) -> Float[np.ndarray, "a b"]:
    """How parameters with a unit prior make up for a change in the others."""
    return np.linalg.solve(own + np.eye(len(own)), coupling)


def _fading(places: Float[np.ndarray, "parameter 3"], neighbours: int) -> Matrix | None:
    """A Gaussian of distance that leaves each parameter about so many neighbours; None if there are no more."""
    if len(places) <= neighbours:
        return None
    squared = cdist(places, places, "sqeuclidean")
    reach = np.median(np.partition(squared, neighbours, axis=1)[:, neighbours])
    return np.exp(-np.pi / 4 * squared / reach)
