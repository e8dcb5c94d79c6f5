"""`trident traffic waveform` and `truck`: a site's answers when one of its two systems is lost."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from trident_jax.tables import DateOrder
from trident_jax.traffic.checks.fatigue import Detail
from trident_jax.traffic.exports import WAVEFORMS, exporting, write_records
from trident_jax.traffic.inputs.wim import Wim
from trident_jax.traffic.site.estimates import damage_of, overweight_ratio, predicted, weighed
from trident_jax.traffic.site.reading import Reading
from trident_jax.traffic.site.stored import Site
from trident_jax.traffic.trucks import fingerprint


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
    table = Reading(site, columns, dates).wim_alone(wim)
    ledger = predicted(site, table) if out is None else _exported(site, table, Path(out), overwrite)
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
    ledger = weighed(site, Reading(site, columns, dates).strain(strain))
    profiles = site.framework.profile_of if site.framework else {}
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


def _exported(site: Site, wim: Wim, out: Path, overwrite: bool) -> pd.DataFrame:
    """The predicted ledger, with each truck's waveform written to `out`."""
    layout, used = site.layout, Counter[str]()
    time, decimals = np.arange(layout.samples) / layout.rate, 4 - int(np.log10(site.high_peak))

    def path(name: str) -> Path:
        stem = re.sub(r"^\.|[^\w .+@=-]", "_", name)[:60] or "_"
        used[stem.casefold()] += 1
        repeat = f"~{used[stem.casefold()]}" if used[stem.casefold()] > 1 else ""
        return out / f"{stem}{repeat}.csv"

    def write(ids: pd.Series, strain: Float[np.ndarray, "truck gauge time"]) -> None:
        write_records([path(name) for name in ids], time, layout.gauges, strain.mT * layout.signs, decimals)

    lines = b"".join(fit.lines.values.tobytes() for fit in site.scale.lanes.values())
    settings = {"site": hashlib.sha256(lines).hexdigest(), "wim": fingerprint(wim.trucks), "simulated": site.simulated}
    with exporting(WAVEFORMS, out, settings, overwrite) as unfinished:
        return predicted(site, wim, write if unfinished else None)
