"""The classification framework (the paper's Table 2): clusters, the tree that predicts them, and each one's trucks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from sim.errors import InputError
from trident_jax.traffic.trucks import axle_loads, spacing_columns
from trident_jax.traffic.twostep.clusters import (
    LETTERS,
    Partition,
    cluster_means,
    distances,
    distinct_shapes,
    is_bimodal,
    nearest,
    partitions,
)
from trident_jax.traffic.twostep.tree import Node, fit_tree

MAX_CLUSTERS = 12
FEWEST_CLUSTERED = 30  # trucks; with fewer, a site only weighs unless clusters are asked for
_USUAL_COUNTS = range(2, 7)


@dataclass(frozen=True)
class Framework:
    centres: Float[np.ndarray, "cluster time"]
    means: Float[np.ndarray, "cluster gauge time"]  # the paper's answer for any truck of the cluster
    radii: Float[np.ndarray, " cluster"]  # a waveform further from its centre belongs to no cluster
    tree: Node
    accuracy: float  # of the tree, on held-out trucks
    criteria: dict[str, float]  # Calinski-Harabasz, for each k tried
    profiles: list[dict[str, Any]]

    @property
    def letters(self) -> list[str]:
        return list(LETTERS[: len(self.centres)])

    @property
    def profile_of(self) -> dict[str, dict[str, Any]]:
        return dict(zip(self.letters, self.profiles, strict=True))

    def place(self, waveforms: Float[np.ndarray, "truck time"]) -> tuple[Int[np.ndarray, " truck"], np.ndarray]:
        """Each waveform's nearest cluster, and whether it lies outside even that one."""
        labels = nearest(waveforms, self.centres)
        return labels, distances(waveforms, self.centres, labels) > self.radii[labels]


def try_clusters(
    waveforms: Float[np.ndarray, "truck time"], peaks: np.ndarray, wanted: int | None
) -> dict[int, Partition]:
    """A partition for each k from 2 to 6, and for the `wanted` one, as far as the waveforms allow."""
    counts = sorted({*_USUAL_COUNTS, wanted or 2})
    shapes = distinct_shapes(waveforms, counts[-1])
    if wanted and wanted > shapes:
        raise InputError(
            f"--clusters {wanted}: only {shapes} distinct waveform shapes exist among the {len(waveforms)} sound "
            f"trucks. Ask for {shapes} at most, or give more trucks."
        )
    return partitions(waveforms, peaks, [k for k in counts if k <= min(shapes, len(waveforms) - 1) or k == wanted])


def build_framework(
    tried: dict[int, Partition], count: int, trucks: pd.DataFrame, waveforms: np.ndarray, windows: np.ndarray
) -> Framework:
    """`windows` are those of the first trucks."""
    centres, labels, _ = tried[count]
    away = distances(waveforms, centres, labels)
    floor = max(2 * np.median(away), 0.05 * np.linalg.norm(centres, axis=1).max())
    radii = np.array([1.4 * max(np.quantile(away[labels == k], 0.99), floor) for k in range(count)])
    tree = fit_tree(trucks, labels, count)
    return Framework(
        centres=centres,
        means=cluster_means(windows, labels[: len(windows)], count),
        radii=radii,
        tree=tree.root,
        accuracy=tree.accuracy,
        criteria={str(k): partition.criterion for k, partition in tried.items()},
        profiles=[_profile(trucks[labels == k], centres[k], len(trucks)) for k in range(count)],
    )


def _profile(members: pd.DataFrame, centre: Float[np.ndarray, " time"], total: int) -> dict[str, Any]:
    """Ranges are the 5th to the 95th percentile. The axles are the medians of the commonest axle count."""
    axles = int(members["axles"].mode().iloc[0])
    typical = members[members["axles"] == axles]
    return {
        "share": round(len(members) / total, 4),
        "waveform": "bimodal" if is_bimodal(centre) else "not bimodal",
        "peak": [float(f"{peak:.4g}") for peak in members["peak"].quantile([0.05, 0.95])],
        "gvw_kN": members["gvw"].quantile([0.05, 0.95]).round(1).tolist(),
        "truck_types": common(members["truck_type"]),
        "classes": common(members["class"]),
        "axle_loads_kN": np.median(axle_loads(typical), axis=0)[:axles].round(1).tolist(),
        "spacings_m": typical[spacing_columns(typical)[: axles - 1]].median().round(2).tolist(),
    }


def common(labels: pd.Series) -> dict[str, float]:
    """The labels that at least 5% of the labelled trucks have, with their shares."""
    shares = labels[labels != ""].value_counts(normalize=True)
    return shares[shares >= 0.05].round(3).to_dict()
