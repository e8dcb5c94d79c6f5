"""Passages pooled on the channels that they share."""

from collections.abc import Sequence

import numpy as np

from trident_jax.screening.omissions import Omission, commonest
from trident_jax.screening.store import Passage, Pool, Store

_TOLERATED = 0.1  # share of passages that are given up rather than a channel


def pool(store: Store, passages: Sequence[Passage]) -> tuple[Pool, list[Omission]]:
    """Give up a channel that many passages lack, or else the few passages that lack it."""
    passages, omissions = _distinct(passages)
    sound = np.zeros((len(passages), len(store.channels)), dtype=bool)
    for row, passage in zip(sound, passages, strict=True):
        row[passage.channels] = True
    lacking = (~sound).sum(axis=0)
    for tolerated in range(int(_TOLERATED * len(passages)), -1, -1):
        shared = lacking <= tolerated
        whole = np.asarray(sound[:, shared].all(axis=1))
        if whole.sum() >= 0.7 * len(passages):
            break
    for passage, row in zip(passages, sound, strict=True):
        if (missed := np.flatnonzero(shared & ~row)).size:
            fault = passage.faults.get(int(missed[0]), "missing")
            omissions.append(passage.omitted(f"{store.channels[missed[0]]} is {fault}"))
    omissions += filter(None, (_lost(store, passages, sound[:, i], i) for i in np.flatnonzero(~shared).tolist()))
    kept = [passage for passage, keep in zip(passages, whole.tolist(), strict=True) if keep]
    return Pool(store, tuple(kept), tuple(np.flatnonzero(shared).tolist())), omissions


def _distinct(passages: Sequence[Passage]) -> tuple[list[Passage], list[Omission]]:
    """A passage given twice would count as twice the evidence."""
    first: dict[bytes, Passage] = {}
    omissions = []
    for passage in passages:
        if passage.digest in first:
            omissions.append(passage.omitted(f"it is a copy of one in {first[passage.digest].record}"))
        first.setdefault(passage.digest, passage)
    return list(first.values()), omissions


def _lost(store: Store, passages: Sequence[Passage], sound: np.ndarray, channel: int) -> Omission | None:
    """Why a channel is left out; None for one that no record has."""
    lacking = [passage for passage, present in zip(passages, sound, strict=True) if not present]
    if not sound.any() and not any(channel in passage.faults for passage in passages):
        return None
    reason = commonest([passage.faults.get(channel, "missing: the record lacks it") for passage in lacking])
    if len(passages) > 1:
        reason += f" (unusable in {len(lacking):,} of {len(passages):,} passages)"
    records = {passage.record for passage in lacking}
    return Omission(records.pop() if len(records) == 1 else "", "channel", store.channels[channel], reason)
