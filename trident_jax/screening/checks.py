"""Whether a passage's channels can be trusted, and whether the passage is like those that the run was trained on.

Damage changes channels too, so each limit lies well outside what the severest simulated damage does.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft
from jaxtyping import Bool, Float, Int

from sim.units import GRAVITY
from trident_jax.screening.finding import frame_power, smoothed
from trident_jax.screening.typical import BAND, Prediction, Typical, band_covariance, predict

Faults = dict[int, str]  # by channel: the kind, a colon, and the evidence

UNLIKE = (
    "its channels do not move together as this bridge's do: swapped axes or channels, another bridge, "
    "or damage beyond what the run knows"
)

_HELD = 16  # samples that repeat one value
_WILD = 4.0  # times beyond the range of a channel's simulated levels
_GAIN = 6.0  # times above or below a prediction that the channel otherwise follows
_TOO_LOUD, _TOO_WEAK = 3.0, 2.0  # times beyond the range of simulated passages
_MISFIT, _MISFIT_OF_FEW = 2.5, 6.0  # times the greatest simulated misfit, with most channels and with fewer
_MOST_FAULTS = 0.25  # share of channels; with more, the fault is the record's
_NOISELESS = 1e-6  # share of the power in the stillest combinations of channels; only simulation gets below it
_ABSURD = 1e12  # loggers' codes for "no reading"


class Activity(NamedTuple):
    """Each channel's power (m²/s⁴) while the bridge moves most, and least."""

    busy: Float[np.ndarray, " channel"]
    quiet: Float[np.ndarray, " channel"]
    busy_frames: Bool[np.ndarray, " frame"]

    @classmethod
    def of(cls, values: Float[np.ndarray, "channel time"], size: int) -> "Activity":
        power = frame_power(values, size).astype(float)
        envelope = smoothed(np.median(power, axis=0))
        busy, quiet = envelope >= 0.3 * envelope.max(), envelope <= 1.3 * envelope.min()
        return cls(power[:, busy].mean(axis=1), power[:, quiet].mean(axis=1), busy)


def unreadable(values: Float[np.ndarray, "channel time"]) -> Faults:
    missing = (~(np.abs(values) < _ABSURD)).sum(axis=1)
    return {int(i): f"gapped: {missing[i]:,} of {values.shape[1]:,} readings missing" for i in np.flatnonzero(missing)}


def stuck(values: Float[np.ndarray, "channel time"], activity: Activity, size: int) -> Faults:
    """Dead, clipped and frozen channels, from the readings as the logger wrote them."""
    low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
    at_limits = np.maximum((values == low).sum(axis=1), (values == high).sum(axis=1))
    busy = values[:, np.flatnonzero(np.repeat(activity.busy_frames, size))]
    held = (frame_power(busy, min(_HELD, size)) == 0).mean(axis=1)
    found = {i: _how_stuck(values[i], held[i] > 0) for i in np.flatnonzero((at_limits >= 4) | (held > 0)).tolist()}
    return {i: fault for i, fault in found.items() if fault}


def _how_stuck(readings: Float[np.ndarray, " time"], held: bool) -> str | None:
    levels, counts = np.unique(readings, return_counts=True)
    if len(levels) == 1:
        return "dead: its reading never changes"
    coarse = len(levels) < 200  # such a converter repeats values of itself
    for (limit, inner), (piled, beside) in ((levels[:2], counts[:2]), (levels[:-3:-1], counts[:-3:-1])):
        reached = abs(limit - inner) < 0.15 * (levels[-1] - levels[0])  # and not jumped to, as a dropout's zeros are
        if reached and piled > 3 * beside + 15 * coarse:
            return f"clipped: {piled} readings at its limit"
    return "gapped: its reading freezes during the passage" if held and len(levels) > 50 else None


def tilted(offsets: Float[np.ndarray, " channel"], names: Sequence[str]) -> Faults:
    """A horizontal channel that reads gravity is vertical, and then its node's z is not."""
    vertical = dict(zip(names, np.abs(np.abs(offsets) / GRAVITY - 1) < 0.03, strict=True))
    turned = {name[:-2]: name for name in names if vertical[name] and name[-1] != "z"}
    turned = {node: name for node, name in turned.items() if not vertical.get(f"{node}.z")}
    return {
        i: f"turned: {turned[name[:-2]]} reads gravity, so this node's axes are swapped"
        for i, name in enumerate(names)
        if name[:-2] in turned
    }


def reads_g(offsets: Float[np.ndarray, " channel"], names: Sequence[str]) -> bool:
    """Whether gravity shows as 1 m/s² on the vertical channels alone."""
    vertical, size = np.array([name[-1] == "z" for name in names]), np.abs(offsets)
    return bool(0 < vertical.sum() < len(names) and np.quantile(np.abs(size - vertical), 0.9) < 0.03)


def _noise_floor(values: Float[np.ndarray, "channel time"]) -> Float[np.ndarray, " channel"]:
    """In proportion to each channel's power between the bridge's peaks."""
    power = np.abs(scipy.fft.rfft(values)[:, 2 : int(BAND * values.shape[1])]) ** 2
    return np.partition(power, power.shape[1] // 10, axis=1)[:, power.shape[1] // 10]


class Comparison:
    """A passage beside the simulated ones. `faults` are by place in `kept`; `problem` sets the passage aside."""

    def __init__(
        self,
        values: Float[np.ndarray, "kept time"],
        activity: Activity,
        kept: Int[np.ndarray, " kept"],
        typical: Typical,
        noise: float,
        from_rest: bool,
    ) -> None:
        """`noise` is the power of the run's sensors, and `from_rest` marks a record that opens with exact zeros."""
        self._typical, self._kept, self._activity = typical, kept, activity
        self._covariance = band_covariance(values)
        self._power, self._floor = np.diag(self._covariance), _noise_floor(values)
        noiseless = (
            from_rest or np.quantile(np.linalg.eigvalsh(self._covariance), 0.1) < _NOISELESS * self._power.mean()
        )
        quiet = 0.0 if noiseless else float(np.median(activity.quiet))
        self._noise = 2 * BAND * min(quiet, 4 * noise)
        # Noise at the sensors' own level vouches for the unit, so a weak passage is then just a light vehicle.
        self._unit_is_sure = noiseless or 0 < 0.2 * noise < quiet
        self._loudness = typical.loudness_of(np.sqrt(np.maximum(self._power - self._noise, 0.1 * self._power)), kept)
        self.faults: Faults = {}
        self.problem = self._odd_loudness() or self._odd_pattern()

    def _odd_loudness(self) -> str | None:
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

    def _odd_pattern(self) -> str | None:
        self.faults = self._wild_levels()
        while len(self.faults) <= max(1, _MOST_FAULTS * len(self._kept)):
            sound = np.setdiff1d(np.arange(len(self._kept)), list(self.faults))
            if len(sound) < 3:
                return None
            usual = self._typical.covariance[np.ix_(self._kept[sound], self._kept[sound])]
            prediction = predict(usual, self._covariance[np.ix_(sound, sound)], self._noise)
            if not (suspects := self._suspects(prediction, sound)):
                margin = _MISFIT if len(sound) > 0.7 * len(self._typical.level) else _MISFIT_OF_FEW
                if prediction.misfit <= margin * max(1.0, float(self._typical.misfit)):
                    return None
                break
            worst = max(suspects, key=lambda i: prediction.surprise[i])  # it spoils its neighbours' predictions too
            self.faults[int(sound[worst])] = suspects[worst]
        return UNLIKE

    def _wild_levels(self) -> Faults:
        typical, kept = self._typical, self._kept
        highest = (self._loudness * np.maximum(typical.highest[kept], typical.level.max())) ** 2 + self._noise
        lowest = (self._loudness * typical.lowest[kept]) ** 2 + self._noise * self._unit_is_sure
        lowest[typical.may_be_still[kept] & (self._noise == 0)] = 0
        wild = (self._power > _WILD**2 * highest) | (self._power < lowest / _WILD**2)
        ratio = np.sqrt(self._power) / (self._loudness * typical.level[kept])
        if self._noise:  # a wrong gain scales a sensor's noise too, which damage cannot
            wild |= (self._floor > _WILD**2 * np.median(self._floor)) & (ratio > _WILD)
        return {int(i): f"wildly scaled: {ratio[i]:.2g} times its expected level" for i in np.flatnonzero(wild)}

    def _suspects(self, prediction: Prediction, sound: Int[np.ndarray, " sound"]) -> Faults:
        gain, correlation = np.sqrt(self._power[sound] / prediction.power), prediction.correlation
        trusted = (prediction.trust > (0.4 if self._noise else 0.7)) & (prediction.leftover < 3)
        # Under a centred load the two sides mirror each other across the span, in a motion that is otherwise faint.
        usual = (self._loudness * self._typical.level[self._kept[sound]]) ** 2
        trusted &= prediction.power > 0.1 * usual
        backwards = (
            trusted
            & (correlation < -0.87 * np.sqrt(np.maximum(prediction.trust, 0)))
            & (np.abs(np.log(gain)) < np.log(2))
        )
        scaled = trusted & (np.abs(correlation) > 0.8) & (np.abs(np.log(gain)) > np.log(_GAIN))
        level = np.sqrt(self._power[sound] + 1e-60)
        likeness = np.abs(self._covariance[np.ix_(sound, sound)]) / np.outer(level, level) - np.eye(len(sound))
        unmoved = (self._activity.busy < 1.6 * self._activity.quiet)[sound] & (likeness.max(axis=1) < 0.15)
        audible = (prediction.power > 0.8 * self._noise) & (usual > 0.4 * self._noise)
        deaf = unmoved & (prediction.trust > 0.2) & audible
        return (
            {int(i): "dead: it shows noise, and not the passage" for i in np.flatnonzero(deaf)}
            | {int(i): f"wildly scaled: {gain[i]:.2g} times what the others predict" for i in np.flatnonzero(scaled)}
            | {int(i): "reversed: it moves against its neighbours; check its sign" for i in np.flatnonzero(backwards)}
        )
