"""A sample of a site's records settles its layout: the gauges, their signs and unit, and the window."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sim.errors import InputError
from trident_jax.progress import say
from trident_jax.traffic.crossings.vetting import vetted
from trident_jax.traffic.crossings.waveforms import Layout, middles, zeroed
from trident_jax.traffic.inputs.batch import Batch, Rejected
from trident_jax.traffic.inputs.strain import StrainFiles

MAX_GAUGES = 256
_SURVEYED = 250  # records, from which a site's layout is settled
_MICROSTRAIN = re.compile(r"(µ|μ|u|micro) ?(ε|ɛ|e|eps|s|str|strain|m/m|in/in)s?", re.IGNORECASE)
_STRAIN = re.compile(r"ε|strain|m/m|in/in", re.IGNORECASE)
_USUAL_PEAK = (2.5, 3000.0)  # µε; outside this, numbers without a unit are not microstrain
_MOST_SAMPLES = 640  # in a window; faster records are resampled


class _Survey(NamedTuple):
    """What a sample of records shows of each gauge."""

    signs: Float[np.ndarray, " gauge"]
    peaks: Float[np.ndarray, " gauge"]  # in the median record, in the files' units
    alive: np.ndarray  # whether a channel rises above its own noise and comes back, as a gauge does


def learn_layout(files: StrainFiles, gauges: Sequence[str], microstrain_per_unit: float | None, slack: float) -> Layout:
    """Settle the gauges, their signs and unit, and the window. A name in `gauges` may start with its sign."""
    read: list[Batch | Rejected] = []
    for chunk in files.chunks():
        read += files.read(chunk)
        if sum(len(batch.ids) for batch in read if isinstance(batch, Batch)) >= _SURVEYED:
            break
    given = {name.removeprefix("-").removeprefix("+"): {"-": -1.0, "+": 1.0}.get(name[0]) for name in gauges}
    names = tuple(given) or _working_gauges(files, read)
    batches = _usable(files, read, names)
    found = _survey(batches)
    signs = np.array([given.get(name) or sign for name, sign in zip(names, found.signs, strict=True)])
    scale = microstrain_per_unit or _microstrain_per_unit(batches[0].units, float(found.peaks.max()))
    return Layout(names, tuple(signs.tolist()), *_window_for(batches, signs, slack), scale)


def _working_gauges(files: StrainFiles, read: list[Batch | Rejected]) -> tuple[str, ...]:
    """The channels of most records, less those that are empty or never respond."""
    votes = Counter(
        tuple(gauge for gauge, empty in zip(batch.gauges, blank, strict=True) if not empty)
        for batch in read
        if isinstance(batch, Batch)
        for blank in np.isnan(batch.values).all(axis=2)
    )
    names = votes.most_common(1)[0][0] if votes else ()
    alive = _survey(_usable(files, read, names)).alive
    if not alive.any():
        raise InputError(f"{files.source}: no channel rises and returns as a gauge does. Name yours with --gauges.")
    if not alive.all():
        say(f"Left out {', '.join(np.array(names)[~alive])}: no response to trucks. --gauges chooses the gauges.")
    return tuple(np.array(names)[alive].tolist())


def _usable(files: StrainFiles, read: list[Batch | Rejected], gauges: tuple[str, ...]) -> list[Batch]:
    if len(gauges) > MAX_GAUGES:
        raise InputError(f"{files.source}: {len(gauges)} channels. Choose {MAX_GAUGES} at most, with --gauges.")
    batches, rejected = vetted(read, gauges)
    if not batches:
        raise InputError(f"{files.source}: no record can be used. {rejected[0].id}: {rejected[0].reason}")
    return batches


def _survey(batches: Sequence[Batch]) -> _Survey:
    leanings, peaks, clarity = [], [], []
    for batch in batches:
        values = zeroed(batch.values)
        high, low = values.max(axis=-1), values.min(axis=-1)
        noise = np.abs(np.diff(values, axis=-1)).mean(axis=-1)
        returns = np.abs(values[..., -1] - values[..., 0]) < 0.5 * (high - low)
        leanings.append(high + low)
        peaks.append(np.maximum(high, -low))
        clarity.append(returns & (high - low > 8 * noise))  # white noise alone spans 5 to 7 times its mean step
    signs = np.where(np.concatenate(leanings).sum(axis=0) < 0, -1.0, 1.0)
    return _Survey(signs, np.median(np.concatenate(peaks), axis=0), np.concatenate(clarity).mean(axis=0) > 0.05)


def _microstrain_per_unit(units: Sequence[str], peak: float) -> float | None:
    if all(_MICROSTRAIN.fullmatch(unit) for unit in units):
        return 1.0
    if all(_STRAIN.fullmatch(unit) for unit in units) and peak < 0.01:
        return 1e6
    if not any(units) and _USUAL_PEAK[0] <= peak <= _USUAL_PEAK[1]:
        return 1.0
    if len(set(units)) > 1:
        raise InputError(f"The channels have different units ({', '.join(set(units))}). Choose some with --gauges.")
    say(
        f"Peaks are about {peak:.3g} {units[0] or 'units'}, so the strain is taken to be raw. Clusters and weights "
        "do not mind; peaks in µε and fatigue need --microstrain-per-unit."
    )
    return None


def _window_for(batches: Sequence[Batch], signs: Float[np.ndarray, " gauge"], slack: float) -> tuple[float, int]:
    """The rate (Hz) and length of a window that holds nearly every crossing, with `slack` s to spare on each side."""
    reaches = []
    for batch in batches:
        waveforms = signs @ zeroed(batch.values)
        away = np.abs(np.arange(waveforms.shape[1]) - middles(waveforms)[:, None]) / batch.rate
        noise = np.median(np.abs(np.diff(waveforms)), axis=1)
        loaded = np.abs(waveforms) > np.maximum(0.05 * waveforms.max(axis=1), 5 * noise)[:, None]
        reaches.append((away * loaded).max(axis=1))
    duration = 2 * (1.15 * np.quantile(np.concatenate(reaches), 0.97) + slack)
    rate = float(np.median(np.concatenate([np.full(len(batch.ids), batch.rate) for batch in batches])))
    rate /= np.ceil(duration * rate / _MOST_SAMPLES)
    return float(rate), 16 * int(np.ceil(duration * rate / 16))
