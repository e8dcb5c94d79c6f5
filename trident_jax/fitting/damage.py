"""Which few members explain a linearised likelihood: expectation propagation under a spike-and-slab prior.

A member whose stiffness is multiplied by 1 + δ changes the response nearly in proportion to δ / (1 + ρδ), where ρ is
its leverage. The likelihood is taken to be Gaussian in that `effect`, which holds far better than in δ itself.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import cholesky, lapack
from scipy.special import softmax

LEAST_LEFT, MOST_LEFT = 0.005, 2.0
# The prior on the share of stiffness left is a mixture of ranges: the damaged ones, then a sound member, then three
# for a member that is stiffer than its model, which is no damage.
_EDGES = np.concatenate([np.geomspace(LEAST_LEFT, 0.2, 12)[:-1], np.linspace(0.2, 0.95, 11)])
_DAMAGED = len(_EDGES) - 1
_RANGES = np.hstack([[_EDGES[:-1], _EDGES[1:]], [[0.995, 1.02, 1.15, 1.4], [1.005, 1.15, 1.4, MOST_LEFT]]])
_SLAB = np.diff(_EDGES) * np.where(_EDGES[1:] > 0.73, 0.15, 1.0) + 0.01 * (_EDGES[1:] < 0.02)
_STIFFER = [1e-3, 3e-4, 3e-4]
_DAMAGED_MEMBERS = 5.0  # expected beforehand
MANY = 20  # members that seem damaged: twice what training shows
_MOST_DAMAGED = 0.3  # share of the members
_NEARLY_SOUND = 0.8
_SWEEPS = 10
_RELAXATION = 0.6

Members = Float[np.ndarray, " member"]


class Verdict(NamedTuple):
    """Each member's posterior, with all the others averaged over."""

    effect: Members  # the mean
    logit: Members  # of damage
    evidence: Members  # the effect that the records alone point to, from sound, in standard deviations
    scatter: Members  # that standard deviation
    left: Members  # mean share of stiffness left, if damaged
    left_scatter: Members


def effect_of(ratio: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    return (ratio - 1) / (1 + leverage * (ratio - 1))


def ratio_of(effect: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    return 1 + effect / np.maximum(1 - leverage * effect, 1e-3)


def weigh_members(
    precision: Float[np.ndarray, "member member"], pull: Members, left: Members, leverage: Members
) -> Verdict:
    """The posterior under the log-likelihood pull·x − x·precision·x / 2, in effects x relative to `left`.

    Started from an open mind, the propagation can settle on a warmer day and a little damage to every member. It is
    then started again with the members that are nearly sound held there, and the sparser verdict is kept.
    """
    verdict = _propagate(precision, pull, left, leverage, held=np.zeros(len(left), bool))
    if not too_many(verdict.logit):
        return verdict
    again = _propagate(precision, pull, left, leverage, held=left > _NEARLY_SOUND)
    return min(verdict, again, key=lambda one: flagged(one.logit))


def flagged(logit: Members) -> int:
    return int((logit > 3).sum())


def too_many(logit: Members) -> bool:
    """More damaged members than this method allows for."""
    return flagged(logit) > max(MANY, _MOST_DAMAGED * len(logit))


def _propagate(
    precision: Float[np.ndarray, "member member"],
    pull: Members,
    left: Members,
    leverage: Members,
    held: Bool[np.ndarray, " member"],
) -> Verdict:
    low, high = effect_of(_RANGES[:, None] / left[:, None], leverage[:, None])
    means, variances = (low + high) / 2, (high - low) ** 2 / 4
    chance = min(0.3, _DAMAGED_MEMBERS / len(left))
    log_prior = np.log(np.concatenate([chance * _SLAB / _SLAB.sum(), [1 - chance], _STIFFER]))

    site_precision, site_mean = np.where(held, 1 / variances[:, _DAMAGED], 4.0), held * means[:, _DAMAGED]
    for _ in range(_SWEEPS):
        cavity_mean, cavity_precision = _cavities(precision, pull, site_precision, site_mean)
        spread = variances + 1 / cavity_precision[:, None]
        gap = cavity_mean[:, None] - means
        log_weight = log_prior - (gap**2 / spread + np.log(spread)) / 2
        centres, widths = means + variances / spread * gap, variances - variances**2 / spread
        effect, variance = _mixed(log_weight, centres, widths)
        wanted = np.maximum(1 / variance - cavity_precision, 0.02 * cavity_precision + 1e-3)
        site_precision = site_precision ** (1 - _RELAXATION) * wanted**_RELAXATION
        site_mean = effect + cavity_precision * (effect - cavity_mean) / site_precision

    damaged, sound = np.split(log_weight, [_DAMAGED], axis=1)
    lefts = np.clip(left[:, None] * ratio_of(centres, leverage[:, None]), LEAST_LEFT, 1)[:, :_DAMAGED]
    left_mean, left_variance = _mixed(damaged, lefts, (widths / variances)[:, :_DAMAGED] * np.diff(_EDGES) ** 2 / 4)
    logit = np.logaddexp.reduce(damaged, axis=1) - np.logaddexp.reduce(sound, axis=1)
    scatter = cavity_precision**-0.5
    return Verdict(effect, logit, gap[:, _DAMAGED] / scatter, scatter, left_mean, np.sqrt(left_variance))


def _cavities(
    precision: np.ndarray, pull: Members, site_precision: Members, site_mean: Members
) -> tuple[Members, Members]:
    """Each member's mean and precision from the records and the other members' priors, without its own."""
    whole = precision.copy()
    whole[np.diag_indices(len(pull))] += site_precision
    root, _ = lapack.dtrtri(cholesky(whole.T, overwrite_a=True, check_finite=False), overwrite_c=True)
    mean = root @ ((pull + site_precision * site_mean) @ root)
    own = np.maximum(1 / np.einsum("ij,ij->i", root, root) - site_precision, 1e-6)
    return mean + site_precision * (mean - site_mean) / own, own


def _mixed(log_weight: np.ndarray, means: np.ndarray, variances: np.ndarray) -> tuple[Members, Members]:
    weight = softmax(log_weight, axis=1)
    mean = (weight * means).sum(axis=1)
    return mean, (weight * (variances + (means - mean[:, None]) ** 2)).sum(axis=1)
