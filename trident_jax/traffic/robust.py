"""Statistics that a few faulty trucks cannot move."""

import numpy as np
from jaxtyping import Float


def spread(values: Float[np.ndarray, " value"]) -> float:
    """The standard deviation of normal values, from their median absolute deviation."""
    return float(1.4826 * np.median(np.abs(values - np.median(values))))


def inliers(values: Float[np.ndarray, " value"], least_spread: float) -> Float[np.ndarray, " kept"]:
    """The values within four standard deviations of the median, taking `least_spread` as the smallest plausible."""
    return values[np.abs(values - np.median(values)) <= 4 * max(spread(values), least_spread)]
