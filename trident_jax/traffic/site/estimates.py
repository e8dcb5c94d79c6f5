"""New data as a ledger: predicted from a WIM table, weighed from strain, or observed by both."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float

from trident_jax.traffic.checks.bridge_formula import formula_ratio
from trident_jax.traffic.checks.drift import shifted
from trident_jax.traffic.checks.fatigue import Detail
from trident_jax.traffic.crossings.reduction import RANGES, Crossings, each_chunk, peak_and_ranges, read_crossings
from trident_jax.traffic.crossings.waveforms import windows
from trident_jax.traffic.inputs.strain import StrainFiles
from trident_jax.traffic.inputs.wim import Wim, has_whole_axles
from trident_jax.traffic.ledger.joining import join
from trident_jax.traffic.ledger.screening import NO_CROSSING, NOT_AT_REST, wim_reasons
from trident_jax.traffic.site.envelope import extents, outside, too_long
from trident_jax.traffic.site.reading import Reading
from trident_jax.traffic.site.stored import Site
from trident_jax.traffic.trucks import axle_loads, axle_offsets

UNLIKE = "its waveform is unlike every cluster"
_SHIFTED = "the gauges share the strain unlike the calibration: a gauge or the bridge has changed"
_CHUNK = 5000  # waveforms, one for each truck and gauge, predicted at once


def predicted(site: Site, wim: Wim, each: Callable[[pd.Series, np.ndarray], None] | None = None) -> pd.DataFrame:
    """A ledger from a WIM table alone. `each` is given the ids and waveforms as they are made."""
    trucks, framework = wim.trucks, site.framework
    figures, unlike = np.full((len(trucks), 1 + len(RANGES)), np.nan), np.zeros(len(trucks), bool)
    whole = np.flatnonzero(trucks["reason"] == "")
    size = _CHUNK // len(site.layout.gauges)
    for rows in (whole[start : start + size] for start in range(0, len(whole), size)):
        strain = site.scale.strain(trucks.iloc[rows], site.layout.time)
        figures[rows] = site.peak_gain * np.c_[peak_and_ranges(strain)]
        if framework:
            aligned, _ = windows(strain.mean(axis=1, keepdims=True), site.layout.rate, site.layout)
            unlike[rows] = framework.place(aligned[:, 0])[1]
        if each:
            each(trucks["id"].iloc[rows], strain)
    reasons = wim_reasons(trucks, site.limits, site.units)
    flags = outside(site.envelope, extents(trucks)) | {UNLIKE: unlike}
    flags["in a lane that was not calibrated"] = ~trucks["lane"].isin(site.scale.lanes).to_numpy()
    flags = {text: raised & (trucks["reason"] == "").to_numpy() for text, raised in flags.items()}
    ledger = trucks.join(pd.DataFrame(figures, columns=["peak", *RANGES]))
    return _concluded(site, ledger, reasons, flags, framework.tree.classify(trucks) if framework else None)


def weighed(site: Site, files: StrainFiles) -> pd.DataFrame:
    """A ledger from strain records alone."""
    calibrated = site.calibrated_trucks()
    parts = each_chunk(files, site.layout, lambda crossings: _weighed(site, crossings))
    ledger = pd.concat(parts).sort_values(["time", "id"], ignore_index=True)
    moved = shifted(calibrated, ledger, site.layout) & ledger["gvw"].notna()
    flags = [[*found, _SHIFTED] if more else found for found, more in zip(ledger["flags"], moved, strict=True)]
    return _with_flags(ledger, flags).assign(**dict.fromkeys(("class", "truck_type", "photo"), ""))


def observed(reading: Reading, wim: str | Path, strain: str | Path, clock_offset: float | None) -> pd.DataFrame:
    """A ledger from both systems, in the site's own clusters."""
    site, table = reading.site, reading.wim(wim)
    reading.require_same_origin(table, wim)
    crossings = read_crossings(reading.strain(strain), site.layout, keep=0)
    ledger = join(table, crossings.table, site.layout, site.limits, clock_offset).assign(cluster="")
    if site.framework:
        sound = ledger.index[ledger["reason"] == ""]
        labels, unlike = site.framework.place(crossings.waveforms[ledger.loc[sound, "record"]])
        ledger.loc[sound[~unlike], "cluster"] = np.array(site.framework.letters)[labels[~unlike]]
        ledger.loc[sound[unlike], "reason"] = UNLIKE
    return ledger


def overweight_ratio(ledger: pd.DataFrame) -> Float[np.ndarray, " truck"]:
    """Against the federal limits; NaN where the axles are not known."""
    if "axle_1" not in ledger:
        return np.full(len(ledger), np.nan)
    ratio = formula_ratio(axle_loads(ledger), axle_offsets(ledger))
    return np.where((ratio > 0) & has_whole_axles(ledger), ratio, np.nan)


def damage_of(site: Site, ledger: pd.DataFrame, detail: Detail) -> Float[np.ndarray, " truck"]:
    """NaN for strain in raw units."""
    return detail.damage(ledger[RANGES].to_numpy()) * (np.nan if site.layout.microstrain_per_unit is None else 1)


def _weighed(site: Site, crossings: Crossings) -> pd.DataFrame:
    table, count = crossings.table, len(crossings.windows)
    weighing = site.scale.weigh(crossings.windows)
    found = pd.DataFrame({"gvw": weighing.gvw, "speed": weighing.speed, "lane": weighing.lane})
    found = found.where(found["gvw"] > 0)
    labels, unlike = site.framework.place(crossings.waveforms) if site.framework else np.zeros((2, count), bool)
    flags = outside(site.envelope, {"gvw": found["gvw"].to_numpy(), "speed": found["speed"].to_numpy()}) | {
        NO_CROSSING: found["gvw"].isna().to_numpy(),
        NOT_AT_REST: table["ends"].to_numpy()[:count] > site.limits.end_limit,
        "one truck in one lane does not explain the record": site.scale.unexplained(weighing),
        "longer than any truck calibrated: two vehicles?": too_long(site.envelope, weighing.extent),
        UNLIKE: unlike,
    }
    rejected = (0, len(table) - count)  # these come last, and have their reasons
    flags = {text: np.pad(raised, rejected) for text, raised in flags.items()}
    ledger = table.join(found).fillna({"lane": ""})
    return _concluded(site, ledger, table["reason"].to_numpy(), flags, np.pad(labels, rejected))


def _concluded(
    site: Site, ledger: pd.DataFrame, reasons: np.ndarray, raised: dict[str, np.ndarray], labels: np.ndarray | None
) -> pd.DataFrame:
    flags = [[reason] if reason else [] for reason in reasons]
    for text, rows in raised.items():
        for row in np.flatnonzero(rows):
            flags[row].append(text)
    return _with_flags(ledger.assign(cluster=np.array(site.framework.letters)[labels] if site.framework else ""), flags)


def _with_flags(ledger: pd.DataFrame, flags: list[list[str]]) -> pd.DataFrame:
    """The first of a row's `flags` is its `reason`, and a row that has one has no `cluster`."""
    first = np.array([found[0] if found else "" for found in flags], object)
    return ledger.assign(flags=flags, reason=first, cluster=ledger["cluster"].where(first == "", ""))
