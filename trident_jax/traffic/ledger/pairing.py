"""Which strain record belongs to which WIM row: by id, or by time across two clocks."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from sim.errors import InputError

_TOLERANCE = 2.5  # s between a truck's two times, once the offset is removed
_UNKNOWN_CLOCK = 26 * 3600.0  # s either way that are searched, which covers time zones
_KNOWN_CLOCK = 15.0  # s either way around a given offset, for the drive from the WIM to the bridge


def pair(
    trucks: pd.DataFrame, records: pd.DataFrame, clock_offset: float | None
) -> tuple[Int[np.ndarray, " truck"], float | None]:
    """Each truck's row in `records` or -1, and the offset found (s, strain less WIM) if they were joined by time."""
    if clock_offset is not None and not np.isfinite(clock_offset):
        raise InputError(f"--clock-offset {clock_offset}: give the logger's clock less the WIM's, in s.")
    by_id = _by_id(trucks["id"], records["id"])
    timed = trucks["time"].notna().any() and records["time"].notna().any()
    certain = (by_id >= 0) & ~repeated(by_id, records["id"])
    if certain.sum() > 0.2 * min(len(trucks), len(records)) if timed else (by_id >= 0).any():
        return by_id, None
    if not timed:
        raise InputError(
            f"No strain file is named after a WIM id (the first file is {records['id'].iloc[0]!r}, and the first id "
            f"{trucks['id'].iloc[0]!r}), and they cannot be joined by time. Name each file <id>.csv, or give both "
            "inputs time stamps."
        )
    origin = trucks["time"].min()
    passed, recorded = ((table["time"] - origin).dt.total_seconds().to_numpy() for table in (trucks, records))
    offset = _offset(passed, recorded, trucks["gvw"].to_numpy(), records["peak"].to_numpy(), clock_offset)
    return _nearest_pairs(passed + offset, recorded), offset


def repeated(rows: Int[np.ndarray, " truck"], names: pd.Series) -> Bool[np.ndarray, " truck"]:
    """Of trucks paired by id: whether another truck, or another record, has that id too."""
    return (rows >= 0) & (
        pd.Series(rows).duplicated(keep=False).to_numpy() | names.duplicated(keep=False).to_numpy()[rows]
    )


def _by_id(ids: pd.Series, names: pd.Series) -> Int[np.ndarray, " truck"]:
    """A spreadsheet drops the zeros that lead an id, so 41 finds 0041 where no other row claims that record."""
    rows = pd.Series(np.arange(len(names)), names).loc[lambda rows: ~rows.index.duplicated()]
    spare = rows[~rows.index.isin(ids) & rows.index.str.fullmatch(r"0\d+")]
    spare = spare.set_axis(spare.index.str.replace(r"^0+(\d)", r"\1", regex=True))
    return ids.map(rows).fillna(ids.map(spare[~spare.index.duplicated(keep=False)])).fillna(-1).to_numpy(int)


def _offset(passed: np.ndarray, recorded: np.ndarray, gvw: np.ndarray, peak: np.ndarray, given: float | None) -> float:
    """The offset at which most trucks have a record, and heavy trucks have large ones."""
    best, best_score = 0.0, 0.0
    for offset in _common_differences(passed, recorded, given):
        rows = _nearest_pairs(passed + offset, recorded)
        found = (rows >= 0) & np.isfinite(gvw + peak[rows])
        if found.sum() >= 2:
            agreement = np.nan_to_num(pd.Series(gvw[found]).rank().corr(pd.Series(peak[rows[found]]).rank()))
            if (score := found.sum() * (1 + agreement) / 2) > best_score:
                best, best_score = float(np.median(recorded[rows[found]] - passed[found])), score
    overlapping = (passed + best >= np.nanmin(recorded) - _TOLERANCE) & (
        passed + best <= np.nanmax(recorded) + _TOLERANCE
    )
    if best_score <= 0.4 * min(overlapping.sum(), np.isfinite(recorded).sum()):
        raise InputError(
            "The WIM's times and the strain records' do not match at any clock offset "
            + ("within 26 hours. Pass" if given is None else f"near {given:g} s. Leave out or correct")
            + " --clock-offset (the logger's clock less the WIM's, in s), and check that both cover the same days."
        )
    return best


def _common_differences(passed: np.ndarray, recorded: np.ndarray, given: float | None) -> Float[np.ndarray, " offset"]:
    centre, reach = (0.0, _UNKNOWN_CLOCK) if given is None else (given, _KNOWN_CLOCK)
    passed, recorded = np.sort(passed[np.isfinite(passed)]), recorded[np.isfinite(recorded)] - centre
    counts = np.zeros(int(2 * reach) + 3)
    for moment in recorded[:: max(len(recorded) // 300, 1)]:
        near = passed[slice(*np.searchsorted(passed, [moment - reach, moment + reach]))]
        counts[(moment - near + reach).astype(int) + 1] += 1
    counts = np.convolve(counts, [1, 1.01, 1], "same")
    summits = np.flatnonzero(
        (counts > np.roll(counts, 1)) & (counts >= np.roll(counts, -1)) & (counts > 0.7 * counts.max())
    )
    offsets = summits - reach - 0.5
    return centre + offsets[np.argsort(np.abs(offsets))[:200]]


def _nearest_pairs(passed: np.ndarray, recorded: np.ndarray) -> Int[np.ndarray, " truck"]:
    """Pairs that are each other's nearest."""
    rows, back = _nearest(passed, recorded), _nearest(recorded, passed)
    mutual = (back[rows] == np.arange(len(passed))) & (np.abs(recorded[rows] - passed) <= _TOLERANCE)
    return np.where(mutual, rows, -1)


def _nearest(moments: np.ndarray, among: np.ndarray) -> np.ndarray:
    order = np.argsort(among)[: np.isfinite(among).sum()]
    return order[np.searchsorted((among[order][1:] + among[order][:-1]) / 2, moments)]
