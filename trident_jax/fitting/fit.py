"""Damped Gauss-Newton steps on a bridge's parameters, as a sound bridge or with a few damaged members."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from sim.model import Model
from trident_jax.datasets.draws import SCATTER
from trident_jax.fitting.curvature import Matrix, Parameters
from trident_jax.fitting.damage import LEAST_LEFT, MOST_LEFT, Members, Verdict, effect_of, ratio_of, weigh_members
from trident_jax.fitting.scoring import COOLING, MOST_STEPS, Scoring
from trident_jax.fitting.spectra import Spectra
from trident_jax.fitting.structure import DAMPING, STEP, TEMPERATURE, Structure

_SETTLED = 25.0  # a step's squared length, in standard deviations
_USUAL_PARAMETERS = 300  # past these that length is scaled down, since it and the draws' noise grow with them
_STRIDE = 0.75  # of a full step, since the sampled curvature may be too low
_MOST_FACTOR = 5.0  # on a damaged member's stiffness, in one step
_MOST_MOVE = 0.3  # of any other parameter
_TEMPERATURE_SCATTER, _DAMPING_SCATTER, _STEP_SCATTER = 0.03, 0.35, 0.3
_DAMPING_DRIFT = 0.1  # between a baseline and now
_RESTRAINT = 100.0  # on the members' first steps, which keeps the faintly seen ones from answering for the others
_REVIEWS = (8, 12)  # steps after which jumps are tried, even if the fit has not settled


class Belief(NamedTuple):
    """A Gaussian over the parameters of the sound bridge."""

    mean: Parameters
    precision: Matrix


class Fit(NamedTuple):
    belief: Belief
    misfit: float  # 0 where the fitted model explains the records down to their noise
    unsettled: float  # the last step's squared length, in standard deviations
    verdict: Verdict | None
    left: Members  # share of stiffness in each member, as fitted
    leverage: Members


def as_built(structure: Structure, channels: int, newmark: bool = False) -> Belief:
    """What is known without a baseline: the bridge file, give or take the scatter of field conditions."""
    field = SCATTER["field"]
    overall = [_TEMPERATURE_SCATTER, _DAMPING_SCATTER, _STEP_SCATTER]
    scatter = np.concatenate(
        [[field.as_built] * (structure.members + structure.nodes), overall, [field.gain] * channels]
    )
    mean = np.zeros(len(scatter))
    structure.split(mean)[2][STEP] = newmark
    return Belief(mean, np.diag(scatter**-2))


def enough_channels(model: Model) -> int:
    """To tell the unknown loads from noise and damage. With fewer, the fit overrates what it can see."""
    return len(model.lanes.nodes) + 5


def most_misfit(model: Model, channels: int) -> float:
    """Of the right bridge."""
    return 1.2 if channels >= enough_channels(model) else 2.5


def later(structure: Structure, baseline: Belief) -> Belief:
    """A baseline's belief, on a day of another temperature and damping."""
    drifting = structure.split(np.arange(len(baseline.mean)))[2][[TEMPERATURE, DAMPING]]
    rows, steadiness = baseline.precision[drifting], np.diag([_TEMPERATURE_SCATTER**-2, _DAMPING_DRIFT**-2])
    lost = rows.T @ np.linalg.solve(rows[:, drifting] + steadiness, rows)  # Woodbury's identity
    return baseline._replace(precision=baseline.precision - lost)


def fit(structure: Structure, spectra: Spectra, belief: Belief, damage: bool) -> Fit:
    """The posterior after `spectra`. With `damage`, a few members may have lost much of their stiffness."""
    scoring = Scoring(structure, spectra)
    search = _Search(scoring, belief, structure.members, damage)
    for step in range(MOST_STEPS):
        may_settle = step > 1 and scoring.aligned
        settled = search.advance(step) < _SETTLED and may_settle
        if damage and (settled or step in _REVIEWS) and step < MOST_STEPS - 2:
            settled &= not search.jump(final=settled)
        if settled:
            break
    return search.result()


class _Search:
    """The sound bridge's parameters, and the share of stiffness `left` in each member on top of them."""

    def __init__(self, scoring: Scoring, belief: Belief, members: int, damage: bool) -> None:
        self._scoring, self._mean, self._prior = scoring, belief.mean, belief.precision
        self._built, self._left, self._damage = belief.mean.copy(), np.ones(members), damage
        self._stride, self._last_move = _STRIDE, np.zeros(len(belief.mean))
        self._untried = np.ones(members, bool)
        self._verdict: Verdict | None = None

    def advance(self, step: int) -> float:
        """Take one step, and return its squared length in standard deviations."""
        members = len(self._left)
        gradient, curvature = self._scoring.at(self._parameters(self._left), step)
        self._precision = curvature + self._prior
        self._factor = cho_factor(self._precision.T, lower=True, check_finite=False)
        move, effect = self._solve(gradient + self._prior @ (self._mean - self._built)), np.zeros(members)
        if self._damage:  # the sound bridge's parameters are averaged over, and then follow the damage that is chosen
            coupling = curvature[:members]
            half = solve_triangular(self._factor[0], coupling.T, lower=True, check_finite=False)
            precision, pull = coupling[:, :members] - half.T @ half, gradient[:members] - coupling @ move
            wanted, effect = self._choose_damage(precision, pull, step)
            move -= self._solve(wanted @ coupling)
        move = np.clip(self._stride * move, -_MOST_MOVE, _MOST_MOVE)
        self._built += move
        move[:members] += effect

        length, last = move @ curvature @ move, self._last_move
        self._unsettled = length * self._scoring.caution * (_STRIDE / self._stride) ** 2
        self._unsettled /= max(1, len(move) / _USUAL_PARAMETERS) ** 1.5
        swings = move @ curvature @ last < -0.4 * np.sqrt(length * (last @ curvature @ last))
        self._stride = max(0.25, 0.7 * self._stride) if swings else min(_STRIDE, 1.15 * self._stride)
        self._last_move = move
        return self._unsettled

    def jump(self, final: bool) -> bool:
        """Try half-broken stiff members both sound and broken, and say whether any moved.

        Steps stall where a softened member's own mode enters the bands. After a final try a member is left alone.
        """
        start = self._left
        suspects = np.flatnonzero(self._untried & (start > 0.04) & (start < 0.45) & self._scoring.stiff)
        self._untried[suspects] = not final
        best = self._scoring.value(self._parameters(start)) if len(suspects) else 0.0
        for member, left in product(suspects, (1.0, 0.015)):
            trial = np.where(np.arange(len(start)) == member, left, self._left)
            if (value := self._scoring.value(self._parameters(trial))) > best:
                best, self._left = value, trial
        return self._left is not start

    def result(self) -> Fit:
        posterior = Belief(self._built, self._precision)
        return Fit(posterior, self._scoring.misfit, self._unsettled, self._verdict, self._left, self._scoring.leverage)

    def _choose_damage(self, precision: np.ndarray, pull: Members, step: int) -> tuple[Members, Members]:
        """Move `left`, and return the effect that was wanted and the one that was taken."""
        before, leverage = self._left, self._scoring.leverage
        restraint = _RESTRAINT * min(1, 3 * self._scoring.misfit) * COOLING**step * (step < _REVIEWS[0])
        self._verdict = weigh_members(precision + restraint * np.eye(len(pull)), pull, before, leverage)
        ratio = np.clip(ratio_of(self._stride * self._verdict.effect, leverage), 1 / _MOST_FACTOR, _MOST_FACTOR)
        self._left = np.clip(before * ratio, LEAST_LEFT, MOST_LEFT)
        return self._verdict.effect, effect_of(self._left / before, leverage)

    def _parameters(self, left: Members) -> Parameters:
        return self._built + np.pad(np.log(left), (0, len(self._built) - len(left)))

    def _solve(self, right: np.ndarray) -> np.ndarray:
        return cho_solve(self._factor, right, check_finite=False)
