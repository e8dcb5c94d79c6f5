"""The ledger: one row for each WIM row, with its record's figures, and one for each record that has no WIM row.

`reason` says why a row is set aside, and is empty for a sound one. `record` is its place among the crossings, or -1.
"""

import numpy as np
import pandas as pd

from trident_jax.progress import say
from trident_jax.traffic.crossings.reduction import area_columns, share_columns
from trident_jax.traffic.crossings.waveforms import Layout
from trident_jax.traffic.inputs.wim import Wim
from trident_jax.traffic.ledger.pairing import pair, repeated
from trident_jax.traffic.ledger.screening import (
    NO_CROSSING,
    NOT_AT_REST,
    Limits,
    company_reasons,
    first_reason,
    require_same_trucks,
    wim_reasons,
)

_TEXT = ("lane", "class", "truck_type", "photo")
_NO_RECORD, _NO_ROW = HALVES = "no strain record", "no WIM row"


def join(wim: Wim, records: pd.DataFrame, layout: Layout, limits: Limits, clock_offset: float | None) -> pd.DataFrame:
    trucks = wim.trucks
    rows, offset = pair(trucks, records, clock_offset)
    if offset is not None:
        say(f"Joined by time: the middle of a crossing is {offset:+.1f} s from its WIM time.")
    paired = records.reindex(rows).reset_index(drop=True)
    shared = repeated(rows, records["id"]) & (offset is None)
    reason = first_reason(
        wim_reasons(trucks, limits, wim.units),
        np.where(shared, "its id is repeated, so its record cannot be told", ""),
        paired["reason"].fillna(_NO_RECORD),
        np.where(paired["ends"] > limits.end_limit, NOT_AT_REST, ""),
        np.where(paired["height"] > 0, "", NO_CROSSING),
    )
    sound = reason == ""
    areas, shares = (paired.loc[sound, columns(layout)].to_numpy() for columns in (area_columns, share_columns))
    require_same_trucks(trucks[sound], areas, paired.loc[sound, "peak"].to_numpy())
    reason[sound] = company_reasons(trucks[sound], areas, shares)
    measured = paired.drop(columns=["id", "time", "reason"])
    ledger = trucks.join(measured).assign(time=trucks["time"].fillna(paired["time"]), reason=reason, record=rows)
    alone = records.drop(index=np.unique(rows[rows >= 0]))
    alone = alone.assign(reason=alone["reason"].replace("", _NO_ROW), record=alone.index)
    return stacked([ledger, alone]).drop(columns=share_columns(layout))


def stacked(ledgers: list[pd.DataFrame]) -> pd.DataFrame:
    ledger = pd.concat([part for part in ledgers if len(part)], ignore_index=True)
    text = [name for name in ledger if name in _TEXT or name.startswith("cluster")]
    return ledger.fillna(dict.fromkeys(text, "")).astype({"reason": str})


def set_aside(ledger: pd.DataFrame) -> pd.DataFrame:
    rows = ledger[ledger["reason"] != ""].reindex(columns=["id", "line", "reason"])
    return rows.assign(line=[None if pd.isna(line) else str(int(line)) for line in rows["line"]])
