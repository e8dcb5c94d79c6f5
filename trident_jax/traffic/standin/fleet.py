"""The stand-in's trucks: the paper's mix (its Tables 1 and 3), how they drive, and what a WIM system reads of them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from trident_jax.traffic.standin.bridge import LANE_CENTRES, Passages
from trident_jax.traffic.trucks import axle_loads, axle_offsets, with_axles
from trident_jax.traffic.units import FOOT, KIP

BOUNCE = 0.05  # RMS of each axle's force, as a share of its load
WANDER = 0.25  # m, standard deviation of the place in the lane
GAUGE_NOISE = 0.5  # µε
GROSS_ERROR = 0.035  # standard deviations of the WIM's readings
AXLE_ERROR = 0.08
SPEED_ERROR = 0.01
SPACING_ERROR = 0.03  # m
SPEEDS = (20.0, 29.0)  # m/s

_RIGHT_LANE = 0.88  # share of trucks
_WIM_TO_BRIDGE = 60.0  # m
TRIGGER_DELAY = 1.5  # s from the WIM to the record's start


class _Kind(NamedTuple):
    name: str
    fhwa_class: int
    share: float
    gvw: tuple[float, float]  # kip: mean and standard deviation
    rear: tuple[float, ...]  # how the axles behind the steering axle share the rest
    spacings: tuple[tuple[float, float], ...]  # ft: least and greatest


_TANDEM = (4.1, 4.6)
_SEMI = ((14, 19), _TANDEM, (25, 32), _TANDEM)
_LOGGER = ((15, 18), _TANDEM, (12, 18), (7, 10), _TANDEM)
_MIX = (
    _Kind("tank", 9, 0.10, (34, 3), (27, 27, 23, 23), ((16, 16.3), (4.3, 4.4), (27, 27.5), (4.1, 4.2))),
    _Kind("flatbed", 9, 0.09, (38, 6), (28, 28, 22, 22), ((16, 20), _TANDEM, (25, 30), (9.8, 10.2))),
    _Kind("flatbed", 10, 0.04, (43, 6), (24, 24, 17, 17, 18), (*_SEMI, _TANDEM)),
    _Kind("regular", 9, 0.22, (38, 5), (28, 28, 22, 22), _SEMI),
    _Kind("regular", 9, 0.05, (60, 5), (26, 26, 24, 24), _SEMI),
    _Kind("regular", 10, 0.02, (64, 5), (22, 22, 19, 19, 18), (*_SEMI, _TANDEM)),
    _Kind("regular", 9, 0.205, (76, 5), (25, 25, 25, 25), _SEMI),
    _Kind("logging", 12, 0.155, (99, 5), (24, 24, 18, 17, 17), _LOGGER),  # heavier in front
    _Kind("logging", 12, 0.12, (99, 5), (17, 17, 20, 23, 23), _LOGGER),  # heavier at the rear
)


def draw_trucks(rng: np.random.Generator, count: int) -> pd.DataFrame:
    """The true class, type, length and axles of `count` trucks."""
    kinds = rng.choice(len(_MIX), count, p=[kind.share for kind in _MIX])
    loads, spacings = np.zeros((count, 6)), np.zeros((count, 5))
    for index, kind in enumerate(_MIX):
        rows = np.flatnonzero(kinds == index)
        size = (len(rows), len(kind.rear))
        gross = np.maximum(rng.normal(*kind.gvw, len(rows)), 24)
        steering = (8.5 + 0.04 * gross) * rng.normal(1, 0.05, len(rows))
        rear = kind.rear * rng.normal(1, 0.05, size)
        loads[rows, 0] = steering * KIP
        loads[rows, 1 : size[1] + 1] = ((gross - steering) / rear.sum(axis=1))[:, None] * rear * KIP
        least, greatest = np.transpose(kind.spacings)
        spacings[rows, : size[1]] = rng.uniform(least, greatest, size) * FOOT
    trucks = pd.DataFrame(
        {
            "class": np.array([str(kind.fhwa_class) for kind in _MIX])[kinds],
            "truck_type": np.array([kind.name for kind in _MIX])[kinds],
            "length": spacings.sum(axis=1) + rng.uniform(2.0, 3.5, count),
            "gvw": loads.sum(axis=1),
        }
    )
    return with_axles(trucks, loads, spacings)


def put_on_road(rng: np.random.Generator, trucks: pd.DataFrame) -> pd.DataFrame:
    lanes = rng.choice(list(LANE_CENTRES), len(trucks), p=[_RIGHT_LANE, 1 - _RIGHT_LANE])
    return trucks.assign(lane=lanes, speed=rng.uniform(*SPEEDS, len(trucks)))


def drive(rng: np.random.Generator, trucks: pd.DataFrame, bounce: float) -> Passages:
    """Four fifths of the bounce's variance is the body's, at 1.5-4 Hz, and the rest is axle hop, at 8-15 Hz."""
    count, loads, speed = len(trucks), axle_loads(trucks), trucks["speed"].to_numpy()
    return Passages(
        loads=loads,
        offsets=axle_offsets(trucks),
        speed=speed,
        arrival=_WIM_TO_BRIDGE / speed - TRIGGER_DELAY,
        centre=rng.normal(trucks["lane"].map(LANE_CENTRES).to_numpy(float), WANDER),
        amplitude=np.tile(bounce * np.sqrt([2 * 0.8, 2 * 0.2]), (count, 1)),
        frequency=rng.uniform([1.5, 8.0], [4.0, 15.0], (count, 2)),
        phase=rng.uniform(0, 2 * np.pi, (*loads.shape, 2)),
    )


def weigh_in_motion(rng: np.random.Generator, trucks: pd.DataFrame) -> pd.DataFrame:
    """The trucks as a WIM system reads them. Its axles add up to its gross weight."""
    count, loads = len(trucks), axle_loads(trucks)
    gross = trucks["gvw"].to_numpy() * rng.normal(1, GROSS_ERROR, count)
    read = loads * rng.normal(1, _scatter_between_axles(loads), loads.shape)
    read *= (gross / read.sum(axis=1))[:, None]
    spacings = np.diff(axle_offsets(trucks), axis=1)
    timing = rng.normal(1, SPEED_ERROR, count)  # a WIM finds distances from its speed, so they share its error
    spacings = (spacings + rng.normal(0, SPACING_ERROR, spacings.shape) * (spacings > 0)) * timing[:, None]
    measured = trucks.assign(gvw=gross, speed=trucks["speed"] * timing, length=trucks["length"] * timing)
    return with_axles(measured, read, spacings)


def _scatter_between_axles(loads: Float[np.ndarray, "truck axle"]) -> Float[np.ndarray, "truck 1"]:
    """The scatter that, once the axles are scaled to the gross reading, leaves each with `AXLE_ERROR`."""
    axles = (loads > 0).sum(axis=1, keepdims=True)
    return np.sqrt((AXLE_ERROR**2 - GROSS_ERROR**2) * axles / np.maximum(axles - 1, 1))
