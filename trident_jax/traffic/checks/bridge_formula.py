"""The United States' federal weight limits (23 U.S.C. 127), with the Bridge Formula W = 500·(L·N/(N − 1) + 12·N + 36).

W is in pounds, on any N ≥ 2 consecutive axles whose outer ones are L feet apart. Permits and state exemptions, such as
those for logging trucks, are not known to it.
"""

import numpy as np
from jaxtyping import Float

from trident_jax.traffic.units import FOOT, KIP

_SINGLE, _TANDEM, _GROSS = 20.0, 34.0, 80.0  # kip
_TANDEM_SPREAD = 8.0  # ft
_SINGLE_SPREAD = 40 / 12  # ft; axles closer than this count as one


def formula_ratio(
    loads: Float[np.ndarray, "truck axle"], offsets: Float[np.ndarray, "truck axle"]
) -> Float[np.ndarray, " truck"]:
    """The largest ratio of a group of axles' load (kN) to its limit. Above 1, the truck is overweight."""
    kips, feet = loads / KIP, np.round(offsets / FOOT, 6)
    worst = kips.max(axis=1) / _SINGLE
    for count in range(2, loads.shape[1] + 1):
        groups = np.lib.stride_tricks.sliding_window_view(kips, count, axis=1)
        places = np.lib.stride_tricks.sliding_window_view(feet, count, axis=1)
        ratio = groups.sum(axis=-1) / _limit(places - places[..., :1])
        worst = np.maximum(worst, np.where(groups[..., -1] > 0, ratio, 0).max(axis=1))
    return worst


def _limit(places: Float[np.ndarray, "truck group axle"]) -> Float[np.ndarray, "truck group"]:
    count, spread = places.shape[-1], np.round(places[..., -1], 5)
    formula = 0.5 * (np.floor(spread + 0.5) * count / (count - 1) + 12 * count + 36)
    limit = np.minimum(np.ceil(2 * formula - 0.5) / 2, _GROSS)  # to the nearest 500 lb, halves downward
    if count == 4:  # two tandems 36 ft or more overall may carry 34 kip each
        tandems = (places[..., 1] <= _TANDEM_SPREAD) & (spread - places[..., 2] <= _TANDEM_SPREAD)
        limit = np.where(tandems & (spread >= 36), np.maximum(limit, 2 * _TANDEM), limit)
    return np.select([spread <= _SINGLE_SPREAD, spread <= _TANDEM_SPREAD], [_SINGLE, _TANDEM], limit)
