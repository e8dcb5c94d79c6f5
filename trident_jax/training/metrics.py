"""The paper's Table 5, and the scores of a network that names members."""

import numpy as np
from jaxtyping import Bool, Float, Int

from trident_jax.networks.interface import Findings, Labels

Scores = dict[str, float | None]  # None where no example bears on a score


def node_confusion(
    found: Bool[np.ndarray, "batch node"], true: Bool[np.ndarray, "batch node"]
) -> Int[np.ndarray, "node 2 2"]:
    """Counts by node, true class and found class; class 0 is sound and 1 is damaged."""
    counts = [[((true == t) & (found == f)).sum(axis=0) for f in (False, True)] for t in (False, True)]
    return np.moveaxis(np.array(counts), -1, 0)


def score(findings: Findings, labels: Labels) -> Scores:
    """Table 5's accuracies in percent, and the other scores as fractions."""
    nodes, loss = np.asarray(labels.nodes, bool), np.asarray(labels.loss)
    scores: Scores = {"passages": len(nodes), **_table_5(node_confusion(np.asarray(findings.damaged_nodes), nodes))}
    alarm = np.any(findings.damaged_nodes, axis=1)
    if findings.damaged_members is not None:
        alarm = alarm | np.any(findings.damaged_members, axis=1)
        scores |= _member_scores(np.asarray(findings.damaged_members), loss > 0)
    if findings.loss is not None:
        scores |= _loss_scores(np.asarray(findings.loss)[loss > 0], loss[loss > 0])
    sound = ~nodes.any(axis=1)
    return scores | {"sound_passages": int(sound.sum()), "false_alarm_rate": _mean(alarm[sound])}


def _table_5(confusion: Int[np.ndarray, "node 2 2"]) -> Scores:
    """A node that is never damaged, or never sound, has no accuracy in that class and is left out of its means."""
    right, cases = np.diagonal(confusion, axis1=1, axis2=2), confusion.sum(axis=2)
    accuracy, seen = 100 * right / np.maximum(cases, 1), cases > 0
    return {
        "nagma": _mean(np.sqrt(accuracy.prod(axis=1))[seen.all(axis=1)]),
        "mean_node_accuracy_damaged": _mean(accuracy[seen[:, 1], 1]),
        "mean_node_accuracy_undamaged": _mean(accuracy[seen[:, 0], 0]),
        "global_accuracy_damaged": _ratio(100 * right[:, 1].sum(), cases[:, 1].sum()),
        "global_accuracy_undamaged": _ratio(100 * right[:, 0].sum(), cases[:, 0].sum()),
    }


def _member_scores(found: Bool[np.ndarray, "batch member"], true: Bool[np.ndarray, "batch member"]) -> Scores:
    hits = (found & true).sum()
    return {
        "member_precision": _ratio(hits, found.sum()),
        "member_recall": _ratio(hits, true.sum()),
        "member_f1": _ratio(2 * hits, found.sum() + true.sum()),
    }


def _loss_scores(quantiles: Float[np.ndarray, "damaged 3"], true: Float[np.ndarray, " damaged"]) -> Scores:
    low, median, high = quantiles.T
    return {
        "interval_coverage": _mean((low <= true) & (true <= high)),
        "mean_loss_error": _mean(np.abs(median - true)),
    }


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _mean(values: np.ndarray) -> float | None:
    return _ratio(values.sum(), values.size)
