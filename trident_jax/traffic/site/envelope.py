"""The trucks that a site was calibrated on, outside of which its answers are flagged."""

import numpy as np
import pandas as pd

from trident_jax.traffic.site.stored import Site
from trident_jax.traffic.trucks import axle_loads, axle_offsets

_MARGIN = 1.12  # by which a truck may lie outside those calibrated
_WORDS = {
    "gvw": ("lighter", "heavier"),
    "speed": ("slower", "faster"),
    "wheelbase": ("shorter", "longer"),
    "heaviest_axle": ("with lighter axles", "with a heavier axle"),
    "axles": ("with fewer axles", "with more axles"),
}


def envelope_of(trucks: pd.DataFrame) -> dict[str, list[float]]:
    return {name: [float(values.min()), float(values.max())] for name, values in extents(trucks).items()}


def extents(trucks: pd.DataFrame) -> dict[str, np.ndarray]:
    plain = {name: trucks[name].to_numpy(float) for name in ("gvw", "speed", "axles")}
    return plain | {"wheelbase": axle_offsets(trucks)[:, -1], "heaviest_axle": axle_loads(trucks).max(axis=1)}


def outside(site: Site, features: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    flags = {}
    for name, values in features.items():
        (least, greatest), (below, above) = site.envelope[name], _WORDS[name]
        margin = 1 if name == "axles" else _MARGIN
        flags[f"{below} than any truck calibrated"] = values < least / margin
        flags[f"{above} than any truck calibrated"] = values > greatest * margin
    return flags
