"""The bridge as a scale: every lane's influence lines, and how well they weigh trucks that they were not fitted to."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import stdtrit

from trident_jax.traffic import robust
from trident_jax.traffic.crossings.waveforms import share_out
from trident_jax.traffic.ledger.screening import sideways_limit
from trident_jax.traffic.trucks import axle_loads, axle_offsets
from trident_jax.traffic.weighing.inversion import Inversion, bins_for, learn_whitener, spectra
from trident_jax.traffic.weighing.lines import Axles, Lines, fit_lines

FEWEST_TRUCKS = 3  # in a lane, to fit its lines
_FITTED = 500  # trucks a lane; more would not change the lines
_CHECKED = 250  # trucks weighed blind, for the interval
_CHUNK = 500  # trucks weighed at once
_REACH = (
    16.0,
    50.0,
)  # m from a truck's middle to its axles; the search grows as the cube, so one wild row must not set it
_CONFIDENCE = 0.95
_LANES_ALIKE = 0.1  # lanes whose share-out between the gauges is this close are both tried


class Weighing(NamedTuple):
    gvw: Float[np.ndarray, " truck"]  # kN
    speed: Float[np.ndarray, " truck"]  # m/s
    lane: np.ndarray
    extent: Float[np.ndarray, " truck"]  # m of road that bear the middle four fifths of the load
    misfit: Float[np.ndarray, " truck"]  # log of the whitened energy that the axles leave unexplained
    size: Float[np.ndarray, " truck"]  # log of the record's own energy
    aside: Float[np.ndarray, " truck"]  # how far the gauges' shares lie from those of the nearest lane


@dataclass(frozen=True)
class Accuracy:
    """Measured on trucks left out of the fit, against their WIM weights."""

    trucks: int = 0
    gain: float = 1.0  # removes the bias of blind weighing
    margin: float = 0.0  # of log weight, either side, for a 95% interval
    misfit_slope: float = 0.0  # the usual misfit grows with the record's size
    misfit_limit: float = 0.0
    aside_limit: float = 0.0


@dataclass(frozen=True)
class Scale:
    lanes: dict[str, Inversion]  # the busiest first
    rate: float  # Hz
    accuracy: Accuracy

    def strain(self, trucks: pd.DataFrame, time: Float[np.ndarray, " time"]) -> Float[np.ndarray, "truck gauge time"]:
        """Each WIM row's own waveform. A truck in a lane without lines is taken to be in the busiest one."""
        busiest = next(iter(self.lanes))
        lanes, axles = trucks["lane"].where(trucks["lane"].isin(self.lanes), busiest).to_numpy(), _axles(trucks)
        strain = np.zeros((len(trucks), len(self.lanes[busiest].lines.values), len(time)), np.float32)
        for lane, inversion in self.lanes.items():
            strain[lanes == lane] = inversion.lines.strain(axles.take(lanes == lane), time)
        return strain

    def weigh(self, windows: Float[np.ndarray, "truck gauge time"]) -> Weighing:
        """Gross weight, speed and lane from strain alone."""
        gvw, speed, extent, misfit = np.full((4, len(windows)), np.nan)
        lane, unexplained = np.full(len(windows), "", object), np.full(len(windows), np.inf)
        patterns = share_out(np.stack([inversion.lines.values for inversion in self.lanes.values()]))
        aside = np.linalg.norm(share_out(windows) - patterns[:, None], axis=-1)
        candidates = aside <= aside.min(axis=0) + _LANES_ALIKE
        for (name, inversion), likely in zip(self.lanes.items(), candidates, strict=True):
            for start in range(0, likely.sum(), _CHUNK):
                rows = np.flatnonzero(likely)[start : start + _CHUNK]
                measured = spectra(windows[rows], self.rate, len(inversion.whitener))
                axles = inversion.solve(measured)
                fitted = inversion.predict(axles)
                residual = measured - fitted
                share = _energy(residual) / _energy(measured)
                better = share < unexplained[rows]
                rows = rows[better]
                lane[rows], unexplained[rows], speed[rows] = name, share[better], axles.speed[better]
                gvw[rows] = (axles.loads.sum(axis=1) * _level(measured, fitted))[better] * self.accuracy.gain
                extent[rows] = _extent(axles.take(better))
                misfit[rows] = np.log(_energy(inversion.whiten(residual[better])))
        return Weighing(gvw, speed, lane, extent, misfit, np.log(_energy(windows)), aside.min(axis=0))

    def interval(self, gvw: Float[np.ndarray, " truck"]) -> Float[np.ndarray, "truck 2"]:
        return gvw[:, None] * np.exp([-self.accuracy.margin, self.accuracy.margin])

    def unexplained(self, weighing: Weighing) -> np.ndarray:
        """Whether each record is more than one truck in one lane can account for."""
        fits = weighing.misfit - self.accuracy.misfit_slope * weighing.size <= self.accuracy.misfit_limit
        return ~fits | (weighing.aside > self.accuracy.aside_limit)


def fit_scale(windows: Float[np.ndarray, "truck gauge time"], rate: float, trucks: pd.DataFrame) -> Scale:
    """Fit the lines to `trucks`, which come in no particular order, and measure their accuracy."""
    rows = np.arange(len(trucks))
    if len(trucks) >= 2 * _CHECKED:
        scale = _unchecked(windows[_CHECKED:], rate, trucks.iloc[_CHECKED:])
        checks = [(rows[:_CHECKED], scale)]
    else:
        scale = _unchecked(windows, rate, trucks)
        folds = len(trucks) if len(trucks) <= 10 else 3
        checks = [
            (rows[out], _unchecked(windows[~out], rate, trucks[~out], FEWEST_TRUCKS - 1))
            for out in rows % folds == np.c_[range(folds)]
        ]
    blind = Weighing(*map(np.concatenate, zip(*(other.weigh(windows[out]) for out, other in checks), strict=True)))
    checked = trucks.iloc[np.concatenate([out for out, _ in checks])]
    return replace(scale, accuracy=_accuracy(blind, checked["gvw"].to_numpy()))


def _unchecked(windows: np.ndarray, rate: float, trucks: pd.DataFrame, fewest: int = FEWEST_TRUCKS) -> Scale:
    slowest, fastest = trucks["speed"].quantile([0.005, 0.995])
    speeds = min(0.8 * slowest, 0.6 * fastest), max(1.2 * fastest, 1.6 * slowest)
    reach = float(np.clip(0.7 * axle_offsets(trucks).max(), *_REACH))
    lanes = {}
    for lane, count in trucks["lane"].value_counts().items():
        if count >= fewest:
            rows = np.flatnonzero(trucks["lane"] == lane)[:_FITTED]
            lines, axles = fit_lines(windows[rows], rate, _axles(trucks.iloc[rows]))
            lanes[str(lane)] = _inversion(lines, axles, windows[rows], rate, speeds, reach)
    return Scale(lanes, rate, Accuracy())


def _inversion(
    lines: Lines, axles: Axles, windows: np.ndarray, rate: float, speeds: tuple[float, float], reach: float
) -> Inversion:
    """Learn the residuals' covariance, with the axles refined first so that the WIM's own errors stay out of it."""
    _, gauges, samples = windows.shape
    measured = spectra(windows, rate, bins_for(samples, rate, float(np.median(axles.speed))))
    size = np.sqrt(_energy(measured))[:, None, None]
    inversion = Inversion(lines, np.tile(np.eye(gauges), (measured.shape[1], 1, 1)), samples / rate, speeds, reach)
    for _ in range(2):
        axles = inversion.refine(measured, axles, steps=2)
        residuals = (measured - inversion.predict(axles)) / size
        misfit = _energy(inversion.whiten(residuals))
        usual = misfit <= 5 * np.median(misfit)
        inversion = replace(inversion, whitener=learn_whitener(residuals[usual], (measured / size)[usual]))
    return inversion


def _accuracy(blind: Weighing, gvw: Float[np.ndarray, " truck"]) -> Accuracy:
    errors = robust.inliers(np.log(np.maximum(blind.gvw, 1e-9) / gvw), least_spread=0.05)
    count, bias = len(errors), np.median(errors)
    margin = stdtrit(count - 1, (1 + _CONFIDENCE) / 2) * errors.std(ddof=1) * np.sqrt(1 + 1 / count)
    # Gauge noise leaves the same residual under any truck (slope 0); the other errors grow with the truck (slope 1).
    slope = float(np.clip(np.polyfit(blind.size, blind.misfit, 1)[0], 0, 1)) if count >= 30 else 1.0
    excess = blind.misfit - slope * blind.size
    limit = np.median(excess) + max(4 * robust.spread(excess), np.log(3 + 200 / count))
    margin = max(margin, np.quantile(np.abs(errors - bias), _CONFIDENCE), 0.01)
    return Accuracy(count, float(np.exp(-bias)), float(margin), slope, float(limit), sideways_limit(blind.aside))


def _axles(trucks: pd.DataFrame) -> Axles:
    """A WIM's gross weight is surer than its axles, so these only share it out."""
    loads = axle_loads(trucks)
    ratio = trucks["gvw"].to_numpy() / loads.sum(axis=1)
    loads = loads * np.where(np.abs(ratio - 1) < 0.15, ratio, 1)[:, None]  # unless it is plainly at fault
    return Axles.centred(loads, axle_offsets(trucks), trucks["speed"].to_numpy())


def _extent(axles: Axles) -> Float[np.ndarray, " truck"]:
    order = np.argsort(axles.times, axis=1)
    times, loads = (np.take_along_axis(values, order, 1) for values in (axles.times, axles.loads))
    passed, trucks = loads.cumsum(axis=1), np.arange(len(times))
    first, last = (times[trucks, (passed >= share * passed[:, -1:]).argmax(axis=1)] for share in (0.1, 0.9))
    return (last - first) * axles.speed


def _level(measured: np.ndarray, fitted: np.ndarray) -> Float[np.ndarray, " truck"]:
    """The factor that best matches the gauges' plain sum. Fine detail tells the speed, and the bulk the weight."""
    ours, theirs = fitted.sum(axis=2), measured.sum(axis=2)
    return np.vecdot(ours, theirs).real / (np.vecdot(ours, ours).real + 1e-300)


def _energy(values: np.ndarray) -> Float[np.ndarray, " truck"]:
    return np.square(np.abs(values)).sum(axis=(1, 2), dtype=float) + 1e-300
