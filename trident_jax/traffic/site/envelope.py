"""The trucks that a site was calibrated on, outside of which its answers are flagged."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from trident_jax.traffic.trucks import axle_loads, axle_offsets

_MARGIN = 1.12  # by which a truck may lie outside those calibrated
_LONG_TRUCK = 20.0  # m; a load within this may be one truck on any site
_WORDS = {
    "gvw": ("lighter", "heavier"),
    "speed": ("slower", "faster"),
    "wheelbase": ("shorter", "longer"),
    "heaviest_axle": ("with lighter axles", "with a heavier axle"),
    "axles": ("with fewer axles", "with more axles"),
}


Envelope = dict[str, list[float]]  # the least and greatest of each feature


def envelope_of(trucks: pd.DataFrame) -> Envelope:
    return {name: [float(values.min()), float(values.max())] for name, values in extents(trucks).items()}


def extents(trucks: pd.DataFrame) -> dict[str, np.ndarray]:
    plain = {name: trucks[name].to_numpy(float) for name in ("gvw", "speed", "axles")}
    return plain | {"wheelbase": axle_offsets(trucks)[:, -1], "heaviest_axle": axle_loads(trucks).max(axis=1)}


def outside(envelope: Envelope, features: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    flags = {}
    for name, values in features.items():
        (least, greatest), (below, above) = envelope[name], _WORDS[name]
        margin = 1 if name == "axles" else _MARGIN
        flags[f"{below} than any truck calibrated"] = values < least / margin
        flags[f"{above} than any truck calibrated"] = values > greatest * margin
    return flags


def too_long(envelope: Envelope, extent: Float[np.ndarray, " truck"]) -> Bool[np.ndarray, " truck"]:
    """Two trucks nose to tail fit a record as well as one does, but their load covers more road."""
    return extent > max(_MARGIN * envelope["wheelbase"][1], _LONG_TRUCK)
