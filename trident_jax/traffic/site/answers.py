"""`trident traffic waveform` and `truck`: a site's answers when one of its two systems is lost."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from sim.errors import InputError
from trident_jax.tables import DateOrder, write_table
from trident_jax.traffic.checks.fatigue import Detail
from trident_jax.traffic.site.estimates import Reading, damage_of, overweight_ratio, predicted, weighed
from trident_jax.traffic.site.stored import Site


def waveform(
    site: str | Path | Site,
    wim: str | Path,
    out: str | Path | None = None,
    *,
    detail: Detail | None = None,
    columns: Mapping[str, str] | None = None,
    dates: DateOrder | None = None,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Use case 1: each WIM row's cluster and peak strain, and its own waveform as `out/<id>.csv`."""
    site = Site.open(site)
    table = Reading(columns, dates).wim(site, wim)
    ledger = predicted(site, table, None if out is None else _writer(site, Path(out), overwrite))
    ledger["ratio"] = overweight_ratio(ledger)
    return [
        {"id": row["id"], "cluster": row["cluster"] or None}
        | _strain_figures(site, row)
        | {"bridge_formula_ratio": _number(row["ratio"]), "red_flags": _red_flags(site, row), "flags": row["flags"]}
        for row in _rows(site, ledger, detail, ["ratio"])
    ]


def truck(
    site: str | Path | Site,
    strain: str | Path,
    *,
    detail: Detail | None = None,
    columns: Mapping[str, str] | None = None,
    dates: DateOrder | None = None,
) -> list[dict[str, Any]]:
    """Use case 2: each record's cluster and its profile, with the truck's gross weight and speed from strain alone."""
    site = Site.open(site)
    ledger = weighed(site, Reading(columns, dates).strain(site, strain))
    profiles = dict(zip(site.framework.letters, site.framework.profiles, strict=True)) if site.framework else {}
    intervals = site.scale.interval(ledger["gvw"].to_numpy())
    return [
        {
            "id": row["id"],
            "time": None if pd.isna(row["time"]) else row["time"].isoformat(timespec="milliseconds"),
            "cluster": row["cluster"] or None,
            "gvw_kN": _number(row["gvw"]),
            "gvw_interval_kN": None if np.isnan(row["gvw"]) else [_number(end) for end in interval],
            "speed_m_s": _number(row["speed"]),
            "lane": row["lane"] or None,
        }
        | _strain_figures(site, row)
        | {"profile": profiles.get(row["cluster"]), "red_flags": _red_flags(site, row), "flags": row["flags"]}
        for row, interval in zip(_rows(site, ledger, detail, ["time", "gvw", "speed", "lane"]), intervals, strict=True)
    ]


def _rows(site: Site, ledger: pd.DataFrame, detail: Detail | None, more: list[str]) -> list[dict[str, Any]]:
    chosen = ledger[["id", "cluster", "peak", "flags", *more]]
    return chosen.assign(damage=damage_of(site, ledger, detail or Detail())).to_dict("records")


def _strain_figures(site: Site, row: dict[str, Any]) -> dict[str, Any]:
    peak = _number(row["peak"])
    if site.layout.microstrain_per_unit is None:
        return {"peak_microstrain": None, "peak_raw": peak, "fatigue_damage": None, "simulated": site.simulated}
    return {"peak_microstrain": peak, "fatigue_damage": _number(row["damage"]), "simulated": site.simulated}


def _red_flags(site: Site, row: dict[str, Any]) -> list[str]:
    """Use case 3: what makes a truck one to watch. Unlike `flags`, these cast no doubt on the estimates."""
    raised = {
        "over the federal weight limits": row.get("ratio", 0) > 1,
        "strains the bridge more than 99% of the trucks calibrated": row["peak"] > site.high_peak,
    }
    return [text for text, holds in raised.items() if holds]


def _number(value: float) -> float | None:
    return float(f"{value:.5g}") if np.isfinite(value) else None


def _writer(site: Site, out: Path, overwrite: bool) -> Callable[[pd.Series, np.ndarray], None]:
    if out.is_file() or (any(out.glob("*")) and not overwrite):
        raise InputError(f"{out}: already holds files. Choose a new folder, or pass --overwrite to write into it.")
    layout, used = site.layout, Counter[str]()
    time, signs = np.round(np.arange(layout.samples) / layout.rate, 6).tolist(), np.array(layout.signs)[:, None]

    def write(ids: pd.Series, strain: Float[np.ndarray, "truck gauge time"]) -> None:
        digits = 4 - int(np.log10(site.high_peak))
        for name, gauges in zip(ids, np.round(strain * signs, digits) + 0.0, strict=True):
            stem = re.sub(r"^\.|[^\w .+@=-]", "_", name)[:60] or "_"
            used[stem.casefold()] += 1
            repeat = f"~{used[stem.casefold()]}" if used[stem.casefold()] > 1 else ""
            write_table(
                out / f"{stem}{repeat}.csv", {"time": time, **dict(zip(layout.gauges, gauges.tolist(), strict=True))}
            )

    return write
