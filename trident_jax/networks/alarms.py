"""Trident+'s calibration: probabilities that mean what they say, and an alarm that a sound bridge seldom raises."""

import numpy as np
from jaxtyping import Bool, Float
from scipy.optimize import minimize
from scipy.special import expit, logit

FALSE_ALARMS = 0.01  # at most, on sound bridges
_AIM = FALSE_ALARMS / 4  # since the rate is estimated from a few hundred of them
_LEAST_ALARM = float(logit(1 - FALSE_ALARMS))
_TAIL, _FEWEST_IN_TAIL = 0.05, 5  # of the sound bridges, whose scores set the threshold


def platt(logits: Float[np.ndarray, "..."], truth: Bool[np.ndarray, "..."]) -> tuple[float, float]:
    """The scale and shift of the logits that best predict `truth`. With little data they stay near 1 and 0."""
    logits, truth = np.ravel(logits).astype(float), np.ravel(truth)

    def cost(change: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = logits * np.exp(change[0])
        error = expit(scaled + change[1]) - truth
        surprise = np.logaddexp(0, np.where(truth, -1, 1) * (scaled + change[1])).sum()
        return surprise + 5 * change @ change, np.array([error @ scaled, error.sum()]) + 10 * change

    log_scale, shift = minimize(cost, np.zeros(2), jac=True, method="L-BFGS-B", bounds=[(-2, 2), (-5, 5)]).x
    return float(np.exp(log_scale)), float(shift)


def alarm_threshold(sound: Float[np.ndarray, " bridge"]) -> float:
    """The logit that the likeliest member of a sound bridge seldom passes, from its value on `sound` ones.

    An exponential tail is fitted to the highest, which is steadier than the highest alone. The threshold allows for
    the doubt in that fit, so it stands further out when the bridges are few.
    """
    if len(sound) <= _FEWEST_IN_TAIL:
        return float(max(_LEAST_ALARM, sound.max(initial=-np.inf)))
    count = max(_FEWEST_IN_TAIL, int(_TAIL * len(sound)))
    highest = np.sort(sound)[-count - 1 :]
    beyond = (count + 1) / (len(sound) + 1)  # the chance that a new bridge passes the lowest of those
    extrapolated = highest[0] + (highest - highest[0]).sum() * ((beyond / _AIM) ** (1 / count) - 1)
    return float(max(_LEAST_ALARM, extrapolated, np.quantile(sound, 1 - FALSE_ALARMS / 2)))
