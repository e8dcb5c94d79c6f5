"""Strain records reduced, on every core, to what the rest needs of each crossing."""

import os
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from difflib import get_close_matches
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from sim.errors import InputError
from trident_jax.progress import progress, say
from trident_jax.traffic.fatigue import RANGES_KEPT, largest_ranges
from trident_jax.traffic.inputs.strain import Rejected, StrainFiles
from trident_jax.traffic.inputs.waveforms import (
    Batch,
    Layout,
    end_levels,
    share_out,
    survey,
    window_for,
    windows,
    zeroed,
)

RANGES = [f"range_{i}" for i in range(1, RANGES_KEPT + 1)]
MAX_GAUGES = 256

_SURVEYED = 250  # records, from which a site's layout is settled
_LONGEST_BRIDGED_GAP = 0.035  # s
_MICROSTRAIN = re.compile(r"(µ|μ|u|micro) ?(ε|ɛ|e|eps|s|str|strain|m/m|in/in)s?", re.IGNORECASE)
_STRAIN = re.compile(r"ε|strain|m/m|in/in", re.IGNORECASE)
_USUAL_PEAK = (2.5, 3000.0)  # µε; outside this, numbers without a unit are not microstrain

Result = TypeVar("Result")


class Crossings(NamedTuple):
    """`table` has each record's id, time, peak, height, ends, rainflow ranges, and each gauge's area and share.

    Rejected records come last, with a `reason` and no waveform.
    """

    table: pd.DataFrame
    waveforms: Float[np.ndarray, "record time"]  # the mean of the gauges, which is what is clustered
    windows: Float[np.ndarray, "kept gauge time"]  # of the first records

    @classmethod
    def joined(cls, parts: Iterable["Crossings"], keep: int) -> "Crossings":
        """One after another, with the windows of about `keep` records."""
        tables, waveforms, kept, count = [], [], [], 0
        for part in parts:
            tables.append(part.table)
            waveforms.append(part.waveforms)
            kept.append(part.windows if count < keep else part.windows[:0].copy())
            count += len(part.windows)
        table = pd.concat(tables, ignore_index=True).sort_values("reason", kind="stable", ignore_index=True)
        return cls(table, np.concatenate(waveforms), np.concatenate(kept))


def area_columns(layout: Layout) -> list[str]:
    return [f"area:{gauge}" for gauge in layout.gauges]


def share_columns(layout: Layout) -> list[str]:
    return [f"share:{gauge}" for gauge in layout.gauges]


def learn_layout(files: StrainFiles, gauges: Sequence[str], microstrain_per_unit: float | None, slack: float) -> Layout:
    """Settle the gauges, their signs and unit, and the window. A name in `gauges` may start with its sign."""
    read: list[Batch | Rejected] = []
    for chunk in files.chunks():
        read += files.read(chunk)
        if sum(len(batch.ids) for batch in read if isinstance(batch, Batch)) >= _SURVEYED:
            break
    given = {name.removeprefix("-").removeprefix("+"): {"-": -1.0, "+": 1.0}.get(name[0]) for name in gauges}
    names = tuple(given) or _working_gauges(files, read)
    batches = _usable(files, read, names)
    found = survey(batches)
    signs = np.array([given.get(name) or sign for name, sign in zip(names, found.signs, strict=True)])
    scale = microstrain_per_unit or _microstrain_per_unit(batches[0].units, float(found.peaks.max()))
    return Layout(names, tuple(signs.tolist()), *window_for(batches, signs, slack), scale)


def each_chunk(files: StrainFiles, layout: Layout, use: Callable[[Crossings], Result]) -> Iterator[Result]:
    """What `use` makes of each chunk of the files' crossings, in order. Refuses files of which none can be used."""
    usable, rejected = 0, ""

    def work(chunk: list) -> tuple[int, pd.DataFrame, Result]:
        crossings = _reduced(_sorted_out(files.read(chunk), layout.gauges), layout)
        return len(chunk), crossings.table, use(crossings)

    cores, waiting = os.cpu_count() or 1, deque[Future]()
    chunks = deque(files.chunks())
    with (
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(cores) as pool,
        progress("Reading strain", len(files.paths)) as advance,
    ):
        while chunks or waiting:
            while chunks and len(waiting) < 2 * cores:  # no further ahead, so that memory stays small
                waiting.append(pool.submit(work, chunks.popleft()))
            count, table, result = waiting.popleft().result()
            usable += (table["reason"] == "").sum()
            rejected = rejected or f"{table['id'].iloc[-1]}: {table['reason'].iloc[-1]}"
            advance(count)
            yield result
    if not usable:
        raise InputError(f"{files.source}: no record can be used. {rejected}")


def _working_gauges(files: StrainFiles, read: list[Batch | Rejected]) -> tuple[str, ...]:
    """The channels of most records, less those that are empty or never respond."""
    votes = Counter(
        tuple(gauge for gauge, empty in zip(batch.gauges, blank, strict=True) if not empty)
        for batch in read
        if isinstance(batch, Batch)
        for blank in np.isnan(batch.values).all(axis=2)
    )
    names = votes.most_common(1)[0][0] if votes else ()
    alive = survey(_usable(files, read, names)).alive
    if not alive.any():
        raise InputError(f"{files.source}: no channel rises and returns as a gauge does. Name yours with --gauges.")
    if not alive.all():
        say(f"Left out {', '.join(np.array(names)[~alive])}: no response to trucks. --gauges chooses the gauges.")
    return tuple(np.array(names)[alive].tolist())


def _usable(files: StrainFiles, read: list[Batch | Rejected], gauges: tuple[str, ...]) -> list[Batch]:
    if len(gauges) > MAX_GAUGES:
        raise InputError(f"{files.source}: {len(gauges)} channels. Choose {MAX_GAUGES} at most, with --gauges.")
    batches, rejected = _sorted_out(read, gauges)
    if not batches:
        raise InputError(f"{files.source}: no record can be used. {rejected[0].id}: {rejected[0].reason}")
    return batches


def _microstrain_per_unit(units: Sequence[str], peak: float) -> float | None:
    if all(_MICROSTRAIN.fullmatch(unit) for unit in units):
        return 1.0
    if all(_STRAIN.fullmatch(unit) for unit in units) and peak < 0.01:
        return 1e6
    if not any(units) and _USUAL_PEAK[0] <= peak <= _USUAL_PEAK[1]:
        return 1.0
    if len(set(units)) > 1:
        raise InputError(f"The channels have different units ({', '.join(set(units))}). Choose some with --gauges.")
    say(
        f"Peaks are about {peak:.3g} {units[0] or 'units'}, so the strain is taken to be raw. Clusters and weights "
        "do not mind; peaks in µε and fatigue need --microstrain-per-unit."
    )
    return None


def _sorted_out(read: list[Batch | Rejected], gauges: tuple[str, ...]) -> tuple[list[Batch], list[Rejected]]:
    batches, rejected = [], [item for item in read if isinstance(item, Rejected)]
    folded = {gauge.casefold(): gauge for gauge in gauges}
    for batch in (item for item in read if isinstance(item, Batch)):
        names = (name if name in gauges else folded.get(name.casefold(), name) for name in batch.gauges)
        batch = batch._replace(gauges=tuple(names))
        if missing := [gauge for gauge in gauges if gauge not in batch.gauges]:
            spare = get_close_matches(missing[0], set(batch.gauges) - set(gauges), 1, 0)
            advice = f"; if it is {spare[0]!r}, pass --column '{spare[0]}={missing[0]}'" if spare else ""
            rejected += [Rejected(name, f"the record has no gauge {missing[0]!r}{advice}") for name in batch.ids]
            continue
        batch = batch.only(gauges)
        whole = np.isfinite(batch.values.sum(axis=(1, 2)))
        for row in np.flatnonzero(~whole):
            if reason := _bridge_gaps(batch.values[row], batch.rate, gauges):
                rejected.append(Rejected(batch.ids[row], reason))
            whole[row] = not reason
        if whole.all():
            batches.append(batch)
        elif whole.any():
            ids = np.array(batch.ids, object)[whole].tolist()
            batches.append(batch._replace(ids=ids, values=batch.values[whole], starts=batch.starts[whole]))
    return batches, rejected


def _bridge_gaps(record: Float[np.ndarray, "gauge time"], rate: float, gauges: tuple[str, ...]) -> str:
    """Interpolate across a few lost samples, in place, or say why the record cannot be used."""
    for gauge, values in zip(gauges, record, strict=True):
        known = np.flatnonzero(np.isfinite(values))
        gap = (np.diff(known, prepend=-1, append=len(values)).max() - 1) / rate
        if gap > _LONGEST_BRIDGED_GAP:
            return f"the record has a gap of {gap:.2f} s in {gauge}"
        values[:] = np.interp(np.arange(len(values)), known, values[known])
    return ""


def _reduced(read: tuple[list[Batch], list[Rejected]], layout: Layout) -> Crossings:
    batches, rejected = read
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
