"""New data as a ledger: predicted from a WIM table, weighed from strain, or observed by both."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from sim.errors import InputError
from trident_jax.tables import DateOrder
from trident_jax.traffic.checks.bridge_formula import formula_ratio
from trident_jax.traffic.checks.fatigue import Detail
from trident_jax.traffic.crossings.reduction import RANGES, Crossings, each_chunk, peak_and_ranges
from trident_jax.traffic.crossings.waveforms import windows
from trident_jax.traffic.inputs.strain import StrainFiles
from trident_jax.traffic.inputs.wim import Wim, read_wim
from trident_jax.traffic.ledger.joining import join
from trident_jax.traffic.ledger.screening import NOT_AT_REST, wim_reasons
from trident_jax.traffic.site.envelope import extents, outside
from trident_jax.traffic.site.stored import Site
from trident_jax.traffic.trucks import axle_loads, axle_offsets

UNLIKE = "its waveform is unlike every cluster"
_CHUNK = 1000  # trucks predicted at once


class Reading(NamedTuple):
    """How to read new files, where that differs from the files that the site was calibrated on."""

    columns: Mapping[str, str] | None = None
    dates: DateOrder | None = None

    def wim(self, site: Site, path: str | Path) -> Wim:
        return read_wim(path, {**site.columns, **(self.columns or {})}, self.dates or site.dates)

    def history(self, site: Site, path: str | Path) -> Wim:
        """A WIM table that is to be counted with the site's own trucks."""
        table = self.wim(site, path)
        if table.simulated and not site.simulated:
            raise InputError(f"{path}: is simulated, and {site.folder} is measured. Keep the two in separate sites.")
        return table

    def strain(self, site: Site, path: str | Path) -> StrainFiles:
        return StrainFiles(Path(path), {**site.columns, **(self.columns or {})}, self.dates or site.dates)


def predicted(site: Site, wim: Wim, each: Callable[[pd.Series, np.ndarray], None] | None = None) -> pd.DataFrame:
    """A ledger from a WIM table alone. `each` is given the ids and waveforms as they are made."""
    trucks, framework = wim.trucks, site.framework
    figures, unlike = np.full((len(trucks), 1 + len(RANGES)), np.nan), np.zeros(len(trucks), bool)
    whole = np.flatnonzero(trucks["reason"] == "")
    for rows in (whole[start : start + _CHUNK] for start in range(0, len(whole), _CHUNK)):
        strain = site.scale.strain(trucks.iloc[rows], site.layout.time)
        figures[rows] = site.peak_gain * np.c_[peak_and_ranges(strain)]
        if framework:
            aligned, _ = windows(strain.mean(axis=1, keepdims=True), site.layout.rate, site.layout)
            unlike[rows] = framework.place(aligned[:, 0])[1]
        if each:
            each(trucks["id"].iloc[rows], strain)
    reasons = wim_reasons(trucks, site.limits, site.units)
    flags = outside(site, extents(trucks)) | {UNLIKE: unlike}
    flags["in a lane that was not calibrated"] = ~trucks["lane"].isin(site.scale.lanes).to_numpy()
    flags = {text: raised & (trucks["reason"] == "").to_numpy() for text, raised in flags.items()}
    ledger = trucks.join(pd.DataFrame(figures, columns=["peak", *RANGES]))
    return _concluded(site, ledger, reasons, flags, framework.tree.classify(trucks) if framework else None)


def weighed(site: Site, files: StrainFiles) -> pd.DataFrame:
    """A ledger from strain records alone."""

    def weigh(crossings: Crossings) -> pd.DataFrame:
        table, count = crossings.table, len(crossings.windows)
        weighing = site.scale.weigh(crossings.windows)
        found = pd.DataFrame({"gvw": weighing.gvw, "speed": weighing.speed, "lane": weighing.lane})
        found = found.where(found["gvw"] > 0)
        flags = outside(site, {"gvw": found["gvw"].to_numpy(), "speed": found["speed"].to_numpy()}) | {
            "the record shows no crossing": found["gvw"].isna().to_numpy(),
            NOT_AT_REST: table["ends"].to_numpy()[:count] > site.limits.end_limit,
            "one truck in one lane does not explain the record": site.scale.unexplained(weighing),
        }
        labels, flags[UNLIKE] = (
            site.framework.place(crossings.waveforms) if site.framework else np.zeros((2, count), bool)
        )
        flags = {text: np.pad(raised, (0, len(table) - count)) for text, raised in flags.items()}
        ledger = table.join(found).fillna({"lane": ""})
        return _concluded(site, ledger, table["reason"].to_numpy(), flags, np.pad(labels, (0, len(table) - count)))

    ledger = pd.concat(each_chunk(files, site.layout, weigh)).sort_values(["time", "id"], ignore_index=True)
    return ledger.assign(**dict.fromkeys(("class", "truck_type", "photo"), ""))


def observed(
    site: Site, wim: str | Path, strain: str | Path, reading: Reading, clock_offset: float | None
) -> pd.DataFrame:
    """A ledger from both systems, in the site's own clusters."""
    table = reading.history(site, wim)
    crossings = Crossings.joined(each_chunk(reading.strain(site, strain), site.layout, lambda part: part), keep=0)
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
    return np.where((ratio > 0) & ~ledger["reason"].str.contains("short|impossible"), ratio, np.nan)


def damage_of(site: Site, ledger: pd.DataFrame, detail: Detail) -> Float[np.ndarray, " truck"]:
    """NaN for strain in raw units."""
    return detail.damage(ledger[RANGES].to_numpy()) * (np.nan if site.layout.microstrain_per_unit is None else 1)


def _concluded(
    site: Site, ledger: pd.DataFrame, reasons: np.ndarray, raised: dict[str, np.ndarray], labels: np.ndarray | None
) -> pd.DataFrame:
    """With each row's `flags`, the first of them as its `reason`, and a `cluster` only if it has none."""
    flags = [[reason] if reason else [] for reason in reasons]
    for text, rows in raised.items():
        for row in np.flatnonzero(rows):
            flags[row].append(text)
    first = np.array([found[0] if found else "" for found in flags], object)
    letters = np.array(site.framework.letters)[labels] if site.framework else ""
    return ledger.assign(flags=flags, reason=first, cluster=np.where(first == "", letters, ""))
