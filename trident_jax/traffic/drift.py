"""Strain per unit of weight, month by month.

The area under a waveform, times the truck's speed, is its weight times the area under the influence line. So
area · speed / weight is the same for every truck in a lane, until the bridge, a gauge or the WIM changes.
"""

import numpy as np
import pandas as pd

from trident_jax.traffic import robust
from trident_jax.traffic.inputs.crossings import area_columns
from trident_jax.traffic.inputs.waveforms import Layout

ALL_GAUGES = "all gauges"
LEAST_CHANGE = 0.05  # smaller changes come with the seasons
_FEWEST_TRUCKS = 20  # in a lane and month
_STANDARD_ERRORS = 4
_WEAKEST_GAUGE = 0.25  # of the strongest in the lane; weaker ones are too noisy to follow alone


def drift(trucks: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Each lane, month and gauge's `change` from the lane's first month, and whether it raises an `alert`."""
    ratios = trucks[area_columns(layout)].set_axis(layout.gauges, axis=1).mul(trucks["speed"] / trucks["gvw"], axis=0)
    ratios.insert(0, ALL_GAUGES, ratios.mean(axis=1), allow_duplicates=True)
    rows = []
    for lane, in_lane in ratios.groupby(trucks["lane"]):
        months = [
            group for group in in_lane.groupby(trucks["time"].dt.to_period("M")) if len(group[1]) >= _FEWEST_TRUCKS
        ]
        for month, now in months:
            first = months[0][1]
            usual = first.median().abs()
            for gauge in usual.index[usual >= _WEAKEST_GAUGE * usual.max()]:
                change = now[gauge].median() / first[gauge].median() - 1
                error = np.hypot(*(_error_of_median(part[gauge].to_numpy()) for part in (now, first))) / usual[gauge]
                alert = abs(change) > max(LEAST_CHANGE, _STANDARD_ERRORS * error)
                rows.append((str(month), lane, gauge, len(now), change, alert, str(months[0][0])))
    return pd.DataFrame(rows, columns=["month", "lane", "gauge", "trucks", "change", "alert", "since"])


def _error_of_median(values: np.ndarray) -> float:
    return 1.2533 * robust.spread(values) / np.sqrt(len(values))
