"""`trident traffic calibrate` and `add`: a site from a period in which both systems ran, and later periods."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sim.errors import InputError
from trident_jax.hardware import one_blas_thread
from trident_jax.progress import say
from trident_jax.storage import locked, require_space
from trident_jax.tables import DateOrder
from trident_jax.traffic.crossings.reduction import read_crossings
from trident_jax.traffic.crossings.survey import learn_layout
from trident_jax.traffic.inputs.strain import StrainFiles
from trident_jax.traffic.inputs.wim import Wim, read_wim
from trident_jax.traffic.ledger.history import merged
from trident_jax.traffic.ledger.joining import join, set_aside
from trident_jax.traffic.ledger.screening import Limits, end_limit_for, wim_reasons
from trident_jax.traffic.site.envelope import envelope_of
from trident_jax.traffic.site.estimates import observed
from trident_jax.traffic.site.reading import Reading
from trident_jax.traffic.site.stored import SITE, Site
from trident_jax.traffic.twostep.clusters import LETTERS
from trident_jax.traffic.twostep.framework import (
    FEWEST_CLUSTERED,
    MAX_CLUSTERS,
    Framework,
    build_framework,
    try_clusters,
)
from trident_jax.traffic.weighing.scale import FEWEST_TRUCKS, fit_scale

_WINDOW_BYTES = 120e6  # of whole windows kept for the influence lines; a large site's other records are not needed
_LONGER_TRUCK = 12.0  # m by which later trucks may reach further from their middle than those calibrated


class _Choices(NamedTuple):
    clusters: int | None
    gauges: tuple[str, ...]
    scale: float | None  # µε per unit
    clock_offset: float | None


def calibrate(
    wim: str | Path,
    strain: str | Path,
    out: str | Path,
    *,
    clusters: int | None = None,
    limits: Limits | None = None,
    gauges: Sequence[str] = (),
    microstrain_per_unit: float | None = None,
    columns: Mapping[str, str] | None = None,
    dates: DateOrder | None = None,
    clock_offset: float | None = None,
    overwrite: bool = False,
) -> Site:
    """Calibrate a site from a WIM table and the strain records of the same trucks.

    `clusters` defaults to the count that Calinski-Harabasz ranks first. A name in `gauges` may start with its sign.
    `columns` maps a vendor's column names to ours, in both inputs. `clock_offset` is the logger's clock less the
    WIM's, in s, for records that are joined by time; it is found from the data if None.
    """
    if clusters is not None and not 2 <= clusters <= MAX_CLUSTERS:
        raise InputError(f"--clusters {clusters}: give a count from 2 to {MAX_CLUSTERS}.")
    if microstrain_per_unit is not None and not 0 < microstrain_per_unit < np.inf:
        raise InputError(f"--microstrain-per-unit {microstrain_per_unit:g}: give a factor above zero.")
    out, limits, columns = Path(out), limits or Limits(), dict(columns or {})
    table = read_wim(wim, columns, dates)
    rows = table.trucks.assign(reason=wim_reasons(table.trucks, limits, table.units))
    _require_trucks(rows, rows["reason"] == "")
    files = StrainFiles(Path(strain), columns, dates, set(rows.loc[rows["reason"] == "", "id"].tolist()))
    choices = _Choices(clusters, tuple(gauges), microstrain_per_unit, clock_offset)
    settings = choices._asdict() | asdict(limits) | {"columns": columns, "dates": dates}
    settings |= {"strain": files.fingerprint(), "wim": hashlib.sha256(Path(wim).read_bytes()).hexdigest()}

    # Work first where that is allowed, so that neither bad input nor a full disk destroys an old site.
    free = not out.is_file() and (overwrite or not any(out.glob("*")))
    done = _calibrated(out, table, files, limits, choices) if free else None
    if done and out.is_dir():
        require_space(out, done[0].most_bytes(done[1]))
    with SITE.create(out, settings, overwrite) as unfinished:
        if unfinished:
            site, ledger = done or _calibrated(out, table, files, limits, choices)
            site.save()
            site.save_ledger(ledger)
        else:
            site = Site.open(out)
            site.list_set_aside(site.ledger())
    return Site.open(out)


def add(
    site: str | Path | Site,
    wim: str | Path,
    strain: str | Path,
    *,
    columns: Mapping[str, str] | None = None,
    dates: DateOrder | None = None,
    clock_offset: float | None = None,
) -> dict[str, int]:
    """Add a later period to a site's history. Its clusters, tree and lines stay, so the letters keep their meaning."""
    folder = Site.open(site).folder
    with locked(folder):
        site = Site.open(folder)  # as it is now, if it was calibrated anew in the meantime
        if site.simulated:
            say(f"{folder} was calibrated on simulated data.")
        before = site.ledger()
        new = observed(Reading(site, columns, dates), wim, strain, clock_offset).assign(calibration=False)
        ledger = merged(before, new)
        site.save_ledger(ledger)
    added, sound = len(ledger) - len(before), int((ledger["reason"] == "").sum() - (before["reason"] == "").sum())
    return {"added": added, "set_aside": max(added - sound, 0), "repeated": len(new) - added}


def summary(site: Site) -> dict[str, Any]:
    """The main figures of a site's calibration, as `calibrate --json` prints them."""
    ledger, framework = site.ledger().loc[lambda rows: rows["calibration"]], site.framework
    return {
        "simulated": site.simulated,
        "trucks": int((ledger["reason"] == "").sum()),
        "set_aside": [
            {"id": name, "line": None if pd.isna(line) else int(line), "reason": reason}
            for name, line, reason in set_aside(ledger).itertuples(index=False)
        ],
        "gauges": dict(zip(site.layout.gauges, site.layout.signs, strict=True)),
        "strain_unit": site.layout.unit,
        "lanes": list(site.scale.lanes),
        "gvw_margin": float(np.expm1(site.scale.accuracy.margin)),
        "clusters": framework.profile_of if framework else {},
        "calinski_harabasz": framework.criteria if framework else {},
        "tree_accuracy": framework.accuracy if framework else None,
        "rules": framework.tree.rules(site.units) if framework else [],
    }


@one_blas_thread()
def _calibrated(
    out: Path, wim: Wim, files: StrainFiles, limits: Limits, choices: _Choices
) -> tuple[Site, pd.DataFrame]:
    slow = 0.8 * wim.trucks.loc[wim.trucks["reason"] == "", "speed"].quantile(0.05)
    layout = learn_layout(files, choices.gauges, choices.scale, _LONGER_TRUCK / slow)
    keep = max(int(_WINDOW_BYTES / (4 * len(layout.gauges) * layout.samples)), 2000)
    crossings = read_crossings(files, layout, keep)
    read = crossings.table.iloc[: len(crossings.waveforms)]
    limits = replace(limits, end_limit=limits.end_limit or end_limit_for(read["ends"], read["height"]))
    ledger = join(wim, crossings.table, layout, limits, choices.clock_offset).assign(calibration=True)

    trucks = ledger[ledger["reason"] == ""].sort_values("record")
    sample = trucks[trucks["record"] < len(crossings.windows)]
    _require_trucks(ledger, ledger.index.isin(sample.index))
    waveforms, windows = crossings.waveforms[trucks["record"]], crossings.windows[sample["record"]]
    framework, letters = _two_steps(trucks, waveforms, windows, choices.clusters)
    ledger = ledger.assign(**letters.reindex(ledger.index, fill_value=""))
    weigher = fit_scale(windows, layout.rate, sample)
    predicted = np.abs(weigher.strain(sample.iloc[:500], layout.time)).max(axis=(1, 2))
    site = Site(
        folder=out,
        simulated=wim.simulated,
        units=wim.units,
        columns=dict(files.columns),
        dates=files.dates,
        limits=limits,
        layout=layout,
        lacks=wim.lacks,
        envelope=envelope_of(trucks),
        peak_gain=float(np.median(sample["peak"].iloc[:500] / predicted)),
        high_peak=float(trucks["peak"].quantile(0.99)),
        scale=weigher,
        framework=framework,
    )
    return site, ledger


def _two_steps(
    trucks: pd.DataFrame, waveforms: np.ndarray, windows: np.ndarray, clusters: int | None
) -> tuple[Framework | None, pd.DataFrame]:
    """The framework, and each truck's letter under the chosen count and under every other one."""
    enough = clusters or len(trucks) >= FEWEST_CLUSTERED
    tried = try_clusters(waveforms, trucks["peak"].to_numpy(), clusters) if enough else {}
    if not tried:
        say(f"{len(trucks)} sound trucks are too few, or too alike, for clusters. This site weighs and predicts only.")
        return None, pd.DataFrame({"cluster": ""}, trucks.index)
    count = clusters or max(tried, key=lambda k: tried[k].criterion)
    columns = {"cluster": count} | {f"cluster_of_{k}": k for k in tried}
    letters = {name: np.array(list(LETTERS))[tried[k].labels] for name, k in columns.items()}
    return build_framework(tried, count, trucks, waveforms, windows), pd.DataFrame(letters, trucks.index)


def _require_trucks(ledger: pd.DataFrame, usable: np.ndarray) -> None:
    if not usable.any() or ledger.loc[usable, "lane"].value_counts().max() < FEWEST_TRUCKS:
        lines = [
            f"\n  {len(rows):,}: {reason} ({', '.join(_named(row) for row in rows.head(3).itertuples())})"
            for reason, rows in set_aside(ledger).groupby("reason")
        ]
        raise InputError(
            f"{usable.sum()} sound trucks are too few: one lane needs {FEWEST_TRUCKS}. Give more trucks, or ease "
            f"--lane, --class, --min-gvw, --axle-tolerance or --end-limit. Set aside:{''.join(lines[:8]) or ' none.'}"
        )


def _named(row: Any) -> str:
    return row.id if pd.isna(row.line) else f"{row.id} on line {row.line}"
