"""Ledgers put together, with no truck counted twice."""

import numpy as np
import pandas as pd

from trident_jax.traffic.ledger.joining import HALVES, stacked

_CLOCKS_APART = pd.Timedelta(hours=27)  # at most


def merged(before: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Both, with no truck twice. A truck that lacked one of its two halves before gives way to the whole one."""
    whole = new[new.reindex(columns=["height", "line"]).notna().all(axis=1)]
    before = before[~(before["reason"].isin(HALVES) & _among(before, whole))]
    return stacked([before, new[~_among(new, before)]])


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
