"""Step 1: longitudinal k-means on the waveforms, with the Calinski-Harabasz criterion (the paper's Eq. 1) ranking k."""

from collections.abc import Iterable
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

LETTERS = ascii_uppercase
_RESTARTS = 20
_SAMPLE = 2000  # waveforms on which the restarts are tried
_COMPONENTS = 24  # principal components in which they are tried


class Partition(NamedTuple):
    """Clusters in the order of their mean peak strain."""

    centres: Float[np.ndarray, "cluster time"]
    labels: Int[np.ndarray, " truck"]
    criterion: float


def distinct_shapes(waveforms: Float[np.ndarray, "truck time"], enough: int) -> int:
    """How many of the waveforms differ by more than rounding, counted up to `enough`."""
    if len(waveforms) > _SAMPLE and distinct_shapes(waveforms[:100], enough) == enough:
        return enough
    tolerance, left, count = 1e-3 * np.abs(waveforms).max(), waveforms, 0
    while len(left) and count < enough:
        left, count = left[np.abs(left - left[0]).max(axis=1) > tolerance], count + 1
    return count


def partitions(
    waveforms: Float[np.ndarray, "truck time"], peaks: Float[np.ndarray, " truck"], counts: Iterable[int]
) -> dict[int, Partition]:
    """For each k in `counts`, the best of twenty restarts on a sample, run to convergence on every whole waveform."""
    from sklearn.cluster import KMeans

    mean = waveforms.mean(axis=0, dtype=float).astype(waveforms.dtype)
    centred = waveforms - mean
    total = float(np.vecdot(centred, centred).sum(dtype=float))
    sample = np.random.default_rng(0).permutation(len(waveforms))[:_SAMPLE]
    basis = np.linalg.eigh((centred[sample].T @ centred[sample]).astype(float))[1][:, -_COMPONENTS:]
    basis = basis.astype(waveforms.dtype)
    scores, found = centred @ basis, {}
    for count in counts:
        start = KMeans(count, n_init=_RESTARTS, random_state=0).fit(scores[sample]).cluster_centers_
        labels = KMeans(count, init=start, n_init=1, tol=1e-7).fit(scores).labels_
        centres, labels = _settled(centred, labels, count)
        sizes = np.bincount(labels, minlength=count)
        between = float(sizes @ np.square(centres, dtype=float).sum(axis=1))
        criterion = between / max(total - between, 1e-12 * total) * (len(labels) - count) / (count - 1)
        order = np.argsort(np.bincount(labels, peaks, count) / np.maximum(sizes, 1))
        found[count] = Partition(centres[order] + mean, np.argsort(order)[labels], criterion)
    return found


def nearest(
    waveforms: Float[np.ndarray, "truck time"], centres: Float[np.ndarray, "cluster time"]
) -> Int[np.ndarray, " truck"]:
    return np.argmax(waveforms @ centres.T - np.vecdot(centres, centres) / 2, axis=1)


def distances(
    waveforms: Float[np.ndarray, "truck time"], centres: Float[np.ndarray, "cluster time"], labels: np.ndarray
) -> Float[np.ndarray, " truck"]:
    away = waveforms - centres[labels]
    return np.sqrt(np.vecdot(away, away))


def cluster_means(values: Float[np.ndarray, "truck *value"], labels: np.ndarray, count: int) -> np.ndarray:
    members = (labels == np.c_[range(count)]).astype(values.dtype)
    return np.tensordot(members / np.maximum(members.sum(axis=1, keepdims=True), 1), values, 1)


def is_bimodal(waveform: Float[np.ndarray, " time"]) -> bool:
    """Whether the strain falls by a quarter between two humps, so that one truck acts nearly as two."""
    shoulders = np.minimum(np.maximum.accumulate(waveform), np.maximum.accumulate(waveform[::-1])[::-1])
    return bool(((waveform < 0.75 * shoulders) & (shoulders > 0.3 * waveform.max())).any())


def _settled(waveforms: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Lloyd's steps on the whole waveforms. The components left out move only a few trucks, so few are needed."""
    for _ in range(100):
        centres = cluster_means(waveforms, labels, count)
        before, labels = labels, nearest(waveforms, centres)
        if (before != labels).sum() <= len(labels) // 5000:
            break
    return centres, labels
