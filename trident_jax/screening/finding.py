"""Passages in a recording of any length, found as humps in the power of its stronger channels."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from trident_jax.records.loggers import Block

OVERLAPPED = "a second vehicle overlaps it"
FRAMES = 64  # in a window
_MARGIN = 3 * FRAMES  # by which stretches of a long recording overlap
_STRETCH_VALUES = 1 << 23
# Ratios of power
_RISE, _QUIET = 3.0, 1.5  # over the quietest frames: a hump's peak, and its foot
_APART = 12.0  # a valley this deep parts two passages
_OVERLAP = 6.0  # and one this deep shows a second vehicle; one vehicle's reach 5 in simulation
_RIPPLE = 100.0  # a hump this much lower than its neighbour is part of that one's ringing


@dataclass(frozen=True)
class Search:
    """What to look for. Times are in s."""

    duration: float  # of a window
    lead: float  # from the window's start to the passage's
    shortest: float  # crossing
    longest: float  # crossing, with its ringing
    weights: Float[np.ndarray, " channel"]  # one over each channel's typical power; 0 for those not to use


class Window(NamedTuple):
    first: int  # its first sample in the recording
    values: Float[np.ndarray, "channel time"]  # shorter than the duration where the recording or the passage ends
    problem: str | None  # why the passage must be set aside


class _Hump(NamedTuple):
    start: int
    peak: int
    stop: int


def frame_size(duration: float, rate: float) -> int:
    return max(8, round(duration * rate / FRAMES))


def frame_power(values: Float[np.ndarray, "channel time"], size: int) -> Float[np.ndarray, "channel frame"]:
    """The variance within each frame, which offsets and drift do not reach. Exactly 0 for a constant frame."""
    frames = values[:, : values.shape[1] // size * size].reshape(len(values), -1, size)
    with np.errstate(all="ignore"):
        frames = frames - frames[:, :, :1]
        return np.einsum("cfs,cfs->cf", frames, frames) / size - frames.mean(axis=2) ** 2


def smoothed(power: Float[np.ndarray, "*channel frame"]) -> Float[np.ndarray, "*channel frame"]:
    padded = np.concatenate([power[..., :1], power, power[..., -1:]], axis=-1)
    return (padded[..., :-2] + padded[..., 1:-1] + padded[..., 2:]) / 3


def find_windows(blocks: Iterable[Block], rate: float, search: Search) -> Iterator[Window]:
    """A window for each passage, in order. Only a stretch of the recording is held at a time."""
    size = frame_size(search.duration, rate)
    margin = _MARGIN * size
    enough = max(4 * margin, _STRETCH_VALUES // len(search.weights))
    held: list[np.ndarray] = []
    first = count = done = 0  # `done` frames of the held ones were the last stretch's to search
    for block in blocks:
        if block.first != first + count:
            yield from _search(held, first, rate, search, done, None)
            held, first, count, done = [], block.first, 0, 0
        for start in range(0, len(block.values), enough):
            held.append(block.values[start : start + enough].T)
            count += held[-1].shape[1]
            if count >= enough:
                held, passed = [np.concatenate(held, axis=1)], (count - 2 * margin) // size
                yield from _search(held, first, rate, search, done, passed + _MARGIN)
                held, done = [held[0][:, passed * size :].copy()], _MARGIN
                first, count = first + passed * size, count - passed * size
    yield from _search(held, first, rate, search, done, None)


def _search(
    held: list[np.ndarray], first: int, rate: float, search: Search, since: int, until: int | None
) -> Iterator[Window]:
    """The windows of the humps that peak in the frames from `since` to `until`."""
    size = frame_size(search.duration, rate)
    if sum(part.shape[1] for part in held) < 4 * size:
        return
    values = held[0] if len(held) == 1 else np.concatenate(held, axis=1)
    raw = _envelope(values, size, search.weights)
    envelope = smoothed(raw)
    humps = _humps(envelope)
    length = round(search.duration * rate)
    alone = len(humps) == 1 and until is None and not since and abs(values.shape[1] - length) <= 0.02 * length
    for i, hump in enumerate(humps):
        if since <= hump.peak < (until or len(envelope)):
            free = humps[i - 1].stop * size if i else 0
            taken = humps[i + 1].start * size if i + 1 < len(humps) else values.shape[1]
            onset = _onset(envelope, hump) * size
            start = 0 if alone else max(free, onset - round(search.lead * rate))
            if search.lead and taken - start < length:
                start = max(free, taken - length)
            problem = _problem(envelope, hump, onset // size, size / rate, search)
            if not alone and hump.start == 0 and raw[0] > 0.3 * envelope[hump.peak]:
                problem = problem or "the recording starts in the middle of it"
            if not alone and hump.stop == len(envelope) and taken - onset < search.shortest * rate:
                problem = problem or "the recording ends in the middle of it"
            yield Window(first + start, values[:, start : min(start + length, taken)], problem)


def _envelope(values: Float[np.ndarray, "channel time"], size: int, weights: np.ndarray) -> Float[np.ndarray, " frame"]:
    """The median over channels, which no faulty one can move. Across a gap it is a straight line."""
    used = np.flatnonzero(weights)
    power = frame_power(values[used], size) * weights[used, None]
    missing = ~np.isfinite(power)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # of frames in which every channel is constant or missing
        envelope = np.nan_to_num(np.nanmedian(np.where(missing | (power <= 0), np.nan, power), axis=0))
    known = np.flatnonzero(~missing.all(axis=0))
    return np.interp(np.arange(len(envelope)), known, envelope[known]) if len(known) else envelope


def _humps(envelope: Float[np.ndarray, " frame"]) -> list[_Hump]:
    if not envelope.any():
        return []
    moving = envelope[envelope > 0]
    floor = min(float(np.quantile(moving, 0.05)), 1.3 * moving.min())
    free, humps = np.ones(len(envelope), dtype=bool), []
    for peak in np.argsort(-envelope, kind="stable").tolist():
        if envelope[peak] < _RISE * floor:
            break
        if free[peak]:
            start = peak + 1 - _reach(envelope[peak::-1], free[peak::-1], floor)
            stop = peak + _reach(envelope[peak:], free[peak:], floor)
            free[start:stop] = False
            if _RIPPLE * envelope[peak] > envelope[max(0, peak - FRAMES) : peak + FRAMES].max():
                humps.append(_Hump(start, peak, stop))
    return sorted(humps)


def _reach(envelope: Float[np.ndarray, " frame"], free: np.ndarray, floor: float) -> int:
    """Frames from a peak down to quiet, to a deep valley, or to another hump."""
    lowest = quiet = 0
    for frame, power in enumerate(envelope):
        if not free[frame]:
            return frame
        lowest = frame if power <= envelope[lowest] else lowest
        quiet = quiet + 1 if power < _QUIET * floor else 0
        if quiet > 3:
            return frame - 2
        if power > _APART * envelope[lowest]:
            return max(1, lowest)
    return len(envelope)


def _onset(envelope: Float[np.ndarray, " frame"], hump: _Hump) -> int:
    rising = envelope[hump.start : hump.peak + 1]
    if hump.start == 0 and hump.peak < FRAMES // 2 and rising[:3].max() > _QUIET * rising[0]:
        return 0
    quiet = np.flatnonzero(rising <= max(_QUIET * rising.min(), 1e-3 * rising[-1]))
    return hump.start + int(quiet[-1] if quiet[-1] < len(rising) - 1 else 0)


def _problem(envelope: np.ndarray, hump: _Hump, onset: int, frame: float, search: Search) -> str | None:
    power = envelope[onset : hump.stop]
    lasts = frame * np.flatnonzero(power >= 0.25 * power.max())[-1]
    if lasts > search.longest:
        return (
            f"it lasts {lasts:.1f} s or more, and the run knows crossings of up to {search.duration:g} s: "
            "a slow vehicle, or several"
        )
    rims = np.minimum(np.maximum.accumulate(power), np.maximum.accumulate(power[::-1])[::-1])
    if ((rims > _OVERLAP * power) & (rims > 0.1 * power.max())).any():
        return OVERLAPPED
    return None
