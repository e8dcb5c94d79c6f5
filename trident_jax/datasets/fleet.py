"""The vehicles of a data set, and their split into training, validation and test."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from sim.bridge import Vehicle
from sim.units import GRAVITY
from trident_jax.datasets.streams import normal, stream_keys, uniform

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
RATING = 1.3  # an axle's weight rating over its share of the test weight
FLEET_SIZE = 528

_PLACES: tuple[Split, ...] = ("train", "validation", "test", "train", "train")  # where makes cannot decide
_SMALLEST_SPLIT = 0.05
_FEWEST_TO_HOLD_OUT = 20  # vehicles

# Count and mean test mass (kg) of each make in NHTSA's rollover-stability measurements of 2001-2008.
_MAKES = {
    "Acura": (10, 1819), "Audi": (4, 2048), "BMW": (6, 1818), "Buick": (7, 1776), "Cadillac": (9, 1934),
    "Chevrolet": (70, 2111), "Chrysler": (10, 1729), "Daewoo": (1, 1341), "Dodge": (32, 2063), "Ford": (67, 1959),
    "Honda": (33, 1581), "Hummer": (1, 2223), "Hyundai": (20, 1596), "Infiniti": (3, 1845), "Isuzu": (4, 1857),
    "Jaguar": (1, 1717), "Jeep": (16, 1925), "Kia": (13, 1768), "Land Rover": (1, 2231), "Lexus": (8, 1786),
    "Lincoln": (3, 2173), "Mazda": (8, 1483), "Mercedes-Benz": (5, 1894), "Mini": (2, 1309), "Mitsubishi": (13, 1691),
    "Nissan": (32, 1903), "Pontiac": (8, 1663), "Saab": (1, 1670), "Saturn": (8, 1598), "Scion": (4, 1260),
    "Smart": (1, 892), "Subaru": (11, 1608), "Suzuki": (5, 1574), "Toyota": (54, 1784), "Volkswagen": (7, 1511),
    "Volvo": (7, 1816),
}  # fmt: skip


class FleetVehicle(Vehicle):
    """A vehicle at full scale, with its axles' ratings as its loads."""

    make: str = ""
    split: Split = "train"


def synthetic_fleet() -> list[FleetVehicle]:
    """528 invented cars of the paper's 36 makes, drawn from the statistics of NHTSA's measurements."""
    counts = np.array([count for count, _ in _MAKES.values()])
    ends = np.round(np.cumsum(counts) * FLEET_SIZE / counts.sum()).astype(int)
    makes = np.repeat(list(_MAKES), np.diff(ends, prepend=0)).tolist()
    scatter = normal(stream_keys("fleet", np.arange(FLEET_SIZE)), 3).clip(-2.5, 2.5)
    mass = np.maximum(800, np.array([_MAKES[make][1] for make in makes]) + 300 * scatter[:, 0])
    wheelbase = np.round(1.71 + 0.00063 * mass + 0.20 * scatter[:, 1], 3)
    front = 0.576 + 0.034 * scatter[:, 2]
    axles = np.round(RATING * GRAVITY * mass[:, None] * np.stack([front, 1 - front], axis=1))
    return [
        FleetVehicle(make=make, axles=loads, spacings=(spacing,))
        for make, loads, spacing in zip(makes, axles.tolist(), wheelbase.tolist(), strict=True)
    ]


def deal(vehicles: Sequence[FleetVehicle], seed: int) -> tuple[FleetVehicle, ...]:
    """Give each vehicle its split, and shuffle them so that any first few hold all three splits in proportion."""
    splits = next(filter(_balanced, _ways_to_split([vehicle.make.casefold() for vehicle in vehicles])), None)
    if splits is None:  # too few to hold any out, so every split gets every vehicle
        splits, vehicles = [*_PLACES] * len(vehicles), [vehicle for vehicle in vehicles for _ in _PLACES]
    luck = uniform(stream_keys("shuffle", seed), len(vehicles))
    place = np.empty(len(vehicles))
    for split in SPLITS:
        own = np.flatnonzero(np.array(splits) == split)
        place[own[np.argsort(luck[own], kind="stable")]] = np.arange(len(own)) / len(own)
    return tuple(vehicles[i].model_copy(update={"split": splits[i]}) for i in np.lexsort((luck, place)))


def _ways_to_split(makes: list[str]) -> Iterator[list[Split]]:
    """From the best to the last resort: the paper's Table 1, whole makes by size, single vehicles."""
    if all(makes):
        if 2 * sum(map({make.casefold() for make in _MAKES}.__contains__, makes)) > len(makes):
            yield [SPLITS[(make >= "i") + (make >= "me")] for make in makes]  # Table 1 cuts the alphabet here
        filled, split_of = dict.fromkeys(SPLITS, 0.0), {}
        for make, count in Counter(sorted(makes)).most_common():
            split_of[make] = emptiest = min(SPLITS, key=filled.__getitem__)
            filled[emptiest] += count / _PLACES.count(emptiest)
        yield [split_of[make] for make in makes]
    if len(makes) >= _FEWEST_TO_HOLD_OUT:
        yield [_PLACES[i % len(_PLACES)] for i in range(len(makes))]


def _balanced(splits: list[Split]) -> bool:
    return min(map(splits.count, SPLITS)) >= _SMALLEST_SPLIT * len(splits) and 4 * splits.count("train") >= len(splits)
