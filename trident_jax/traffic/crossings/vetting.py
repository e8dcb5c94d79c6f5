"""Which records can be used: those with all the site's gauges, no long gap and no spike."""

from collections.abc import Callable
from difflib import get_close_matches

import numpy as np
from jaxtyping import Float

from trident_jax.traffic.inputs.batch import Batch, Rejected

_LONGEST_BRIDGED_GAP = 0.035  # s
_JUMP = 0.5  # of a record's range, in one step
_ABRUPT = 8  # times the steps that one in twenty exceeds, so that neither noise nor a low rate is a jump

Vetted = tuple[list[Batch], list[Rejected]]


def vetted(read: list[Batch | Rejected], gauges: tuple[str, ...]) -> Vetted:
    """The records that have `gauges`, with only those, and with a few lost samples interpolated."""
    batches, rejected = [], [item for item in read if isinstance(item, Rejected)]
    folded = {gauge.casefold(): gauge for gauge in gauges}
    for batch in (item for item in read if isinstance(item, Batch)):
        names = tuple(name if name in gauges else folded.get(name.casefold(), name) for name in batch.gauges)
        if missing := [gauge for gauge in gauges if gauge not in names]:
            spare = get_close_matches(missing[0], set(names) - set(gauges), 1, 0)
            advice = f"; if it is {spare[0]!r}, pass --column '{spare[0]}={missing[0]}'" if spare else ""
            rejected += [Rejected(name, f"the record has no gauge {missing[0]!r}{advice}") for name in batch.ids]
        else:
            batches.append(batch._replace(gauges=names).only(gauges))
    return _sifted((batches, rejected), _gaps)


def without_jumps(records: Vetted) -> Vetted:
    """A spike, or a logger's code for a lost reading, would pass for the truck's peak and swamp the fatigue sum."""
    return _sifted(records, _jumps)


def _sifted(records: Vetted, faults_of: Callable[[Batch], dict[int, str]]) -> Vetted:
    kept, rejected = [], list(records[1])
    for batch in records[0]:
        faults = faults_of(batch)
        rejected += [Rejected(batch.ids[row], reason) for row, reason in faults.items()]
        if rows := [row for row in range(len(batch.ids)) if row not in faults]:
            kept.append(batch.take(rows) if faults else batch)
    return kept, rejected


def _gaps(batch: Batch) -> dict[int, str]:
    broken = np.flatnonzero(~np.isfinite(batch.values.sum(axis=(1, 2)))).tolist()
    return {row: reason for row in broken if (reason := _bridge_gaps(batch.values[row], batch.rate, batch.gauges))}


def _bridge_gaps(record: Float[np.ndarray, "gauge time"], rate: float, gauges: tuple[str, ...]) -> str:
    """Interpolate across a few lost samples, in place, or say why the record cannot be used."""
    for gauge, values in zip(gauges, record, strict=True):
        known = np.flatnonzero(np.isfinite(values))
        gap = (np.diff(known, prepend=-1, append=len(values)).max() - 1) / rate
        if gap > _LONGEST_BRIDGED_GAP:
            return f"the record has a gap of {gap:.2f} s in {gauge}: lost rows, or cells that are not plain numbers"
        values[:] = np.interp(np.arange(len(values)), known, values[known])
    return ""


def _jumps(batch: Batch) -> dict[int, str]:
    """Only on the gauge that swings most, since that one gives the peak."""
    swings = np.ptp(batch.values, axis=2)
    worst = swings.argmax(axis=1)
    steps = np.abs(np.diff(batch.values[np.arange(len(worst)), worst]))
    return {
        row: f"the record has a spike or a step in {batch.gauges[worst[row]]}"
        for row in np.flatnonzero(steps.max(axis=1) > _JUMP * swings.max(axis=1)).tolist()
        if steps[row].max() > _ABRUPT * np.quantile(steps[row], 0.95)
    }
