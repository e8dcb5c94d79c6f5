"""Faults that a channel's own readings show: gaps, a stuck or clipped converter, and gravity in the wrong place."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from sim.units import GRAVITY
from trident_jax.screening.finding import frame_power, smoothed

Faults = dict[int, str]  # by channel: the kind, a colon, and the evidence

_HELD = 16  # samples that repeat one value
_ABSURD = 1e12  # loggers' codes for "no reading"


def quiet_power(values: Float[np.ndarray, "channel time"], size: int) -> float:
    """Of the median channel (m²/s⁴), in the frames of `size` samples where the bridge moves least."""
    power = frame_power(values, size).astype(float)
    envelope = smoothed(np.median(power, axis=0))
    return float(np.median(power[:, envelope <= 1.3 * envelope.min()].mean(axis=1)))


def unreadable(values: Float[np.ndarray, "channel time"]) -> Faults:
    missing = (~(np.abs(values) < _ABSURD)).sum(axis=1)
    return {int(i): f"gapped: {missing[i]:,} of {values.shape[1]:,} readings missing" for i in np.flatnonzero(missing)}


def stuck(values: Float[np.ndarray, "channel time"], size: int) -> Faults:
    """Dead, clipped and frozen channels, from the readings as the logger wrote them."""
    low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
    at_limits = np.maximum((values == low).sum(axis=1), (values == high).sum(axis=1))
    envelope = smoothed(np.median(frame_power(values, size), axis=0))
    busy = values[:, np.flatnonzero(np.repeat(envelope >= 0.3 * envelope.max(), size))]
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
    """Sensors that gravity shows to lie on their side, or upside down among the others."""
    up = dict(zip(names, np.sign(offsets) * (np.abs(np.abs(offsets) / GRAVITY - 1) < 0.03), strict=True))
    usual = np.sign(sum(sign for name, sign in up.items() if name[-1] == "z")) or 1
    found = {}
    for name in filter(up.get, names):
        if name[-1] != "z" and not up.get(f"{name[:-2]}.z"):
            found[name[:-2]] = f"turned: {name} reads gravity, so this sensor's axes are swapped"
        elif name[-1] == "z" and up[name] != usual:
            found[name[:-2]] = f"turned: {name} reads gravity with the other sign, so this sensor is upside down"
    return {i: found[name[:-2]] for i, name in enumerate(names) if name[:-2] in found}


def reads_g(offsets: Float[np.ndarray, " channel"], names: Sequence[str]) -> bool:
    """Whether gravity shows as 1 m/s² on the vertical channels alone."""
    vertical, size = np.array([name[-1] == "z" for name in names]), np.abs(offsets)
    return bool(0 < vertical.sum() < len(names) and np.quantile(np.abs(size - vertical), 0.9) < 0.03)
