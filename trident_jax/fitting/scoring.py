"""The gradient and curvature along a fit, with the loads' level averaged over, and damped while the model misfits.

A misfit is a pattern rather than noise, so it counts for far fewer observations than the likelihood supposes.
"""

import numpy as np
from jaxtyping import Float

from trident_jax.fitting.information import Sampler
from trident_jax.fitting.likelihood import Levels, Likelihood
from trident_jax.fitting.spectra import Spectra
from trident_jax.fitting.structure import Structure

MOST_STEPS = 20
COOLING = 0.7  # a step, of the caution that misfit calls for
_USUAL_MISFIT = 0.03
_SLOTS_A_PARAMETER, _FEWEST_SLOTS = 0.35, 96  # of the sampler, at each step
_MEMORY = 0.6  # the earlier steps' share of the curvature

Parameters = Float[np.ndarray, " parameter"]
Curvature = Float[np.ndarray, "parameter parameter"]


class Scoring:
    """The attributes describe the latest step."""

    misfit: float
    caution: float  # by which the misfit has divided the gradient and the curvature
    leverage: Float[np.ndarray, " member"]
    stiff: np.ndarray  # the members whose own mode lies above the bands while they are sound

    def __init__(self, structure: Structure, spectra: Spectra) -> None:
        self._structure, self._spectra = structure, spectra
        self._levels: Levels | None = None
        self._curvature: Curvature | None = None

    def value(self, parameters: Parameters) -> float:
        """The log-likelihood, at the latest step's levels."""
        return self._likelihood(parameters).value

    def at(self, parameters: Parameters, step: int) -> tuple[Parameters, Curvature]:
        likelihood = self._likelihood(parameters)
        linearised, passages = likelihood.at, self._spectra.passages
        self._levels, self.misfit = likelihood.better_levels(1.0 if step < 2 else 0.8), likelihood.misfit
        if not step:
            self.stiff = linearised.stretch_frequency > self._spectra.frequency[-1]

        # The equation error is biased by noise, so the last steps are the likelihood's alone.
        share = np.clip(1 - 1.3 / likelihood.excess, 0, 1) * np.clip((MOST_STEPS - 4 - step) / 4, 0, 1)
        measured = likelihood.measured(share) if share.mean() > 0.005 else None
        sampler = Sampler(likelihood, measured, seed=step)
        sampled = sampler.information(max(_FEWEST_SLOTS, round(_SLOTS_A_PARAMETER * len(parameters))))
        gradient, curvature = _without_hats(
            likelihood.gradient(measured), self._averaged(sampled, step), len(parameters)
        )
        self.leverage = np.clip(linearised.leverage - (sampler.worth @ share) * linearised.seen_leverage, 0, 0.99)

        misfit = max(0, self.misfit - _USUAL_MISFIT)
        pooling = 1 + (passages - 1) / 25  # the model's own small errors do not average out
        self.caution = 1 + (30 * min(misfit, 3 * COOLING**step) + 3 * min(misfit, 1)) * passages / pooling
        return gradient / (self.caution * pooling), curvature / (self.caution * pooling)

    def _likelihood(self, parameters: Parameters) -> Likelihood:
        return Likelihood(self._structure.linearise(parameters, self._spectra), self._spectra, self._levels)

    def _averaged(self, curvature: Curvature, step: int) -> Curvature:
        """Earlier draws, rescaled to this one's diagonal, steady the sample."""
        if self._curvature is not None:
            scale = np.sqrt((np.diag(curvature) + 1) / (np.diag(self._curvature) + 1))
            curvature += _MEMORY * min(1, step / 3) * (self._curvature * np.outer(scale, scale) - curvature)
        self._curvature = curvature
        return curvature


def _without_hats(gradient: np.ndarray, curvature: np.ndarray, size: int) -> tuple[Parameters, Curvature]:
    """The Schur complement on the first `size` entries."""
    levels = np.linalg.solve(curvature[size:, size:] + np.eye(len(curvature) - size), curvature[size:, :size])
    rounding = np.diag(3e-6 * np.diag(curvature)[:size])  # float32's
    return gradient[:size] - gradient[size:] @ levels, curvature[:size, :size] - curvature[
        :size, size:
    ] @ levels + rounding
