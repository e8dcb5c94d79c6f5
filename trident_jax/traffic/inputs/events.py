"""Crossings found in a logger's continuous record."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike

_TICK = 0.1  # s over which strain is averaged
_LEVEL = 60.0  # s over which the level at rest is taken
_PAUSE = 1.5  # s at rest that part two crossings
_MARGIN = 1.0  # s kept on each side
_HELD = 900.0  # s examined at once
_LIGHTEST = 0.06  # of the heavy crossings' strain; anything less is a car

Stretch = tuple[int, Float[np.ndarray, "time gauge"]]  # the index of its first sample, and its values


def crossings_in(blocks: Iterable[Stretch], rate: float, shortest: float) -> Iterator[Stretch]:
    """A stretch of up to `shortest` s between pauses is one crossing, as a triggered logger writes it."""
    first, held, whole = 0, np.zeros((0, 0)), True
    for start, values in blocks:
        if len(held) and start == first + len(held):
            held = np.concatenate([held, values])
        else:
            yield from _last(first, held, rate, whole and len(held) <= shortest * rate)
            first, held, whole = start, values, True
        while len(held) > _HELD * rate:
            done = round((_HELD - _LEVEL) * rate)
            for begin, end in _spans(held[: round(_HELD * rate)], rate):
                if begin < done:
                    yield first + begin, held[begin:end].copy()  # a view would keep all of `held`
                    done = max(done, end)
            first, held, whole = first + done, held[done:], False
    yield from _last(first, held, rate, whole and len(held) <= shortest * rate)


def _last(first: int, held: np.ndarray, rate: float, triggered: bool) -> Iterator[Stretch]:
    if len(held):
        yield from (
            (first + start, held[start:end]) for start, end in ([(0, len(held))] if triggered else _spans(held, rate))
        )


def split_at_pauses(blocks: Iterable[Stretch], rate: float) -> Iterator[Stretch]:
    """Without the times at which a triggered logger wrote nothing."""
    for first, values in blocks:
        for start, end in _runs(~np.isnan(values).all(axis=1), round(_PAUSE * rate)):
            yield first + start, values[start:end]


def _runs(marked: ArrayLike, pause: int) -> list[tuple[int, int]]:
    at = np.flatnonzero(marked)
    return [
        (int(run[0]), int(run[-1]) + 1) for run in np.split(at, np.flatnonzero(np.diff(at) > pause) + 1) if len(run)
    ]


def _spans(values: Float[np.ndarray, "time gauge"], rate: float) -> list[tuple[int, int]]:
    size = max(round(_TICK * rate), 1)
    ticks = pd.DataFrame(values[: len(values) // size * size].reshape(-1, size, values.shape[1]).mean(axis=1))
    if ticks.empty:
        return []
    level = ticks.rolling(round(_LEVEL * rate / size), center=True, min_periods=1).median()
    activity = np.linalg.norm((ticks - level).fillna(0).to_numpy(), axis=1)
    noise = np.quantile(activity, 0.4)
    runs = _runs(activity > max(8 * noise, 0.01 * activity.max()), round(_PAUSE * rate / size))
    peaks = np.array([activity[start:end].max() for start, end in runs])
    least = max(15 * noise, _LIGHTEST * np.quantile(peaks, 0.95)) if runs else 0
    margin = round(_MARGIN * rate)
    return [
        (max(start * size - margin, 0), min(end * size + margin, len(values)))
        for (start, end), peak in zip(runs, peaks, strict=True)
        if peak > least
    ]
