"""The paper's Table 4. The optimiser knows neither integers nor log scales, so it searches a unit cube."""

from collections.abc import Sequence
from typing import NamedTuple


class Range(NamedTuple):
    label: str
    low: float
    high: float
    log: bool = False
    integer: bool = False

    def at(self, share: float) -> float:
        value = self.low * (self.high / self.low) ** share if self.log else self.low + (self.high - self.low) * share
        return round(value) if self.integer else float(f"{value:.4g}")


SPACE = {
    "alpha": Range("Focal loss α", 0.1, 1),
    "gamma": Range("Focal loss γ", 0, 10),
    "learning_rate": Range("Learning rate", 1e-5, 1e-3, log=True),
    "l2": Range("L2 coefficient", 1e-12, 1e-4, log=True),
    "decay": Range("Decay factor", 0.2, 1),
    "decay_steps": Range("Steps between decays", 100, 2000, integer=True),
}


def decode(point: Sequence[float]) -> dict[str, float]:
    """The hyperparameters at a point of the unit cube."""
    return {name: span.at(share) for (name, span), share in zip(SPACE.items(), point, strict=True)}
