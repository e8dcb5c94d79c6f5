"""Which records can be used: those with all the site's gauges, and no long gap."""

from difflib import get_close_matches

import numpy as np
from jaxtyping import Float

from trident_jax.traffic.inputs.batch import Batch, Rejected

_LONGEST_BRIDGED_GAP = 0.035  # s


def vetted(read: list[Batch | Rejected], gauges: tuple[str, ...]) -> tuple[list[Batch], list[Rejected]]:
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
