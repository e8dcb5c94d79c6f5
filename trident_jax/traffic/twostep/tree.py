"""Step 2: a deviance tree from a truck's WIM features to its waveform's cluster, pruned by cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Int

from trident_jax.traffic.trucks import axle_columns, spacing_columns
from trident_jax.traffic.twostep.clusters import LETTERS
from trident_jax.traffic.units import Units

_MOST_LEAVES = 48
_MOST_TRUCKS = 10_000  # more would not change so small a tree
_PRICES = np.geomspace(2e-4, 0.2, 25)  # of a leaf, in deviance a truck


class Condition(NamedTuple):
    """low < feature ≤ high"""

    feature: str
    low: float = -np.inf
    high: float = np.inf

    def text(self, units: Units) -> str:
        if self.feature.startswith("lane="):
            return f"lane is {'not ' * (self.high < 1)}{self.feature.removeprefix('lane=')}"
        name, (low, high) = feature_name(self.feature), (units.show(self.feature, x) for x in (self.low, self.high))
        if np.isinf(self.low):
            return f"{name} ≤ {high}"
        return f"{name} > {low}" if np.isinf(self.high) else f"{low} < {name} ≤ {high}"


@dataclass(frozen=True)
class Node:
    """A leaf, or a split that sends trucks with `feature` ≤ `threshold` to `low`."""

    counts: tuple[int, ...]  # trucks of each cluster
    feature: str = ""
    threshold: float = 0.0
    low: Self | None = None
    high: Self | None = None

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        children = {side: cls.from_dict(stored[side]) for side in ("low", "high") if stored[side]}
        return cls(tuple(stored["counts"]), stored["feature"], stored["threshold"], **children)

    @property
    def label(self) -> int:
        return int(np.argmax(self.counts))

    def classify(self, trucks: pd.DataFrame) -> Int[np.ndarray, " truck"]:
        return self._classify(features(trucks), len(trucks))

    def leaves(self, path: tuple[Condition, ...] = ()) -> Iterator[tuple[tuple[Condition, ...], "Node"]]:
        """Each leaf, with the conditions that lead to it: one for each feature."""
        if self.low is None or self.high is None:
            yield path, self
            return
        known = {condition.feature: condition for condition in path}
        so_far = known.get(self.feature, Condition(self.feature))
        for child, bound in ((self.low, {"high": self.threshold}), (self.high, {"low": self.threshold})):
            yield from child.leaves(tuple((known | {self.feature: so_far._replace(**bound)}).values()))  # type: ignore[arg-type]

    def splits(self, depth: int = 0) -> Iterator[tuple[int, "Node"]]:
        if self.low and self.high:
            yield depth, self
            yield from self.low.splits(depth + 1)
            yield from self.high.splits(depth + 1)

    def rules(self, units: Units) -> list[str]:
        return [
            f"If {' and '.join(condition.text(units) for condition in path) or 'any truck crosses'}, then cluster "
            f"{LETTERS[leaf.label]} ({max(leaf.counts):,} of {sum(leaf.counts):,} trucks)."
            for path, leaf in self.leaves()
        ]

    def pruned(self, price: float) -> tuple["Node", float]:
        """The subtree of least deviance plus `price` a leaf, and that cost. Splits that decide nothing go too."""
        counts = np.array([count for count in self.counts if count])
        leaf, cost = Node(self.counts), price - 2 * counts @ np.log(counts / counts.sum())
        if self.low is None or self.high is None:
            return leaf, cost
        (low, low_cost), (high, high_cost) = self.low.pruned(price), self.high.pruned(price)
        if cost <= low_cost + high_cost or (not low.feature and not high.feature and low.label == high.label):
            return leaf, min(cost, low_cost + high_cost)
        return Node(self.counts, self.feature, self.threshold, low, high), low_cost + high_cost

    def _classify(self, columns: dict[str, np.ndarray], count: int) -> Int[np.ndarray, " truck"]:
        if self.low is None or self.high is None:
            return np.full(count, self.label)
        below = columns.get(self.feature, 0.0) <= self.threshold  # an axle that no truck has weighs nothing
        return np.where(below, self.low._classify(columns, count), self.high._classify(columns, count))


class Tree(NamedTuple):
    root: Node
    accuracy: float  # share of held-out trucks given their waveform's cluster


def features(trucks: pd.DataFrame) -> dict[str, np.ndarray]:
    names = ["gvw", "length", "speed", "axles", *axle_columns(trucks), *spacing_columns(trucks)]
    lanes = {f"lane={lane}": (trucks["lane"] == lane).to_numpy(float) for lane in sorted(trucks["lane"].unique())}
    return {name: trucks[name].to_numpy(float) for name in names} | lanes


def feature_name(feature: str) -> str:
    names = {"gvw": "gross weight", "axles": "axle count"}
    return names.get(feature, "lane" if feature.startswith("lane=") else feature.replace("_", " ", 1).replace("_", "-"))


def fit_tree(trucks: pd.DataFrame, labels: Int[np.ndarray, " truck"], clusters: int) -> Tree:
    """The smallest tree whose held-out accuracy is within one standard error of the best."""
    rows = np.random.default_rng(0).permutation(len(trucks))[:_MOST_TRUCKS]
    columns, labels = features(trucks.iloc[rows]), labels[rows]
    folds = min(5 if len(rows) < 3000 else 3, len(rows))
    right = np.zeros(len(_PRICES))
    for out in np.arange(len(rows)) % folds == np.c_[range(folds)]:
        grown = _grown({name: values[~out] for name, values in columns.items()}, labels[~out], clusters)
        held = {name: values[out] for name, values in columns.items()}
        trees = (grown.pruned(price * (~out).sum())[0] for price in _PRICES)
        right += [(tree._classify(held, out.sum()) == labels[out]).sum() for tree in trees]
    accuracy = right / len(rows)
    error = np.sqrt(accuracy.max() * (1 - accuracy.max()) / len(rows))
    chosen = np.flatnonzero(accuracy >= accuracy.max() - error)[-1]
    return Tree(_grown(columns, labels, clusters).pruned(_PRICES[chosen] * len(rows))[0], float(accuracy[chosen]))


def _grown(columns: dict[str, np.ndarray], labels: Int[np.ndarray, " truck"], clusters: int) -> Node:
    from sklearn.tree import DecisionTreeClassifier

    names = list(columns)
    learner = DecisionTreeClassifier(
        criterion="log_loss",
        min_samples_leaf=min(5, 1 + len(labels) // 20),
        max_leaf_nodes=_MOST_LEAVES,
        random_state=0,
    ).fit(np.stack(list(columns.values()), axis=1), labels)
    tree = learner.tree_

    def node(index: int) -> Node:
        counts = np.zeros(clusters, int)
        counts[learner.classes_] = np.round(tree.value[index, 0] * tree.n_node_samples[index])
        if tree.children_left[index] < 0:
            return Node(tuple(counts.tolist()))
        low, high = node(tree.children_left[index]), node(tree.children_right[index])
        return Node(tuple(counts.tolist()), names[tree.feature[index]], float(tree.threshold[index]), low, high)

    return node(0)
