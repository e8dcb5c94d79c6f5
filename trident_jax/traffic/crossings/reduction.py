"""Strain records reduced, on every core, to what the rest needs of each crossing."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from jaxtyping import Float

from sim.errors import InputError
from trident_jax.hardware import cores, one_blas_thread
from trident_jax.progress import progress
from trident_jax.traffic.checks.fatigue import RANGES_KEPT, largest_ranges
from trident_jax.traffic.crossings.vetting import Vetted, vetted, without_jumps
from trident_jax.traffic.crossings.waveforms import Layout, end_levels, share_out, windows, zeroed
from trident_jax.traffic.inputs.strain import StrainFiles
from trident_jax.traffic.inputs.wim import MAX_TRUCKS

RANGES = [f"range_{i}" for i in range(1, RANGES_KEPT + 1)]


Result = TypeVar("Result")


class Crossings(NamedTuple):
    """`table` has each record's id, time, peak, height, ends, rainflow ranges, and each gauge's area and share.

    Rejected records come last, with a `reason` and no waveform.
    """

    table: pd.DataFrame
    waveforms: Float[np.ndarray, "record time"]  # the mean of the gauges, which is what is clustered
    windows: Float[np.ndarray, "kept gauge time"]  # of the first records


def area_columns(layout: Layout) -> list[str]:
    return [f"area:{gauge}" for gauge in layout.gauges]


def share_columns(layout: Layout) -> list[str]:
    return [f"share:{gauge}" for gauge in layout.gauges]


def read_crossings(files: StrainFiles, layout: Layout, keep: int) -> Crossings:
    """All the files' crossings, with the windows of about `keep` of them."""
    tables, waveforms, kept, count = [], [], [], 0
    for part in each_chunk(files, layout, lambda part: part):
        tables.append(part.table)
        waveforms.append(part.waveforms)
        kept.append(part.windows if count < keep else part.windows[:0].copy())
        count += len(part.windows)
    table = pd.concat(tables, ignore_index=True).sort_values("reason", kind="stable", ignore_index=True)
    return Crossings(table, np.concatenate(waveforms), np.concatenate(kept))


def each_chunk(files: StrainFiles, layout: Layout, use: Callable[[Crossings], Result]) -> Iterator[Result]:
    """What `use` makes of each chunk of the files' crossings, in order. Refuses files of which none can be used."""
    usable, rejected = 0, ""

    def work(chunk: list) -> tuple[int, pd.DataFrame, Result]:
        crossings = _reduced(without_jumps(vetted(files.read(chunk), layout.gauges)), layout)
        return len(chunk), crossings.table, use(crossings)

    chunks, waiting = deque(files.chunks()), deque[Future]()
    with (
        one_blas_thread(),
        ThreadPoolExecutor(cores()) as pool,
        progress("Reading strain", len(files.paths)) as advance,
    ):
        while chunks or waiting:
            while chunks and len(waiting) < 2 * cores():  # no further ahead, so that memory stays small
                waiting.append(pool.submit(work, chunks.popleft()))
            count, table, result = waiting.popleft().result()
            usable += (table["reason"] == "").sum()
            if usable > MAX_TRUCKS:
                raise InputError(f"{files.source}: more than {MAX_TRUCKS:,} crossings. Split the files by period.")
            rejected = rejected or f"{table['id'].iloc[-1]}: {table['reason'].iloc[-1]}"
            advance(count)
            yield result
    if not usable:
        raise InputError(f"{files.source}: no record can be used. {rejected}")


def _reduced(records: Vetted, layout: Layout) -> Crossings:
    batches, rejected = records
    names = ["peak", "height", "ends", *RANGES, *area_columns(layout), *share_columns(layout)]
    numbers, times = [np.zeros((0, len(names)), np.float32)], [np.zeros(0, "datetime64[ns]")]
    aligned = [np.zeros((0, len(layout.gauges), layout.samples), np.float32)]
    for batch in batches:
        values = zeroed(batch.values)
        values *= layout.factors
        window, middle = windows(values, batch.rate, layout)
        mean = values.mean(axis=1)
        peak, ranges = peak_and_ranges(values)
        areas = window.sum(axis=-1) / layout.rate
        numbers.append(np.c_[peak, mean.max(axis=1), end_levels(mean), ranges, areas, share_out(window)])
        times.append(batch.starts + (middle * 1e9).astype("timedelta64[ns]"))
        aligned.append(window)
    blank = np.full((len(rejected), len(names)), np.nan, np.float32)
    table = pd.DataFrame(np.concatenate([*numbers, blank]), columns=names).assign(
        id=[name for batch in batches for name in batch.ids] + [item.id for item in rejected],
        time=np.concatenate([*times, np.full(len(rejected), np.datetime64("NaT", "ns"))]),
        reason=[""] * sum(len(batch.ids) for batch in batches) + [item.reason for item in rejected],
    )
    together = np.concatenate(aligned)
    return Crossings(table, together.mean(axis=1), together)


def peak_and_ranges(
    strain: Float[np.ndarray, "record gauge time"],
) -> tuple[Float[np.ndarray, " record"], Float[np.ndarray, "record cycle"]]:
    """The largest strain on any gauge, and the rainflow ranges of the gauge that swings most."""
    high, low = strain.max(axis=-1), strain.min(axis=-1)
    worst = strain[np.arange(len(strain)), (high - low).argmax(axis=1)]
    return np.maximum(high, -low).max(axis=1), largest_ranges(worst)
