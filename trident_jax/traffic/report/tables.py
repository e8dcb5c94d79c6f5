"""The report's tables, from a site's ledger. Weights are in the units of the site's own WIM table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sim.errors import InputError
from trident_jax.traffic.site.stored import Site
from trident_jax.traffic.trucks import months_of
from trident_jax.traffic.twostep.framework import FEWEST_CLUSTERED, Framework, common
from trident_jax.traffic.twostep.tree import Tree, feature_name, fit_tree
from trident_jax.traffic.units import Units

BOTH, WIM_ALONE, STRAIN_ALONE = "both systems", "WIM alone", "strain alone"  # a truck's `source`
_OTHERS = "none"


class Period(NamedTuple):
    name: str
    trucks: int
    tree: Tree


def framework_table(site: Site, framework: Framework, trucks: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table 2. Ranges are the 5th to the 95th percentile."""
    return pd.DataFrame(
        {"cluster": letter, "waveform": profile["waveform"]}
        | _described(site, trucks[trucks["cluster"] == letter], len(trucks))
        | {"truck types": ", ".join(f"{name} {share:.0%}" for name, share in profile["truck_types"].items())}
        for letter, profile in zip(framework.letters, framework.profiles, strict=True)
    )


def types_table(site: Site, trucks: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table 1: each cluster's sub-clusters, by the truck types in the WIM table."""
    typed, rows = trucks[trucks["truck_type"] != ""], []
    for letter, members in typed.groupby("cluster"):
        for index, kind in enumerate(members["truck_type"].value_counts().index[:12], 1):
            heading = {"cluster": letter, "sub-cluster": f"{letter}{index}", "truck type": kind}
            rows.append(heading | _described(site, members[members["truck_type"] == kind], len(typed)))
    return pd.DataFrame(rows)


def criteria_table(framework: Framework) -> pd.DataFrame:
    values = pd.Series(framework.criteria)
    ranks = values.rank(ascending=False, method="first").astype(int)
    return pd.DataFrame({"clusters": values.index, "Calinski-Harabasz": values.round(1), "rank": ranks})


def moves_table(framework: Framework, trucks: pd.DataFrame, against: int | None) -> pd.DataFrame:
    """The paper's Figure 7: trucks by their cluster under another count (rows) and under the site's (columns)."""
    others = [
        k for k in sorted(framework.criteria, key=lambda k: -framework.criteria[k]) if int(k) != len(framework.letters)
    ]
    if against is not None and str(against) not in others:
        raise InputError(f"--against {against}: the site also tried {', '.join(sorted(others))}. Give one of these.")
    if not others:
        return pd.DataFrame()
    other = against or others[0]
    return pd.crosstab(trucks[f"cluster_of_{other}"].rename(f"with {other} clusters"), trucks["cluster"]).reset_index()


def red_flags_table(site: Site, ledger: pd.DataFrame) -> pd.DataFrame:
    """Use case 3, and fatigue by cluster. Trucks without a cluster still load the bridge, so they have a row."""
    crossed = ledger[ledger["peak"].notna()]
    profiles = site.framework.profile_of if site.framework else {}
    rows = []
    for letter, members in crossed.groupby(crossed["cluster"].replace("", _OTHERS)):
        overweight = (members["ratio"].dropna() > 1).mean()
        relative = members["damage"].mean() / crossed["damage"].mean()
        heavy = relative >= 0.5 or overweight >= 0.1
        reasons = {
            "often overweight": overweight >= 0.1,
            "much fatigue damage": relative >= 0.5,
            "two load cycles a crossing": heavy and profiles.get(letter, {}).get("waveform") == "bimodal",
        }
        rows.append(
            {
                "cluster": letter,
                "trucks (%)": round(100 * len(members) / len(crossed), 1),
                "over federal limits (%)": round(100 * overweight, 1),
                f"highest peak ({site.layout.unit})": _rounded(members["peak"].max()),
                "fatigue damage": _rounded(members["damage"].sum(min_count=1)),
                "of all damage (%)": round(100 * relative * len(members) / len(crossed), 1),
                "watch": ", ".join(reason for reason, holds in reasons.items() if holds and letter != _OTHERS),
            }
        )
    return pd.DataFrame(rows)


def trucks_table(site: Site, ledger: pd.DataFrame) -> pd.DataFrame:
    """Every row of the ledger, as a user would read it."""
    (force, kN), (speed, m_s) = site.units.of("gvw"), site.units.of("speed")
    return pd.DataFrame(
        {
            "id": ledger["id"],
            "time": ledger["time"].dt.strftime("%Y-%m-%d %H:%M:%S"),
            "from": ledger["source"],
            "lane": ledger["lane"],
            "cluster": ledger["cluster"],
            f"gross weight ({force})": (ledger["gvw"] / kN).round(1),
            f"speed ({speed})": (ledger["speed"] / m_s).round(1),
            f"peak ({site.layout.unit})": ledger["peak"].map(_rounded),
            "load / federal limit": ledger["ratio"].round(2),
            "fatigue damage": ledger["damage"].map(_rounded),
            "flag": ledger["reason"],
        }
    )


def shares_table(letters: list[str], trucks: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table 3: each month's percentage of trucks in each cluster, and in the heavier ones together."""
    months = months_of(trucks)
    counts = pd.crosstab(months, trucks["cluster"]).reindex(columns=letters, fill_value=0)
    shares = 100 * counts.div(counts.sum(axis=1), axis=0)
    for first in range(1, min(len(letters) - 1, 3)):
        shares["&".join(letters[first:])] = shares[letters[first:]].sum(axis=1)
    shares.loc["average"] = shares.mean()
    table = shares.round(1).add_suffix(" (%)")
    table.insert(0, "trucks", [*counts.sum(axis=1), round(len(trucks) / len(counts))])
    table.insert(1, "from", trucks["source"].groupby(months).agg(lambda sources: ", ".join(sources.unique())))
    return table.reset_index()


def peaks_table(site: Site, letters: list[str], ledger: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table 4: each month's mean peak in each cluster, and its highest of any crossing."""
    months, peaks = months_of(ledger), ledger["peak"].astype(float)
    table = peaks.groupby([months, ledger["cluster"]]).mean().unstack().reindex(columns=letters)
    table["highest"] = peaks.groupby(months).max()
    return table.map(_rounded).add_suffix(f" ({site.layout.unit})").reset_index()


def compared_periods(framework: Framework, trucks: pd.DataFrame, names: Sequence[str]) -> list[Period]:
    """Use case 6: a tree for each of two periods: by default the last month, and a year or else a month before it."""
    months = months_of(trucks)
    full = sorted(
        month for month, count in months.value_counts().items() if count >= FEWEST_CLUSTERED and month[0].isdigit()
    )
    if not names:
        if len(full) < 2:
            return []
        year_before = f"{int(full[-1][:4]) - 1}{full[-1][4:]}"
        names = (year_before if year_before in full else full[-2], full[-1])
    periods = []
    for name in names:
        members = trucks[(months == name) | (months.str[:4] == name)]
        if len(names) != 2 or len(members) < FEWEST_CLUSTERED:
            raise InputError(
                f"--compare {','.join(names)}: give two months or years, each with {FEWEST_CLUSTERED} trucks that both "
                f"systems saw. Such months: {', '.join(full) or 'none'}."
            )
        labels = pd.Index(framework.letters).get_indexer(members["cluster"])
        periods.append(Period(name, len(members), fit_tree(members, labels, len(framework.letters))))
    return periods


def splits_table(periods: list[Period], units: Units) -> pd.DataFrame:
    """Each feature's highest split in each period's tree."""
    columns = {}
    for period in periods:
        highest: dict[str, str] = {}
        for depth, node in sorted(period.tree.root.splits(), key=lambda split: split[0]):
            value = (
                node.feature.removeprefix("lane=") if "=" in node.feature else units.show(node.feature, node.threshold)
            )
            highest.setdefault(feature_name(node.feature), f"{value}, level {depth + 1}")
        columns[period.name] = highest
    table = pd.DataFrame(columns)
    return table.assign(**{"in both": np.where(table.notna().all(axis=1), "yes", "no")}).reset_index(names="split on")


def agreement(periods: list[Period], trucks: pd.DataFrame) -> float:
    """The share of `trucks` that the periods' trees put in the same cluster."""
    first, second = (period.tree.root.classify(trucks) for period in periods)
    return float(np.mean(first == second))


def _described(site: Site, members: pd.DataFrame, total: int) -> dict[str, object]:
    force, kN = site.units.of("gvw")
    return {
        "trucks": len(members),
        "share (%)": round(100 * len(members) / total, 1),
        f"peak ({site.layout.unit})": _range(members["peak"]),
        f"gross weight ({force})": _range(members["gvw"] / kN),
        "axles": " or ".join(sorted(common(members["axles"].astype(int).astype(str)), key=int)),
        "class": " or ".join(common(members["class"])),
    }


def _range(values: pd.Series) -> str:
    return " to ".join(f"{_rounded(value):g}" for value in values.quantile([0.05, 0.95]))


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
