"""Whether a passage, and each of its channels, is about as strong as the simulated ones.

Damage changes levels too, so each limit lies well outside what the severest simulated damage does.
"""

import numpy as np
from jaxtyping import Int

from trident_jax.screening.readings import Faults
from trident_jax.screening.spectrum import TOP, Spectrum
from trident_jax.screening.typical import Typical, loudness_of

_WILD = 4.0  # times beyond the range of a channel's simulated levels
_TOO_LOUD, _TOO_WEAK = 3.0, 2.0  # times beyond the range of simulated passages
_NOISELESS = 1e-6  # share of the power in the stillest combinations of channels; only simulation gets below it


class Levels:
    """The levels of the `kept` channels."""

    def __init__(
        self, found: Spectrum, kept: Int[np.ndarray, " kept"], typical: Typical, quiet: float, noise: float
    ) -> None:
        """`quiet` is the record's power (m²/s⁴) while the bridge moves least, and `noise` that of the run's sensors."""
        self._typical, self._kept, self._power, self._floor = typical, kept, found.power, found.floor
        stillest = np.quantile(np.linalg.eigvalsh(np.tensordot(found.bins, found.covariance, 1)), 0.1)
        self.noiseless = not quiet or stillest < _NOISELESS * self._power.mean()
        quiet *= not self.noiseless
        self._noise = 2 * TOP * min(quiet, 4 * noise)
        # Noise at the sensors' own level vouches for the unit, so a weak passage is then just a light vehicle.
        self._unit_is_sure = self.noiseless or 0 < 0.2 * noise < quiet
        signal = np.sqrt(np.maximum(self._power - self._noise, 0.1 * self._power))
        self._loudness = float(loudness_of(signal, typical.level[kept]))

    def problem(self) -> str | None:
        """Why the passage must be set aside."""
        least, low, greatest = self._typical.loudness
        if self._loudness > _TOO_LOUD * greatest:
            return (
                f"it is {self._loudness:,.0f} times as strong as the run's typical passage: "
                "wrong units, a far heavier vehicle or another bridge"
            )
        if self._loudness < (least if self._unit_is_sure else low) / _TOO_WEAK:
            return (
                f"it is {1 / max(self._loudness, 1e-30):,.0f} times weaker than the run's typical passage: "
                "wrong units (g without saying so?), no vehicle or another bridge"
            )
        return None

    def odd_axis(self, axes: np.ndarray) -> str | None:
        """With a whole axis in another unit, no single channel stands out, but its motion and its noise both do."""
        if self.noiseless or len(present := np.unique(axes)) < 2:
            return None
        ratio = np.sqrt(self._power) / self._typical.level[self._kept]
        floor, level = ([np.median(of[axes == axis]) for axis in present] for of in (self._floor, ratio))
        low, high = np.argmin(floor), np.argmax(floor)
        if floor[high] < _WILD**2 * floor[low] or level[high] < _WILD * level[low]:
            return None
        return (
            f"its {present[high]} channels are {level[high] / level[low]:.2g} times too large beside its "
            f"{present[low]} channels, noise included. Give each its unit"
        )

    def faults(self) -> Faults:
        typical, kept = self._typical, self._kept
        highest = (self._loudness * np.maximum(typical.highest[kept], typical.level.max())) ** 2 + self._noise
        lowest = (self._loudness * typical.lowest[kept]) ** 2 + self._noise * self._unit_is_sure
        lowest[typical.may_be_still[kept] & (self._noise == 0)] = 0
        wild = (self._power > _WILD**2 * highest) | (self._power < lowest / _WILD**2)
        ratio = np.sqrt(self._power) / (self._loudness * typical.level[kept])
        if self._noise:  # a wrong unit scales a sensor's noise too, which damage cannot
            wild |= (self._floor > _WILD**2) & (ratio > _WILD) | (self._floor < _WILD**-2) & (ratio < 1 / _WILD)
        return {int(i): f"wrongly scaled: {ratio[i]:.2g} times its expected level" for i in np.flatnonzero(wild)}
