"""The ledger: one row for each WIM row, with its record's figures, and one for each record that has no WIM row.

`reason` says why a row is set aside, and is empty for a sound one. `record` is its place among the crossings, or -1.
"""

import numpy as np
import pandas as pd

from trident_jax.progress import say
from trident_jax.traffic.inputs.crossings import area_columns, share_columns
from trident_jax.traffic.inputs.pairing import pair
from trident_jax.traffic.inputs.screening import NOT_AT_REST, Limits, company_reasons, first_reason, wim_reasons
from trident_jax.traffic.inputs.waveforms import Layout
from trident_jax.traffic.inputs.wim import Wim

_TEXT = ("lane", "class", "truck_type", "photo")
_NO_RECORD, _NO_ROW = _HALVES = "no strain record", "no WIM row"
_CLOCKS_APART = pd.Timedelta(hours=27)  # at most


def join(wim: Wim, records: pd.DataFrame, layout: Layout, limits: Limits, clock_offset: float | None) -> pd.DataFrame:
    trucks = wim.trucks
    rows, offset = pair(trucks, records, clock_offset)
    if offset is not None:
        say(f"Joined by time: the middle of a crossing is {offset:+.1f} s from its WIM time.")
    paired = records.reindex(rows).reset_index(drop=True)
    shared = pd.Series(rows).duplicated(keep=False) & (rows >= 0)
    reason = first_reason(
        wim_reasons(trucks, limits, wim.units),
        np.where(shared, "its id is repeated, so its record cannot be told", ""),
        paired["reason"].fillna(_NO_RECORD),
        np.where(paired["ends"] > limits.end_limit, NOT_AT_REST, ""),
        np.where(paired["height"] > 0, "", "the record shows no crossing"),
    )
    sound = reason == ""
    areas, shares = (paired.loc[sound, columns(layout)].to_numpy() for columns in (area_columns, share_columns))
    reason[sound] = company_reasons(trucks[sound], areas, shares)
    measured = paired.drop(columns=["id", "time", "reason"])
    ledger = trucks.join(measured).assign(time=trucks["time"].fillna(paired["time"]), reason=reason, record=rows)
    alone = records.drop(index=np.unique(rows[rows >= 0]))
    alone = alone.assign(reason=alone["reason"].replace("", _NO_ROW), record=alone.index)
    return _stacked([ledger, alone]).drop(columns=share_columns(layout))


def merged(before: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Both, with no truck twice. A truck that lacked one of its two halves before gives way to the whole one."""
    whole = new[new.reindex(columns=["height", "line"]).notna().all(axis=1)]
    before = before[~(before["reason"].isin(_HALVES) & _among(before, whole))]
    return _stacked([before, new[~_among(new, before)]])


def _among(rows: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    """Ids alone will not do, since many WIM systems start them again each month."""
    found = np.zeros(len(rows), bool)
    for key in (["time"], ["peak"], ["gvw", "speed", "length", "axle_1"]):
        ours, theirs = (table.reindex(columns=["id", *key]).dropna() for table in (rows, others))
        if len(ours) and len(theirs):
            theirs = theirs.assign(then=others["time"]).drop_duplicates()
            pairs = ours.assign(now=rows["time"]).reset_index().merge(theirs)
            found |= rows.index.isin(pairs.loc[~((pairs["now"] - pairs["then"]).abs() > _CLOCKS_APART), "index"])
    unread = rows["time"].isna() & rows["peak"].isna()
    return found | (unread & (rows["id"] + rows["reason"]).isin(others["id"] + others["reason"])).to_numpy()


def _stacked(ledgers: list[pd.DataFrame]) -> pd.DataFrame:
    ledger = pd.concat([part for part in ledgers if len(part)], ignore_index=True)
    text = [name for name in ledger if name in _TEXT or name.startswith("cluster")]
    return ledger.fillna(dict.fromkeys(text, "")).astype({"reason": str})
