"""`trident traffic report`: one self-contained page, and its tables as CSV."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from trident_jax.storage import replacing, require_new
from trident_jax.tables import DateOrder, write_table
from trident_jax.traffic.checks.drift import ALL_GAUGES, LEAST_CHANGE, drift
from trident_jax.traffic.checks.fatigue import Detail
from trident_jax.traffic.inputs.wim import is_wim
from trident_jax.traffic.ledger.history import merged
from trident_jax.traffic.ledger.joining import set_aside
from trident_jax.traffic.report import charts, tables
from trident_jax.traffic.site.estimates import (
    UNLIKE,
    Reading,
    damage_of,
    observed,
    overweight_ratio,
    predicted,
    weighed,
)
from trident_jax.traffic.site.stored import Site
from trident_jax.traffic.trucks import axle_offsets
from trident_jax.traffic.twostep.framework import Framework

_ROWS_SHOWN = 10  # of a table of trucks; the CSV has them all
_PHOTOS_SHOWN = 12  # a cluster
_PHOTOS_TRIED = 200
_STRAIN_ALONE = "strain alone"
_UNFINISHED = ".unfinished"  # marks tables that an interrupted report left, and that may be replaced


def write_report(
    site: str | Path | Site,
    out: str | Path,
    wim: str | Path | None = None,
    strain: str | Path | None = None,
    *,
    detail: Detail | None = None,
    compare: Sequence[str] = (),
    against: int | None = None,
    columns: Mapping[str, str] | None = None,
    dates: DateOrder | None = None,
    clock_offset: float | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Report on a site's history, and on new data from either system or both, which leave the site as it is.

    `compare` names two months or years whose trees are compared, and `against` another count of clusters.
    """
    site, out, detail = Site.open(site), Path(out), detail or Detail()
    folder = out.with_name(f"{out.stem}-tables")
    require_new(out, overwrite)
    new = _new_data(site, wim, strain, Reading(columns, dates), clock_offset)
    history = site.ledger().assign(source=tables.BOTH)
    ledger = _assessed(site, history if new is None else merged(history, new.assign(calibration=False)), detail)
    sheets = {
        "red-flags": tables.red_flags_table(site, ledger),
        "highest-peaks": tables.trucks_table(site, ledger.nlargest(_ROWS_SHOWN, "peak")),
        "drift": drift(_compared_with_calibration(history, new), site.layout),
        "set-aside": set_aside(ledger),
        "trucks": tables.trucks_table(site, ledger),
    }
    if new is not None:
        sheets["new-trucks"] = tables.trucks_table(site, _assessed(site, new, detail))
    changes = sheets["drift"]
    alerts = _alerts(changes)
    with charts.style():
        content = _classification(site, site.framework, ledger, sheets, compare, against) if site.framework else {}
        content["lines_chart"] = charts.influence_lines(site)
        known = _sound_rows(ledger if new is None or _sound_rows(new).empty else new)
        content["truck_chart"] = charts.own_waveform(site, known.nlargest(1, "peak"))
        content["drift_chart"] = charts.drift(changes) if (changes["month"] != changes["since"]).any() else None
    page = _template().render(
        content,
        site=site,
        name=site.folder.resolve().name,
        simulated=site.simulated,
        ledger=ledger,
        sheets=sheets,
        alerts=alerts,
        detail=detail,
        folder=folder.name,
        rows_shown=_ROWS_SHOWN,
        least_change=LEAST_CHANGE,
        margin=np.expm1(site.scale.accuracy.margin),
        reasons=ledger.loc[ledger["reason"] != "", "reason"].value_counts().reset_index(name="trucks"),
    )
    _write(out, page, folder, sheets, site.simulated, overwrite)
    return {"report": str(out), "tables": str(folder), "alerts": alerts, "simulated": site.simulated}


def _new_data(
    site: Site, wim: str | Path | None, strain: str | Path | None, reading: Reading, clock_offset: float | None
) -> pd.DataFrame | None:
    if wim and strain:
        return observed(site, wim, strain, reading, clock_offset).assign(source=tables.BOTH)
    if wim and is_wim(Path(wim), {**site.columns, **(reading.columns or {})}):
        return predicted(site, reading.history(site, wim)).assign(source="WIM alone")
    if alone := wim or strain:
        return weighed(site, reading.strain(site, alone)).assign(source=_STRAIN_ALONE)
    return None


def _compared_with_calibration(history: pd.DataFrame, new: pd.DataFrame | None) -> pd.DataFrame:
    """The trucks that both systems saw. New ones are held against the calibration even if they share its dates."""
    if new is not None and (new["source"] == tables.BOTH).all():
        later = merged(new.assign(calibration=False), history[~history["calibration"]])
        history = pd.concat([history[history["calibration"]], later], ignore_index=True)
    return history[history["reason"].isin(["", UNLIKE])]


def _sound_rows(ledger: pd.DataFrame) -> pd.DataFrame:
    """The trucks whose axles are known."""
    return ledger[(ledger["reason"] == "") & (ledger["source"] != _STRAIN_ALONE)]


def _assessed(site: Site, ledger: pd.DataFrame, detail: Detail) -> pd.DataFrame:
    return ledger.assign(ratio=overweight_ratio(ledger), damage=damage_of(site, ledger, detail))


def _classification(
    site: Site,
    framework: Framework,
    ledger: pd.DataFrame,
    sheets: dict[str, pd.DataFrame],
    compare: Sequence[str],
    against: int | None,
) -> dict[str, Any]:
    """The pictures and words of everything that needs clusters. Its tables are added to `sheets`."""
    letters, clustered = framework.letters, ledger[ledger["cluster"] != ""]
    calibrated, measured = clustered[clustered["calibration"]], clustered[clustered["source"] == tables.BOTH]
    periods = tables.compared_periods(framework, measured, compare)
    sheets |= {
        "framework": tables.framework_table(site, framework, calibrated),
        "truck-types": tables.types_table(site, measured),
        "cluster-counts": tables.criteria_table(framework),
        "moves": tables.moves_table(framework, calibrated, against),
        "rules": pd.DataFrame({"rule": framework.tree.rules(site.units)}),
        "monthly-shares": tables.shares_table(letters, clustered),
        "monthly-peaks": tables.peaks_table(site, letters, ledger[ledger["peak"].notna()]),
        "compared-trees": tables.splits_table(periods, site.units) if periods else pd.DataFrame(),
    }
    several = len(sheets["monthly-peaks"]) > 1
    return {
        "waveforms_chart": charts.cluster_waveforms(site, framework),
        "moves_chart": None if sheets["moves"].empty else charts.moves(sheets["moves"]),
        "tree_chart": charts.tree(framework.tree, site.units),
        "shares_chart": several and charts.monthly(sheets["monthly-shares"], letters, "%"),
        "peaks_chart": several and charts.monthly(sheets["monthly-peaks"], letters, site.layout.unit),
        "contact_sheet": {letter: _cards(site, members) for letter, members in measured.groupby("cluster")},
        "periods": [(period, charts.tree(period.tree.root, site.units)) for period in periods],
        "agreement": tables.agreement(periods, measured) if periods else None,
    }


def _cards(site: Site, members: pd.DataFrame) -> list[dict[str, Any]]:
    """The cluster's photos. Where it has none, a few trucks are shown by their axles."""
    photos: dict[int, str] = {}
    for row, photo in members.loc[members["photo"] != "", "photo"].head(_PHOTOS_TRIED).items():
        if len(photos) < _PHOTOS_SHOWN and (address := charts.thumbnail(photo)):
            photos[row] = address
    shown = members.loc[list(photos)] if photos else members.head(4)
    return [
        {"id": truck.id, "type": truck.truck_type, "weight": site.units.show("gvw", truck.gvw)}
        | {"photo": photos.get(truck.Index), "axles": np.unique(offsets).round(2)}
        for truck, offsets in zip(shown.itertuples(), axle_offsets(shown), strict=True)
    ]


def _alerts(changes: pd.DataFrame) -> list[str]:
    """One for each lane that has drifted, about the last month in which it did."""
    alerts = []
    for lane, raised in changes[changes["alert"].astype(bool)].groupby("lane"):
        last = raised[raised["month"] == raised["month"].max()]
        last = last[last["gauge"] == ALL_GAUGES] if (last["gauge"] == ALL_GAUGES).any() else last
        moved = ", ".join(f"{row.change:+.0%} on {row.gauge}" for row in last.itertuples())
        alerts.append(
            f"Drift in lane {lane}: in {last['month'].iloc[0]}, strain per unit of weight is {moved} against "
            f"{last['since'].iloc[0]}, first seen in {raised['month'].min()}. Check the WIM with a weighed truck, then "
            "the gauges. If both are sound, the bridge has changed."
        )
    return alerts


def _template() -> jinja2.Template:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("trident_jax", "."), autoescape=True)
    pages.filters["cell"] = _cell
    pages.filters["percent"] = lambda share: f"{share:.1%}"
    return pages.get_template("traffic/report/page.html")


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, float):
        return f"{value:.2e}" if 0 < abs(value) < 1e-3 else f"{value:,g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _write(
    out: Path, page: str, folder: Path, sheets: dict[str, pd.DataFrame], simulated: bool, overwrite: bool
) -> None:
    """The page comes last, so that a report that exists has all its tables."""
    with replacing(out) as scratch:
        scratch.write_text(page, encoding="utf-8")
        for name in sheets:
            require_new(folder / f"{name}.csv", overwrite or (folder / _UNFINISHED).exists())
        folder.mkdir(exist_ok=True)
        (folder / _UNFINISHED).touch()
        for name, sheet in sheets.items():
            marked = sheet.assign(data="simulated") if simulated else sheet
            write_table(folder / f"{name}.csv", {column: values.tolist() for column, values in marked.items()})
    (folder / _UNFINISHED).unlink()
