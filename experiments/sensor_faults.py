"""Mistakes in mounting, cabling and units, made on purpose in simulated records."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from trident_jax.records.record import Record

Random = np.random.Generator
Fault = Callable[[Record, Random], tuple[Record, list[str]]]  # also gives the channels that it spoils

_NOISE = 0.0055  # m/s², of the default sensors at 1 kHz


def altered(record: Record, channels: Sequence[str], change: Callable[[np.ndarray], np.ndarray | float]) -> Record:
    """`change` takes the (time, channel) values of `channels`."""
    values, columns = record.values.copy(), [record.channels.index(name) for name in channels]
    values[:, columns] = change(values[:, columns])
    return replace(record, values=values)


def _fault(choose: Callable[[Record, Random], list[str]], change: Callable[[np.ndarray], np.ndarray | float]) -> Fault:
    def make(record: Record, random: Random) -> tuple[Record, list[str]]:
        channels = choose(record, random)
        return altered(record, channels, change), channels

    return make


def _one(record: Record, random: Random) -> list[str]:
    return [record.channels[random.integers(len(record.channels))]]


def _two(record: Record, random: Random) -> list[str]:
    """Up to four columns apart, as on a terminal strip."""
    first = random.integers(len(record.channels))
    return [record.channels[i % len(record.channels)] for i in (first, first + random.integers(1, 5))]


def _half(record: Record, random: Random) -> list[str]:
    """As on the first of two loggers."""
    return list(record.channels[: len(record.channels) // 2])


def _sensors(axes: str, count: int | None = 1) -> Callable[[Record, Random], list[str]]:
    """These axes of `count` nodes, or of all that have them."""

    def choose(record: Record, random: Random) -> list[str]:
        nodes = dict.fromkeys(name[:-2] for name in record.channels)
        whole = [node for node in nodes if all(f"{node}.{axis}" in record.channels for axis in axes)]
        return [f"{node}.{axis}" for node in random.permutation(whole)[:count] for axis in axes]

    return choose


def _in_pairs(values: np.ndarray) -> np.ndarray:
    return values[:, np.arange(values.shape[1]) ^ 1]


def _noise(values: np.ndarray) -> np.ndarray:
    return _NOISE * np.random.default_rng(0).standard_normal(values.shape)


CHANNEL_FAULTS = {
    "constant": _fault(_one, lambda values: 0.1),
    "only noise": _fault(_one, _noise),
    "clipped at half its peak": _fault(_one, lambda v: np.clip(v, -np.abs(v).max() / 2, np.abs(v).max() / 2)),
    "a gap of 10 samples": _fault(_one, lambda v: np.where(np.arange(len(v))[:, None] // 10 == 150, np.nan, v)),
    "reversed": _fault(_one, np.negative),
    "in g": _fault(_one, lambda values: values / 9.81),
    "9.81 times too large": _fault(_one, lambda values: 9.81 * values),
    "in mm/s²": _fault(_one, lambda values: 1000 * values),
    "twice too large": _fault(_one, lambda values: 2 * values),
    "30% too small": _fault(_one, lambda values: 0.7 * values),
    "two cables swapped": _fault(_two, _in_pairs),
    "a sensor upside down": _fault(_sensors("yz"), np.negative),
    "a sensor turned by 90°": _fault(_sensors("xy"), lambda values: _in_pairs(values) * [1, -1]),
    "a sensor in g": _fault(_sensors("xyz"), lambda values: values / 9.81),
    "two sensors swapped": _fault(_sensors("xyz", 2), lambda values: np.roll(values, 3, axis=1)),
}
RECORD_FAULTS = {
    "all only noise": _fault(lambda record, _: list(record.channels), _noise),
    "all in g": _fault(lambda record, _: list(record.channels), lambda values: values / 9.81),
    "all 9.81 times too large": _fault(lambda record, _: list(record.channels), lambda values: 9.81 * values),
    "every x in g": _fault(_sensors("x", None), lambda values: values / 9.81),
    "every y in g": _fault(_sensors("y", None), lambda values: values / 9.81),
    "every z in g": _fault(_sensors("z", None), lambda values: values / 9.81),
    "half of the channels in g": _fault(_half, lambda values: values / 9.81),
    "half of the channels reversed": _fault(_half, np.negative),
    "every x reversed": _fault(_sensors("x", None), np.negative),
    "every y reversed": _fault(_sensors("y", None), np.negative),
    "every z reversed": _fault(_sensors("z", None), np.negative),
    "x and y swapped": _fault(_sensors("xy", None), _in_pairs),
    "x and z swapped": _fault(_sensors("xz", None), _in_pairs),
    "y and z swapped": _fault(_sensors("yz", None), _in_pairs),
}
