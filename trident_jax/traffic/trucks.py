"""Trucks as a table: `id, time, lane, class, speed, length, gvw, axles, axle_1 …, spacing_1_2 …` in kN, m and m/s."""

import re

import numpy as np
import pandas as pd
from jaxtyping import Float


def axle_columns(trucks: pd.DataFrame) -> list[str]:
    return [f"axle_{i}" for i in range(1, 1 + sum(bool(re.fullmatch(r"axle_\d+", name)) for name in trucks))]


def spacing_columns(trucks: pd.DataFrame) -> list[str]:
    return [f"spacing_{i}_{i + 1}" for i in range(1, len(axle_columns(trucks)))]


def axle_loads(trucks: pd.DataFrame) -> Float[np.ndarray, "truck axle"]:
    """kN, front first, and zero for axles that a truck lacks."""
    return trucks[axle_columns(trucks)].to_numpy(float, na_value=0.0)


def axle_offsets(trucks: pd.DataFrame) -> Float[np.ndarray, "truck axle"]:
    """m behind the front axle. Axles that a truck lacks stand with its last one."""
    return np.pad(trucks[spacing_columns(trucks)].to_numpy(float, na_value=0.0).cumsum(axis=1), ((0, 0), (1, 0)))


def with_axles(
    trucks: pd.DataFrame, loads: Float[np.ndarray, "truck axle"], spacings: Float[np.ndarray, "truck spacing"]
) -> pd.DataFrame:
    columns = {f"axle_{i}": load for i, load in enumerate(loads.T, 1)}
    columns |= {f"spacing_{i}_{i + 1}": spacing for i, spacing in enumerate(spacings.T, 1)}
    return trucks.assign(axles=(loads > 0).sum(axis=1), **columns)


def months_of(trucks: pd.DataFrame) -> pd.Series:
    months = trucks["time"].to_numpy().astype("datetime64[M]").astype(str)
    return pd.Series(months, trucks.index, name="month").replace("NaT", "undated")


def fingerprint(trucks: pd.DataFrame) -> str:
    """The same for the same trucks in the same order, wherever their photos lie."""
    rows = pd.util.hash_pandas_object(trucks.drop(columns="photo", errors="ignore"))
    return str(rows.sum())
