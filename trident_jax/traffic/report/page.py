"""The report's page: one file that opens offline."""

from typing import Any

import numpy as np
import pandas as pd

from trident_jax import pages
from trident_jax.traffic.checks.drift import LEAST_CHANGE
from trident_jax.traffic.checks.fatigue import Detail
from trident_jax.traffic.report import charts, tables
from trident_jax.traffic.report.findings import ROWS_SHOWN, Findings
from trident_jax.traffic.site.stored import Site
from trident_jax.traffic.trucks import axle_offsets
from trident_jax.traffic.twostep.framework import Framework

_PHOTOS_SHOWN = 12  # a cluster
_PHOTOS_TRIED = 200


def render(site: Site, findings: Findings, detail: Detail, folder: str) -> str:
    """`folder` is where the page says that its tables are."""
    ledger, changes = findings.ledger, findings.sheets["drift"]
    with charts.style():
        content = _classification(site, site.framework, findings) if site.framework else {}
        content["lines_chart"] = charts.influence_lines(site)
        content["truck_chart"] = charts.own_waveform(site, findings.example)
        content["drift_chart"] = charts.drift(changes) if (changes["month"] != changes["since"]).any() else None
    return pages.render(
        "traffic/report/page.html",
        {"cell": _cell, "percent": "{:.1%}".format},
        **content,
        site=site,
        name=site.folder.resolve().name,
        simulated=site.simulated,
        ledger=ledger,
        sheets=findings.sheets,
        alerts=findings.alerts,
        detail=detail,
        folder=folder,
        rows_shown=ROWS_SHOWN,
        least_change=LEAST_CHANGE,
        margin=np.expm1(site.scale.accuracy.margin),
        reasons=ledger.loc[ledger["reason"] != "", "reason"].value_counts().reset_index(name="trucks"),
    )


def _classification(site: Site, framework: Framework, findings: Findings) -> dict[str, Any]:
    """The pictures of everything that needs clusters."""
    letters, sheets, measured, periods = framework.letters, findings.sheets, findings.measured, findings.periods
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


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, float):
        return f"{value:.2e}" if 0 < abs(value) < 1e-3 else f"{value:,g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
