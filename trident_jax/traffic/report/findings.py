"""What a report says: a site's history and any new data, as tables and alerts."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from trident_jax.traffic.checks.drift import ALL_GAUGES, drift
from trident_jax.traffic.checks.fatigue import Detail
from trident_jax.traffic.ledger.history import merged
from trident_jax.traffic.ledger.joining import set_aside
from trident_jax.traffic.report import tables
from trident_jax.traffic.site.estimates import UNLIKE, damage_of, overweight_ratio
from trident_jax.traffic.site.stored import Site

ROWS_SHOWN = 10  # of a table of trucks; the CSV has them all
SHEETS = {  # that any report may have
    *("red-flags", "highest-peaks", "drift", "set-aside", "trucks", "new-trucks", "framework", "truck-types"),
    *("cluster-counts", "moves", "rules", "monthly-shares", "monthly-peaks", "compared-trees"),
}


class Findings(NamedTuple):
    ledger: pd.DataFrame  # the history and the new data, with each truck's `ratio` to the limits and its `damage`
    measured: pd.DataFrame  # the trucks in a cluster that both systems saw
    example: pd.DataFrame  # the one truck whose own waveform is drawn
    periods: list[tables.Period]
    sheets: dict[str, pd.DataFrame]
    alerts: list[str]


def assess(
    site: Site,
    history: pd.DataFrame,
    new: pd.DataFrame | None,
    detail: Detail,
    compare: Sequence[str],
    against: int | None,
) -> Findings:
    ledger = _assessed(site, history if new is None else merged(history, new.assign(calibration=False)), detail)
    measured = ledger[(ledger["cluster"] != "") & (ledger["source"] == tables.BOTH)]
    sheets = {
        "red-flags": tables.red_flags_table(site, ledger),
        "highest-peaks": tables.trucks_table(site, ledger.nlargest(ROWS_SHOWN, "peak")),
        "drift": drift(_compared_with_calibration(history, new), site.layout),
        "set-aside": set_aside(ledger),
        "trucks": tables.trucks_table(site, ledger),
    }
    if new is not None:
        sheets["new-trucks"] = tables.trucks_table(site, _assessed(site, new, detail))
    periods = []
    if framework := site.framework:
        periods, clustered = tables.compared_periods(framework, measured, compare), ledger[ledger["cluster"] != ""]
        calibrated = clustered[clustered["calibration"]]
        sheets |= {
            "framework": tables.framework_table(site, framework, calibrated),
            "truck-types": tables.types_table(site, measured),
            "cluster-counts": tables.criteria_table(framework),
            "moves": tables.moves_table(framework, calibrated, against),
            "rules": pd.DataFrame({"rule": framework.tree.rules(site.units)}),
            "monthly-shares": tables.shares_table(framework.letters, clustered),
            "monthly-peaks": tables.peaks_table(site, framework.letters, ledger[ledger["peak"].notna()]),
            "compared-trees": tables.splits_table(periods, site.units) if periods else pd.DataFrame(),
        }
    known = _sound_rows(ledger if new is None or _sound_rows(new).empty else new)
    return Findings(ledger, measured, known.nlargest(1, "peak"), periods, sheets, _alerts(sheets["drift"]))


def _compared_with_calibration(history: pd.DataFrame, new: pd.DataFrame | None) -> pd.DataFrame:
    """The trucks that both systems saw. New ones are held against the calibration even if they share its dates."""
    if new is not None and (new["source"] == tables.BOTH).all():
        later = merged(new.assign(calibration=False), history[~history["calibration"]])
        history = pd.concat([history[history["calibration"]], later], ignore_index=True)
    return history[history["reason"].isin(["", UNLIKE])]


def _sound_rows(ledger: pd.DataFrame) -> pd.DataFrame:
    """The trucks whose axles are known."""
    return ledger[(ledger["reason"] == "") & (ledger["source"] != tables.STRAIN_ALONE)]


def _assessed(site: Site, ledger: pd.DataFrame, detail: Detail) -> pd.DataFrame:
    return ledger.assign(ratio=overweight_ratio(ledger), damage=damage_of(site, ledger, detail))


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
