"""Strain per unit of weight, month by month.

The area under a waveform, times the truck's speed, is its weight times the area under the influence line. So
area · speed / weight is the same for every truck in a lane, until the bridge, a gauge or the WIM changes.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from trident_jax.traffic import robust
from trident_jax.traffic.crossings.reduction import area_columns
from trident_jax.traffic.crossings.waveforms import Layout
from trident_jax.traffic.trucks import months_of

ALL_GAUGES = "all gauges"
LEAST_CHANGE = 0.05  # smaller changes come with the seasons
_FEWEST_TRUCKS = 20  # in a lane and month
_FEWEST_CALIBRATED = 5
_STANDARD_ERRORS = 4
_MEDIAN_ERROR = 1.2533  # a median's standard error, over a mean's
_FEWEST_FOR_SHARES = 10  # records in a lane and month
_LEAST_SHIFT = 0.02  # of the strain, between the gauges; one gauge's gain that does this moves weights by about 4%
_WEAKEST_GAUGE = 0.25  # of the strongest in the lane; weaker ones are too noisy to follow alone


def drift(trucks: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Each lane, month and gauge's `change` from the lane's first calibrated month, and whether it is an `alert`."""
    ratios = trucks[area_columns(layout)].set_axis(layout.gauges, axis=1).mul(trucks["speed"] / trucks["gvw"], axis=0)
    ratios.insert(0, ALL_GAUGES, ratios.mean(axis=1), allow_duplicates=True)
    months, calibration = months_of(trucks), trucks["calibration"].astype(bool)
    periods = months.where(calibration | ~months.isin(months[calibration]), months + " (later)")
    rows = []
    for lane, in_lane in ratios.groupby(trucks["lane"]):
        full = {name: part for name, part in in_lane.groupby(periods) if len(part) >= _FEWEST_TRUCKS}
        since = next((name for name, part in full.items() if calibration[part.index].all()), "the calibration")
        first = full.get(since, in_lane[calibration[in_lane.index]])
        for period, now in full.items() if len(first) >= _FEWEST_CALIBRATED else ():
            rows += [
                (period, lane, gauge, len(now), change, alert, since) for gauge, change, alert in _changes(first, now)
            ]
    return pd.DataFrame(rows, columns=["month", "lane", "gauge", "trucks", "change", "alert", "since"])


def shifted(calibrated: pd.DataFrame, weighed: pd.DataFrame, layout: Layout) -> Bool[np.ndarray, " record"]:
    """Without a WIM: the records of each month in which the gauges share the strain unlike the calibration.

    Wander hides a gauge's new gain in any one record, but not in the median of many. Wander's own direction is left
    out, since traffic that keeps further to one side is weighed as before.
    """
    months, moved = months_of(weighed), set()
    sound = weighed["reason"] == ""
    for (lane, month), records in weighed[sound].groupby([weighed["lane"], months]):
        then, now = _shares(calibrated[calibrated["lane"] == lane], layout), _shares(records, layout)
        if len(then) >= _FEWEST_TRUCKS and len(now) >= _FEWEST_FOR_SHARES:
            usual = np.median(then, axis=0)
            across = np.linalg.svd(then - usual, full_matrices=False)[2][1:].T
            scatter = np.linalg.norm([robust.spread(values) for values in ((then - usual) @ across).T])
            error = _MEDIAN_ERROR * scatter * np.sqrt(1 / len(then) + 1 / len(now))
            shift = np.linalg.norm(np.median((now - usual) @ across, axis=0))
            if shift > max(_LEAST_SHIFT, _STANDARD_ERRORS * error):
                moved.add(month)
    return months.isin(moved).to_numpy()


def _shares(records: pd.DataFrame, layout: Layout) -> Float[np.ndarray, "record gauge"]:
    areas = records[area_columns(layout)].to_numpy(float)
    return areas / np.abs(areas).sum(axis=1, keepdims=True)


def _changes(first: pd.DataFrame, now: pd.DataFrame) -> Iterator[tuple[str, float, bool]]:
    usual = first.median().abs()
    for gauge in usual.index[usual >= _WEAKEST_GAUGE * usual.max()]:
        change = now[gauge].median() / first[gauge].median() - 1
        error = np.hypot(_error_of_median(now[gauge]), _error_of_median(first[gauge])) / usual[gauge]
        yield gauge, change, abs(change) > max(LEAST_CHANGE, _STANDARD_ERRORS * error)


def _error_of_median(values: pd.Series) -> float:
    return _MEDIAN_ERROR * robust.spread(values.to_numpy()) / np.sqrt(len(values))
