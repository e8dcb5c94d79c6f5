"""From one lane's strain back to speed and axle loads, with neither known.

At frequency f the gauges read Z(f) = H(f/v)/v · Σₐ Pₐ·exp(−2πi·f·tₐ), where H is the influence lines' transform.
The residual is whitened at each frequency by its covariance between the gauges, learnt at calibration. That is what
discounts the bridge's own vibration, the trucks' bounce and their wander in the lane, at any site.

For each trial speed, non-negative least squares spreads loads along the road. A wrong speed gives the lines the wrong
length and the wrong delays between gauges, and fits worse. The best spread is then gathered into axles, and
Gauss-Newton refines their loads, their times and the speed together.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft
import scipy.linalg
from jaxtyping import Complex, Float
from scipy.ndimage import uniform_filter1d
from scipy.optimize import nnls

from trident_jax.traffic.weighing.lines import Axles, Lines

_SHORTEST_WAVE = 1.0  # m; an axle's footprint and the deck smooth away anything shorter
_LOAD_STEP = 0.4  # m between trial loads
_SPEED_STEP = 0.025  # between trial speeds, as a ratio
_FIRST_STRIDE = 8  # trial speeds skipped in the first pass
_LIGHTEST_AXLE = 0.025  # as a share of the truck
# Loads spread along the road can mimic a slower truck, but not a faster one, so above the true speed the fit hardly
# worsens. This price on log speed, against the log likelihood, picks the knee. It was chosen on simulated simple spans.
_SPEED_PRICE = 80.0
_EDGE_PRICE = 60.0  # at either end of the speeds searched, so that a record which says little gets a usual speed
_OVERSAMPLING = 32  # of the lines' transform


def spectra(
    windows: Float[np.ndarray, "truck gauge time"], rate: float, bins: int
) -> Complex[np.ndarray, "truck bin gauge"]:
    return scipy.fft.rfft(scipy.fft.ifftshift(windows, axes=-1))[..., :bins].transpose(0, 2, 1) / np.float32(rate)


def bins_for(samples: int, rate: float, speed: float) -> int:
    """How many of a window's frequencies carry the trucks' signal."""
    return min(int(speed / _SHORTEST_WAVE * samples / rate), int(0.45 * samples))


def learn_whitener(
    residuals: Complex[np.ndarray, "truck bin gauge"], signals: Complex[np.ndarray, "truck bin gauge"]
) -> Complex[np.ndarray, "bin gauge gauge"]:
    """The inverse root of the residuals' covariance. Both arguments are per unit of each truck's size.

    Few trucks cannot show a covariance, so it is shrunk towards what holds on any deck: wander moves strain between
    the gauges, and changes their sum much less.
    """
    trucks, _, gauges = residuals.shape
    width = 3 + 2 * int(10 / trucks)
    by_bin = residuals.transpose(1, 2, 0).astype(complex)
    covariance = uniform_filter1d(by_bin @ by_bin.conj().mT / trucks, width, axis=0, mode="nearest")
    level = np.einsum("kgg->k", covariance).real / gauges
    signal = uniform_filter1d(np.mean(np.abs(signals) ** 2, axis=(0, 2), dtype=float), width, mode="nearest")
    floor = 1e-5 * signal + 1e-8 * signal.max()
    prior = np.eye(gauges) - 0.9 / gauges * (gauges > 1)
    covariance += (level * gauges / (trucks * width))[:, None, None] * prior + floor[:, None, None] * np.eye(gauges)
    whitener = np.linalg.inv(np.linalg.cholesky(covariance))
    whitener[0] /= np.sqrt(2)  # every other bin stands for its negative frequency too
    return whitener


@dataclass(frozen=True)
class Inversion:
    lines: Lines
    whitener: Complex[np.ndarray, "bin gauge gauge"]
    duration: float  # s, of a window
    speeds: tuple[float, float]  # m/s, the range searched
    reach: float  # m from the middle of a truck within which its axles are sought

    @property
    def frequencies(self) -> Float[np.ndarray, " bin"]:
        return np.arange(len(self.whitener)) / self.duration

    def solve(self, measured: Complex[np.ndarray, "truck bin gauge"]) -> Axles:
        """The axles and speed that explain each spectrum best."""
        return self.refine(measured, self._search(self.whiten(measured)))

    def whiten(self, values: Complex[np.ndarray, "truck bin gauge"]) -> Complex[np.ndarray, "truck bin gauge"]:
        return (values.transpose(1, 0, 2) @ self.whitener.mT.astype(values.dtype)).transpose(1, 0, 2)

    def predict(self, axles: Axles) -> Complex[np.ndarray, "truck bin gauge"]:
        return self._transfer(axles.speed) * (self._phasors(axles.times) @ axles.loads[:, :, None])

    def refine(self, measured: Complex[np.ndarray, "truck bin gauge"], axles: Axles, steps: int = 4) -> Axles:
        """Damped Gauss-Newton on log speed, and on each axle's log load and time."""
        target, count = self.whiten(measured), axles.loads.shape[1]
        turning = -2j * np.pi * self.frequencies[:, None]
        for _ in range(steps):
            unit = self.whiten(self._transfer(axles.speed))
            faster = (self.whiten(self._transfer(axles.speed * 1.01)) - unit) / np.log(1.01)
            by_load = self._phasors(axles.times) * axles.loads[:, None, :]
            loading = by_load.sum(axis=2, keepdims=True)
            # Loads and times only change the signal along `unit`. Speed also changes it across, by `across`.
            size = np.linalg.norm(unit, axis=2, keepdims=True) + 1e-30
            residual, by_speed = target - unit * loading, faster * loading
            along, speed_along = (np.vecdot(unit / size, part)[..., None] for part in (residual, by_speed))
            across = by_speed - unit / size * speed_along
            by_place = by_load * turning / axles.speed[:, None, None]
            jacobian = np.concatenate([size * by_load, size * by_place, speed_along], axis=2)
            normal, gradient = (jacobian.conj().mT @ jacobian).real, (jacobian.conj().mT @ along).real
            normal[:, -1, -1] += np.square(np.abs(across)).sum(axis=(1, 2))
            gradient[:, -1, 0] += np.vecdot(across, residual).real.sum(axis=1)
            damping = 1e-5 * np.einsum("nii->ni", normal).max(axis=1) + 1e-300
            change = np.linalg.solve(normal + damping[:, None, None] * np.eye(2 * count + 1), gradient)[..., 0]
            change /= np.maximum(1, np.abs(change).max(axis=1, keepdims=True) / 0.5)
            axles = Axles(
                axles.loads * (1 + change[:, :count]),
                axles.times + change[:, count:-1] / axles.speed[:, None],
                np.clip(axles.speed * np.exp(change[:, -1]), *self.speeds),
            )
        return axles

    def _phasors(self, times: Float[np.ndarray, "*truck axle"]) -> Complex[np.ndarray, "*truck bin axle"]:
        angles = (-2 * np.pi * self.frequencies[:, None] * times[..., None, :]).astype(np.float32)
        return np.cos(angles) + 1j * np.sin(angles)

    @cached_property
    def _transform(self) -> Complex[np.ndarray, "wave gauge"]:
        places = self.lines.values.shape[1]
        padded = np.pad(self.lines.values, ((0, 0), (0, places * (_OVERSAMPLING - 1))))
        transform = scipy.fft.rfft(np.roll(padded, -(places // 2), axis=1)) * self.lines.step
        return np.ascontiguousarray(transform.T, np.complex64)

    def _transfer(self, speed: Float[np.ndarray, " truck"]) -> Complex[np.ndarray, "truck bin gauge"]:
        """The spectrum of 1 kN that passes at time zero."""
        length = self.lines.values.shape[1] * self.lines.step * _OVERSAMPLING
        wave = np.minimum(self.frequencies / speed[:, None] * length, len(self._transform) - 2)
        before = wave.astype(int)
        along, slowness = (wave - before)[..., None], 1 / speed[:, None, None]
        lower, upper = (((1 - along) * slowness).astype(np.float32), (along * slowness).astype(np.float32))
        return self._transform.take(before, axis=0) * lower + self._transform.take(before + 1, axis=0) * upper

    @cached_property
    def _trial_speeds(self) -> Float[np.ndarray, " trial"]:
        return np.exp(np.arange(np.log(self.speeds[0]), np.log(self.speeds[1]), _SPEED_STEP))

    @cached_property
    def _places(self) -> Float[np.ndarray, " place"]:
        return np.arange(-self.reach, self.reach, _LOAD_STEP)

    @cached_property
    def _trials(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each trial speed: the whitened unit spectrum, and the QR factors of the loads along the road."""
        trials = []
        for speed, unit in zip(self._trial_speeds, self.whiten(self._transfer(self._trial_speeds)), strict=True):
            phasors = np.exp(-2j * np.pi * np.outer(self.frequencies, self._places / speed))
            gram = scipy.linalg.toeplitz((np.square(np.abs(unit)).sum(axis=1) * phasors[:, 0] @ phasors.conj()).real)
            root = scipy.linalg.cholesky(gram + 1e-6 * gram[0, 0] * np.eye(len(gram)), check_finite=False)
            trials.append((unit, phasors.conj(), root))
        return trials

    def _spread(self, target: Complex[np.ndarray, "truck bin gauge"], trial: int) -> tuple[np.ndarray, np.ndarray]:
        """The best loads along the road at one trial speed, and the energy that they explain."""
        unit, phasors, root = self._trials[trial]
        matched = (np.einsum("kg,nkg->nk", unit.conj(), target) @ phasors).real
        reduced = scipy.linalg.solve_triangular(root, matched.T, trans="T", check_finite=False).T
        loads = np.array([nnls(root, row, maxiter=100 * len(root))[0] for row in reduced])
        return loads, (loads * matched).sum(axis=1)

    def _search(self, target: Complex[np.ndarray, "truck bin gauge"]) -> Axles:
        trucks, trials = len(target), len(self._trial_speeds)
        best, least = np.zeros(trucks, int), np.full(trucks, np.inf)
        energy = np.square(np.abs(target), dtype=float).sum(axis=(1, 2)) + 1e-300
        loads = np.zeros((trucks, len(self._places)))

        def attempt(chosen: np.ndarray) -> None:
            for trial in np.unique(chosen[(chosen >= 0) & (chosen < trials)]):
                rows = np.flatnonzero(chosen == trial)
                spread, explained = self._spread(target[rows], trial)
                unexplained = np.maximum(1 - explained / energy[rows], 1e-6)
                off_centre = 2 * trial / trials - 1
                price = _SPEED_PRICE * _SPEED_STEP * trial + _EDGE_PRICE * off_centre**2
                cost = target[0].size * np.log(unexplained) + price
                better = cost < least[rows]
                rows = rows[better]
                best[rows], least[rows], loads[rows] = trial, cost[better], spread[better]

        for trial in range(_FIRST_STRIDE // 2, trials, _FIRST_STRIDE):
            attempt(np.full(trucks, trial))
        for stride in (_FIRST_STRIDE // 2, _FIRST_STRIDE // 4, 1):
            around = best.copy()
            attempt(around - stride)
            attempt(np.where(best == around, around + stride, -1))
        return _gathered(loads, self._places, self._trial_speeds[best])


def _gathered(spread: Float[np.ndarray, "truck place"], places: np.ndarray, speed: np.ndarray) -> Axles:
    """Each run of loaded places becomes one axle. The lightest ones are noise, and are dropped."""
    loaded = spread > 0
    run = (np.cumsum(loaded & ~np.pad(loaded, ((0, 0), (1, 0)))[:, :-1], axis=1) - 1).clip(0)
    loads, moments = np.zeros((2, len(spread), run.max() + 1))
    at = np.arange(len(spread))[:, None], run
    np.add.at(loads, at, spread)
    np.add.at(moments, at, spread * places)
    times = moments / np.maximum(loads, 1e-300) / speed[:, None]
    loads *= loads >= _LIGHTEST_AXLE * loads.sum(axis=1, keepdims=True)
    order = np.argsort(loads == 0, axis=1, kind="stable")[:, : max((loads > 0).sum(axis=1).max(), 1)]
    return Axles(np.take_along_axis(loads, order, 1), np.take_along_axis(times, order, 1), speed)
