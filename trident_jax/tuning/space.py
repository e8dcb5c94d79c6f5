"""The paper's Table 4. The optimiser knows neither integers nor log scales, so it searches a unit cube."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

_MOST_OPENING = 10  # trials


class Range(NamedTuple):
    label: str
    low: float
    high: float
    log: bool = False
    integer: bool = False

    def at(self, share: float) -> float:
        value = self.low * (self.high / self.low) ** share if self.log else self.low + (self.high - self.low) * share
        return round(value) if self.integer else float(f"{value:.4g}")

    def holding(self, value: float) -> "Range":
        """This range, or if it misses `value`, one as wide around it."""
        if self.low <= value <= self.high or not self.log:
            return self
        reach = (self.high / self.low) ** 0.5
        return self._replace(low=value / reach, high=value * reach)


SPACE = {
    "alpha": Range("Focal loss α", 0.1, 1),
    "gamma": Range("Focal loss γ", 0, 10),
    "learning_rate": Range("Learning rate", 1e-5, 1e-3, log=True),
    "l2": Range("L2 coefficient", 1e-12, 1e-4, log=True),
    "decay": Range("Decay factor", 0.2, 1),
    "decay_steps": Range("Steps between decays", 100, 2000, integer=True),
}


def decode(point: Sequence[float], defaults: Mapping[str, float]) -> dict[str, float]:
    """The hyperparameters at a point of the unit cube, for a network with these `defaults`."""
    spans = {name: span.holding(defaults.get(name, span.low)) for name, span in SPACE.items()}
    return {name: span.at(share) for (name, span), share in zip(spans.items(), point, strict=True)}


def opening_trials(trials: int) -> int:
    """How many trials are spread evenly before the Gaussian process chooses."""
    return min(_MOST_OPENING, max(2, trials // 3))
