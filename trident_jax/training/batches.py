"""Batches of one size, read ahead, of which each host reads only its own devices' share."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Float, Int

from trident_jax.networks.interface import Examples, Inputs, Labels

Item = TypeVar("Item")
Rows = Int[np.ndarray, " batch"]


class Batch(NamedTuple):
    """Every array starts with the axes (local device, example)."""

    inputs: Inputs
    labels: Labels
    weight: Float[np.ndarray, "device example"]  # 0 for padding
    rows: Int[np.ndarray, "device example"]


def in_order(count: int, size: int) -> list[Rows]:
    return np.split(np.arange(count), range(size, count, size))


def shuffled(count: int, size: int, seed: int, epoch: int) -> list[Rows]:
    """An epoch's batches. They depend on the seed and the epoch alone, so a resumed run meets the same ones."""
    order = np.random.default_rng([seed, epoch]).permutation(count)
    return [order[rows] for rows in in_order(count, size)]


def read_batch(examples: Examples, size: int, rows: Rows) -> Batch:
    """This host's share of `rows`, which are first padded with repeats to at least `size` and equal shares."""
    shape = (jax.process_count(), jax.local_device_count(), -(-size // jax.device_count()))
    weight = (np.arange(np.prod(shape)) < len(rows)).astype(np.float32).reshape(shape)[jax.process_index()]
    share = np.resize(rows, shape)[jax.process_index()].astype(np.int32)
    inputs, labels = jax.tree.map(lambda a: a.reshape(*share.shape, *a.shape[1:]), examples.read(share.ravel()))
    return Batch(inputs, labels, weight, share)


def read_stack(examples: Examples, size: int, depth: int, plan: Sequence[Rows]) -> Batch:
    """The batches of `plan` along a new second axis, the last one repeated up to `depth`."""
    batches = [read_batch(examples, size, rows) for rows in plan]
    return jax.tree.map(lambda *arrays: np.stack(arrays, axis=1), *batches, *batches[-1:] * (depth - len(plan)))


def prefetched(read: Callable[[Item], Batch], items: Iterable[Item]) -> Iterator[Batch]:
    """Each item's batch, read by a thread while the devices work on the one before."""
    with ThreadPoolExecutor(1) as reader:
        pending: deque[Future[Batch]] = deque()
        for item in items:
            pending.append(reader.submit(read, item))
            if len(pending) > 1:
                yield pending.popleft().result()
        if pending:
            yield pending.pop().result()
