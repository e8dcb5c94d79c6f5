"""Why a truck is set aside: the choice of lanes and classes, the paper's Eq. 3, and a second vehicle alongside."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from sim.errors import InputError
from trident_jax.traffic import robust
from trident_jax.traffic.trucks import axle_loads, months_of
from trident_jax.traffic.units import KIP, Units

NO_CROSSING = "the record shows no crossing"
NOT_AT_REST = "the waveform is not at rest at its start or end"
_FEWEST_COMPARED = 5
_FEWEST_IN_A_MONTH = 30
_FEWEST_RANKED = 20  # trucks; at this count, one set of unrelated pairs in eighty agrees by chance
_LEAST_AGREEMENT = 0.5  # rank correlation of weight with strain


@dataclass(frozen=True)
class Limits:
    lanes: tuple[str, ...] = ()  # all, if empty
    classes: tuple[str, ...] = ()
    min_gvw: float = 20 * KIP  # kN
    axle_tolerance: float = 0.1  # between the axles' sum and the gross weight, as a share of the latter
    end_limit: float | None = None  # in the site's strain unit; from its own noise, if None

    def __post_init__(self) -> None:
        if not 0 <= self.min_gvw <= 2000:
            raise InputError(f"--min-gvw {self.min_gvw:g}: give it in kN, from 0 to 2,000 (20 kip is 89).")
        if not 0 < self.axle_tolerance <= 1:
            raise InputError(f"--axle-tolerance {self.axle_tolerance:g}: give a share from 0 to 1 (10% is 0.1).")
        if self.end_limit is not None and not 0 < self.end_limit < np.inf:
            raise InputError(f"--end-limit {self.end_limit:g}: give a strain above zero.")


def first_reason(*reasons: np.ndarray | pd.Series) -> np.ndarray:
    """For each truck, the first of `reasons` that is not empty."""
    found = np.array(reasons[0], object)
    for later in reasons[1:]:
        found = np.where(found == "", np.asarray(later, object), found)
    return found


def wim_reasons(trucks: pd.DataFrame, limits: Limits, units: Units) -> np.ndarray:
    """Eq. 3's first three rules, after the reader's own faults and the user's choice."""
    gvw, total = trucks["gvw"], axle_loads(trucks).sum(axis=1)
    rules = {
        "gross weight or length is zero or missing": ~((gvw > 0) & (trucks["length"] > 0)),
        "not in a chosen lane": ~trucks["lane"].isin(limits.lanes) & bool(limits.lanes),
        "not in a chosen class": ~trucks["class"].isin(limits.classes) & bool(limits.classes),
        f"lighter than {units.show('gvw', limits.min_gvw)}": gvw < limits.min_gvw * (1 - 1e-9),
        f"the axles' sum is not within {limits.axle_tolerance:.0%} of the gross weight": (total - gvw).abs()
        > limits.axle_tolerance * gvw * (1 + 1e-9),
    }
    return first_reason(trucks["reason"], np.select(list(rules.values()), list(rules), ""))


def end_limit_for(ends: Float[np.ndarray, " record"], heights: Float[np.ndarray, " record"]) -> float:
    """Eq. 3's 1 µε is 2% of the paper's usual peak. A noisier site gets a limit clear of its own noise."""
    return float(max(0.02 * np.median(heights), 5 * np.median(ends)))


def require_same_trucks(trucks: pd.DataFrame, areas: Float[np.ndarray, "truck gauge"], peaks: np.ndarray) -> None:
    """Ids start again each month on many systems, so one period's rows find another period's records by name."""
    pairs = pd.DataFrame({"gvw": trucks["gvw"], "peak": peaks, "bulk": areas.sum(axis=1) * trucks["speed"]})
    busiest = pairs[trucks["lane"].isin(trucks["lane"].mode()[:1])]
    if len(busiest) >= _FEWEST_RANKED and np.log(busiest["gvw"]).std() > 0.2:  # trucks of one weight cannot be ranked
        agreement = busiest.corr("spearman")["gvw"].iloc[1:].max()
        if agreement < _LEAST_AGREEMENT:
            raise InputError(
                "The strain records are not of the WIM table's trucks: heavier trucks do not have larger records "
                f"(rank correlation {agreement:.2f}). Check that both cover the same period, and that their ids agree."
            )


def company_reasons(trucks: pd.DataFrame, areas: Float[np.ndarray, "truck gauge"], shares: np.ndarray) -> np.ndarray:
    """Eq. 3 sees a second vehicle only at a record's ends. One alongside shows as strain that the WIM row lacks.

    Each truck is compared with the others of its lane and month, so that a real drift is not taken for company.
    """
    ratio = areas.sum(axis=1) * trucks["speed"].to_numpy() / trucks["gvw"].to_numpy()
    reasons = np.full(len(trucks), "", object)
    keys = pd.DataFrame({"lane": trucks["lane"], "month": months_of(trucks)}).reset_index(drop=True)
    keys["month"] = keys["month"].where(keys.groupby(["lane", "month"]).transform("size") >= _FEWEST_IN_A_MONTH, "")
    for (lane, month), rows in keys.groupby(["lane", "month"]).indices.items():
        peers = rows if month else np.flatnonzero(keys["lane"] == lane)
        if len(peers) >= _FEWEST_COMPARED:
            usual, pattern = np.median(ratio[peers]), np.median(shares[peers], axis=0)
            allowed = max(5 * robust.spread(ratio[peers]), (0.2 + 2 / len(peers)) * abs(usual))
            aside = np.linalg.norm(shares[rows] - pattern, axis=1)
            far = aside > sideways_limit(np.linalg.norm(shares[peers] - pattern, axis=1))
            reasons[rows[far]] = "the gauges share the strain unlike its lane: a second vehicle, or a faulty gauge"
            reasons[rows[ratio[rows] - usual > allowed]] = "more strain than its weight explains: a second vehicle?"
            reasons[rows[usual - ratio[rows] > allowed]] = "less strain than its weight explains: the wrong record?"
    return reasons


def sideways_limit(distances: Float[np.ndarray, " truck"]) -> float:
    """How far a lone truck's share-out between the gauges may lie from its lane's, given such `distances`."""
    return float(max(6 * np.median(distances), 0.08 + 1.5 / len(distances)))
