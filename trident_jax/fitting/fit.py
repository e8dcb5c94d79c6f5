"""Damped Gauss-Newton steps on a bridge's parameters, as a sound bridge or with a few damaged members."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import cho_factor, cho_solve

from sim.model import Model
from trident_jax.datasets.draws import SCATTER
from trident_jax.fitting.damage import LEAST_LEFT, MOST_LEFT, Members, Verdict, effect_of, ratio_of, weigh_members
from trident_jax.fitting.information import Sampler
from trident_jax.fitting.likelihood import Levels, Likelihood
from trident_jax.fitting.spectra import Spectra
from trident_jax.fitting.structure import DAMPING, STEP, TEMPERATURE, Structure

_MOST_STEPS = 20
_SETTLED = 25.0  # a step's squared length, in standard deviations
_STRIDE = 0.75  # of a full step, since the sampled curvature may be too low
_MOST_FACTOR = 5.0  # on a damaged member's stiffness, in one step
_MOST_MOVE = 0.3  # of any other parameter
_DRAWS_A_PARAMETER = 0.35  # slots of the sampler, at each step
_MEMORY = 0.6  # the earlier steps' share of the curvature
_TEMPERATURE_SCATTER, _DAMPING_SCATTER, _STEP_SCATTER = 0.03, 0.35, 0.3
_DAMPING_DRIFT = 0.1  # between a baseline and now
_RESTRAINT = 100.0  # on the members' first steps, which keeps the faintly seen ones from answering for the others
_REVIEWS = (8, 12)  # steps after which jumps are tried, even if the fit has not settled
_USUAL_MISFIT = 0.03
_COOLING = 0.7  # a step, of the caution that misfit calls for


class Belief(NamedTuple):
    """A Gaussian over the parameters of the sound bridge."""

    mean: Float[np.ndarray, " parameter"]
    covariance: Float[np.ndarray, "parameter parameter"]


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
    return Belief(mean, np.diag(scatter**2))


def most_misfit(model: Model, channels: int) -> float:
    """Of the right bridge. With no more channels than loads, noise and signal are hard to tell apart."""
    return 1.2 if channels > len(model.lanes.nodes) + 4 else 2.5


def later(structure: Structure, baseline: Belief) -> Belief:
    """A baseline's belief, on a day of another temperature and damping."""
    drift = np.zeros(len(baseline.mean))
    structure.split(drift)[2][[TEMPERATURE, DAMPING]] = _TEMPERATURE_SCATTER, _DAMPING_DRIFT
    return baseline._replace(covariance=baseline.covariance + np.diag(drift**2))


def fit(structure: Structure, spectra: Spectra, belief: Belief, damage: bool) -> Fit:
    """The posterior after `spectra`. With `damage`, a few members may have lost much of their stiffness."""
    members = structure.members
    prior = np.linalg.inv(belief.covariance)
    built, left, verdict = belief.mean.copy(), np.ones(members), None
    scoring, stride, last_move = _Scoring(structure, spectra), _STRIDE, np.zeros(len(built))
    untried = np.ones(members, bool)
    for step in range(_MOST_STEPS):
        gradient, curvature = scoring.at(_damaged(built, left), step)
        factor = cho_factor(curvature + prior, check_finite=False)
        move = cho_solve(factor, gradient + prior @ (belief.mean - built), check_finite=False)
        effect = np.zeros(members)
        if damage:  # the sound bridge's parameters are averaged over, and then follow the damage that is chosen
            coupling, leverage = curvature[:members], scoring.leverage
            following = cho_solve(factor, coupling.T, check_finite=False)
            precision, pull = coupling[:, :members] - coupling @ following, gradient[:members] - coupling @ move
            restraint = _RESTRAINT * min(1, 3 * scoring.misfit) * _COOLING**step * (step < 8) * np.eye(members)
            verdict = weigh_members(precision + restraint, pull, left, leverage)
            move -= following @ verdict.effect
            ratio = np.clip(ratio_of(stride * verdict.effect, leverage), 1 / _MOST_FACTOR, _MOST_FACTOR)
            before, left = left, np.clip(left * ratio, LEAST_LEFT, MOST_LEFT)
            effect = effect_of(left / before, leverage)
        move = np.clip(stride * move, -_MOST_MOVE, _MOST_MOVE)
        built += move
        move[:members] += effect
        length = move @ curvature @ move
        swings = move @ curvature @ last_move < -0.4 * np.sqrt(length * (last_move @ curvature @ last_move))
        unsettled = length * scoring.caution * (_STRIDE / stride) ** 2
        stride, last_move = max(0.25, 0.7 * stride) if swings else min(_STRIDE, 1.15 * stride), move
        settled = step > 1 and unsettled < _SETTLED
        if damage and (settled or step in _REVIEWS) and step < _MOST_STEPS - 2:
            suspects = np.flatnonzero(untried & (left > 0.04) & (left < 0.45) & scoring.hidden_modes)
            untried[suspects] = not settled
            before, left = left, scoring.best_jumps(built, left, suspects)
            settled &= np.array_equal(before, left)
        if settled:
            break
    posterior = Belief(built, cho_solve(factor, np.eye(len(built)), check_finite=False))
    return Fit(posterior, scoring.misfit, unsettled, verdict, left, scoring.leverage)


def _damaged(built: Float[np.ndarray, " parameter"], left: Members) -> Float[np.ndarray, " parameter"]:
    return built + np.pad(np.log(left), (0, len(built) - len(left)))


class _Scoring:
    """The gradient and curvature along a fit, with the loads' level averaged over, and damped under misfit.

    A misfit is a pattern rather than noise, so it counts for far fewer observations than the likelihood supposes.
    """

    def __init__(self, structure: Structure, spectra: Spectra) -> None:
        self._structure, self._spectra = structure, spectra
        self._levels: Levels | None = None
        self._curvature: np.ndarray | None = None

    def at(self, parameters: Float[np.ndarray, " parameter"], step: int) -> tuple[np.ndarray, np.ndarray]:
        size, passages = len(parameters), self._spectra.passages
        linearised = self._structure.linearise(parameters, self._spectra)
        likelihood = Likelihood(linearised, self._spectra, self._levels)
        self._levels = likelihood.better_levels(1.0 if step < 2 else 0.8)
        self.misfit = likelihood.misfit
        if not step:
            self.hidden_modes = linearised.stretch_frequency > self._spectra.frequency[-1]

        # The equation error is biased by noise, so the last steps are the likelihood's alone.
        share = np.clip(1 - 1.3 / likelihood.excess, 0, 1) * np.clip((_MOST_STEPS - 4 - step) / 4, 0, 1)
        measured = likelihood.measured(share) if share.mean() > 0.005 else None
        sampler = Sampler(likelihood, measured, seed=step)
        curvature = self._averaged(sampler.information(max(96, round(_DRAWS_A_PARAMETER * size))), step)
        gradient = likelihood.gradient(measured)
        self.leverage = np.clip(linearised.leverage - (sampler.worth @ share) * linearised.seen_leverage, 0, 0.99)

        levels = np.linalg.solve(curvature[size:, size:] + np.eye(len(curvature) - size), curvature[size:, :size])
        gradient = gradient[:size] - gradient[size:] @ levels
        curvature = curvature[:size, :size] - curvature[:size, size:] @ levels
        curvature += np.diag(3e-6 * np.diag(self._curvature)[:size])  # float32's rounding
        misfit = max(0, self.misfit - _USUAL_MISFIT)
        pooling = 1 + (passages - 1) / 25  # the model's own small errors do not average out
        self.caution = 1 + (30 * min(misfit, 3 * _COOLING**step) + 3 * min(misfit, 1)) * passages / pooling
        return gradient / (self.caution * pooling), curvature / (self.caution * pooling)

    def best_jumps(self, built: Float[np.ndarray, " parameter"], left: Members, suspects: np.ndarray) -> Members:
        """Try each suspect sound and broken. Steps stall where a softened member's own mode enters the bands."""

        def value(trial: Members) -> float:
            linearised = self._structure.linearise(_damaged(built, trial), self._spectra)
            return Likelihood(linearised, self._spectra, self._levels).value

        best = value(left) if len(suspects) else 0.0
        for member in suspects:
            for jump in (1.0, 0.015):
                trial = np.where(np.arange(len(left)) == member, jump, left)
                if (found := value(trial)) > best:
                    best, left = found, trial
        return left

    def _averaged(self, curvature: np.ndarray, step: int) -> np.ndarray:
        """Earlier draws, rescaled to today's diagonal, steady the sample."""
        if self._curvature is not None:
            scale = np.sqrt((np.diag(curvature) + 1) / (np.diag(self._curvature) + 1))
            curvature += _MEMORY * min(1, step / 3) * (self._curvature * np.outer(scale, scale) - curvature)
        self._curvature = curvature
        return curvature
