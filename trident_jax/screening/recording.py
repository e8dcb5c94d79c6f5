"""A logger's file or a Record, reduced to the run's channels."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sim.errors import InputError
from trident_jax.datasets.recipe import Recipe
from trident_jax.records.channels import ChannelMap, loose_ends, wire_up
from trident_jax.records.loggers import Block, Logger, open_logger
from trident_jax.records.record import Record
from trident_jax.screening.typical import moving_channels
from trident_jax.wording import listed

_LARGEST_WINDOW = 1 << 25  # values, at the logger's rate


class Recording(NamedTuple):
    name: str
    rate: float
    start: datetime | None
    channels: Int[np.ndarray, " wired"]  # places among the run's moving channels, ascending
    scales: Float[np.ndarray, " wired"]  # to m/s²
    blocks: Iterable[Block]
    notes: list[str]  # grows as the blocks are read


def open_recording(record: Path | Record, recipe: Recipe, channel_map: ChannelMap, slowest: float) -> Recording:
    """`slowest` is the lowest rate that serves, as a share of the recipe's."""
    source: Record | Logger
    if isinstance(record, Record):
        _require_shape(record)
        source, name, units, notes = record, record.name, [""] * len(record.channels), []
    else:
        source = logger = open_logger(record, channel_map.dates, channel_map.rate, channel_map.time)
        name, units, notes = str(record), list(logger.units), logger.notes
    wires, known = wire_up(name, source.channels, units, recipe.bridge, channel_map), moving_channels(recipe)
    places = [place for place, channel in enumerate(known) if channel in wires]
    if not places:
        raise InputError(f"{name}: has none of the run's channels, such as {known[-1]}. Add them.")
    if others := sorted(wires.keys() - recipe.model.accelerometers.names):
        notes.append(f"the run has no sensor at {listed(others)}; train with them in [sensors] to use them")
    notes += loose_ends(source.channels, wires, recipe.bridge, channel_map)
    _require_rate(name, source.rate, slowest * recipe.rate, _LARGEST_WINDOW / (recipe.duration * len(places)))
    columns, scales = zip(*(wires[known[place]] for place in places), strict=True)
    blocks = [Block(0, record.arranged(columns)[0])] if isinstance(record, Record) else logger.blocks(columns)
    return Recording(name, source.rate, source.start, np.array(places), np.array(scales), blocks, notes)


def _require_shape(record: Record) -> None:
    if np.ndim(record.values) != 2 or np.shape(record.values)[1] != len(record.channels):
        raise InputError(
            f"{record.name}: names {len(record.channels)} channels, and its values have the shape "
            f"{np.shape(record.values)}. Give an array of (time, channel)."
        )


def _require_rate(name: str, rate: float, least: float, most: float) -> None:
    if not rate >= 0.98 * least:
        raise InputError(
            f"{name}: sampled at {rate:g} Hz, and this run needs {least:g} Hz or more. "
            f"Train a run for this logger, on a data set from `trident simulate --rate {rate:g}`."
        )
    if rate > most:
        raise InputError(
            f"{name}: sampled at {rate:g} Hz, and the limit for this many channels is {most:,.0f} Hz. "
            "Check its times, or decimate it."
        )
