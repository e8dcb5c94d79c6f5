"""A site's answers when one system is lost: the waveform of each WIM row, and the truck behind each record."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from sim.errors import InputError
from trident_jax.tables import DateOrder, write_table
from trident_jax.traffic.bridge_formula import formula_ratio
from trident_jax.traffic.fatigue import Detail
from trident_jax.traffic.inputs.crossings import RANGES, Crossings, each_chunk, peak_and_ranges
from trident_jax.traffic.inputs.ledger import join
from trident_jax.traffic.inputs.screening import NOT_AT_REST, wim_reasons
from trident_jax.traffic.inputs.strain import StrainFiles
from trident_jax.traffic.inputs.trucks import axle_loads, axle_offsets
from trident_jax.traffic.inputs.waveforms import windows
from trident_jax.traffic.inputs.wim import Wim, read_wim
from trident_jax.traffic.site import Site

UNLIKE = "its waveform is unlike every cluster"
_CHUNK = 1000  # trucks predicted at once
_MARGIN = 1.12  # by which a truck may lie outside those calibrated
_WORDS = {
    "gvw": ("lighter", "heavier"),
    "speed": ("slower", "faster"),
    "wheelbase": ("shorter", "longer"),
    "heaviest_axle": ("with lighter axles", "with a heavier axle"),
    "axles": ("with fewer axles", "with more axles"),
}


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
    flags = _outside(site, _features(trucks)) | {UNLIKE: unlike}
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
        flags = _outside(site, {"gvw": found["gvw"].to_numpy(), "speed": found["speed"].to_numpy()}) | {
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


def envelope_of(trucks: pd.DataFrame) -> dict[str, list[float]]:
    return {name: [float(values.min()), float(values.max())] for name, values in _features(trucks).items()}


def overweight_ratio(ledger: pd.DataFrame) -> Float[np.ndarray, " truck"]:
    """Against the federal limits; NaN where the axles are not known."""
    if "axle_1" not in ledger:
        return np.full(len(ledger), np.nan)
    ratio = formula_ratio(axle_loads(ledger), axle_offsets(ledger))
    return np.where((ratio > 0) & ~ledger["reason"].str.contains("short|impossible"), ratio, np.nan)


def damage_of(site: Site, ledger: pd.DataFrame, detail: Detail) -> Float[np.ndarray, " truck"]:
    """NaN for strain in raw units."""
    return detail.damage(ledger[RANGES].to_numpy()) * (np.nan if site.layout.microstrain_per_unit is None else 1)


def _features(trucks: pd.DataFrame) -> dict[str, np.ndarray]:
    plain = {name: trucks[name].to_numpy(float) for name in ("gvw", "speed", "axles")}
    return plain | {"wheelbase": axle_offsets(trucks)[:, -1], "heaviest_axle": axle_loads(trucks).max(axis=1)}


def _outside(site: Site, features: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    flags = {}
    for name, values in features.items():
        (least, greatest), (below, above) = site.envelope[name], _WORDS[name]
        margin = 1 if name == "axles" else _MARGIN
        flags[f"{below} than any truck calibrated"] = values < least / margin
        flags[f"{above} than any truck calibrated"] = values > greatest * margin
    return flags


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
