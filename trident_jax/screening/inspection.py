"""One window through every check: it becomes a passage on the channels that can be trusted, or is set aside."""

import numpy as np
from jaxtyping import Float

from sim.units import GRAVITY
from trident_jax.datasets.recipe import Recipe
from trident_jax.screening import conditioning, readings
from trident_jax.screening.finding import frame_size
from trident_jax.screening.levels import Levels
from trident_jax.screening.mistakes import likeliest_mistake
from trident_jax.screening.omissions import commonest
from trident_jax.screening.recording import Recording
from trident_jax.screening.spectrum import Spectrum, among
from trident_jax.screening.typical import Typical, moving_channels
from trident_jax.screening.wiring import Wiring, misfit_of, stretches

UNLIKE = (
    "its channels do not move together as this bridge's do: swapped axes or channels, another bridge, "
    "or damage beyond what the run knows"
)

_MOST_FAULTS = 0.25  # share of channels
_TWO_SENSORS = 6  # channels, which may always be faulty
_MISFIT, _MISFIT_OF_FEW = 1.0, 2.0  # above the greatest simulated misfit, with most channels and with fewer


def most_faults(channels: int) -> float:
    """Of so many channels, how many may disagree with the rest before the record itself is doubted."""
    return max(_TWO_SENSORS, _MOST_FAULTS * channels)


class SetAside(Exception):
    """Why a window gives no passage."""


class Inspection:
    """A window's `values`, in m/s² at the recipe's rate and length, on the trusted channels, which are at `places`."""

    def __init__(
        self, window: Float[np.ndarray, "wired time"], recording: Recording, recipe: Recipe, typical: Typical
    ) -> None:
        self._recipe, self._typical, self._rate = recipe, typical, recording.rate
        self._names = np.array(moving_channels(recipe))
        noise = recipe.bridge.sensors.noise * 1e-6 * GRAVITY * (recipe.conditions == "field")
        self._noise = noise**2 * recipe.rate / 2  # m²/s⁴
        self.values, self.places = window, recording.channels
        self.faults: readings.Faults = {}  # by place

        self._drop(readings.unreadable(window))
        scales = recording.scales[np.searchsorted(recording.channels, self.places), None]
        self.values = np.ascontiguousarray(self.values * scales, dtype=np.result_type(window, np.float32))
        from_rest = not self.values[:, 0].any()  # only simulation opens with exact zeros
        self._check_readings(noiseless=from_rest or not self._noise)
        self._compare(quiet=self._condition(from_rest))

    def _check_readings(self, noiseless: bool) -> None:
        size, names = frame_size(self._recipe.duration, self._rate), self._names[self.places].tolist()
        if self.values.shape[1] < 3 * size:
            raise SetAside("it is too brief to be a vehicle")
        offsets = conditioning.offsets(self.values, size)
        if readings.reads_g(offsets, names):
            raise SetAside(
                "gravity reads 1, so the unit is g and not m/s². Name it, as in `TR3.z (g)`, or in a channel map"
            )
        still = self._typical.may_be_still[self.places] & noiseless
        stuck = readings.stuck(self.values, size)
        faults = {i: fault for i, fault in stuck.items() if not (still[i] and fault.startswith("dead"))}
        self.values = (self.values - offsets[:, None]).astype(np.float32)
        self._drop(faults | readings.tilted(offsets, names))

    def _condition(self, from_rest: bool) -> float:
        """Returns the power (m²/s⁴) while the bridge moves least."""
        recipe = self._recipe
        values = conditioning.resampled(self.values, self._rate, recipe.rate)
        quiet = 0.0 if from_rest else readings.quiet_power(values, frame_size(recipe.duration, recipe.rate))
        self.values = conditioning.to_length(values, recipe.samples, min(self._noise, quiet) ** 0.5)
        return quiet

    def _compare(self, quiet: float) -> None:
        found = Spectrum.of(self.values, self._typical.edges, self._rate / self._recipe.rate)
        levels = Levels(found, self.places, self._typical, quiet, self._noise)
        if problem := levels.odd_axis(np.array([name[-1] for name in self._names[self.places]])) or levels.problem():
            raise SetAside(problem)
        if levels.noiseless:  # then the floor is the bridge's own motion, and tells nothing of a gain
            found = found._replace(floor=0 * found.floor)
        self._check_wiring(found, levels.faults())

    def _check_wiring(self, found: Spectrum, wild: readings.Faults) -> None:
        names, typical = self._names[self.places].tolist(), self._typical
        wirings = stretches(found, among(typical.pattern, self.places), names, typical.along[self.places])
        for wiring in wirings:
            while len(wiring.names) > 1 and (faults := _next_faults(wiring, {names[i]: wild[i] for i in wild})):
                self._drop({i: faults[name] for i, name in enumerate(self._names[self.places]) if name in faults})
                if len(names) - len(self.places) > most_faults(len(names)):
                    raise SetAside(f"{self._too_many()}. In all, {UNLIKE}")
                wiring.drop(faults)
        margin = _MISFIT if len(self.places) > 0.7 * len(self._names) else _MISFIT_OF_FEW
        if misfit_of(wirings) > margin + max(0, float(typical.misfit)):
            raise SetAside(UNLIKE)

    def _drop(self, faults: readings.Faults) -> None:
        """A fault that most channels share is the logger's, unless they are simply not connected."""
        if not faults:
            return
        self.faults |= {int(self.places[i]): fault for i, fault in faults.items()}
        self.places, self.values = (np.delete(rows, list(faults), axis=0) for rows in (self.places, self.values))
        if len(self.places) < max(1, sum(not fault.startswith("dead") for fault in self.faults.values())):
            raise SetAside(self._too_many())

    def _too_many(self) -> str:
        usual = commonest(self.faults.values())
        example = next(self._names[place] for place, fault in self.faults.items() if fault == usual)
        return (
            f"{len(self.faults):,} channels disagree with the rest or are faulty, such as {example}, which is {usual}"
        )


def _next_faults(wiring: Wiring, wild: dict[str, str]) -> dict[str, str]:
    """By name. Channels at `wild` levels come first, unless their being in the wrong place explains that."""
    mistake = likeliest_mistake(wiring)
    if mistake and not mistake.channels:
        raise SetAside(f"{mistake.reason}. Give each its direction in a channel map")
    faults = dict.fromkeys(mistake.channels, mistake.reason) if mistake else {}
    return faults if len(faults) > 1 else {name: wild[name] for name in wiring.names if name in wild} or faults
