"""The gradient and curvature along a fit, with the loads' level averaged over, and damped while the model misfits.

A misfit is a pattern rather than noise, so it counts for far fewer observations than the likelihood supposes.
"""

import numpy as np
from jaxtyping import Float

from trident_jax.fitting.alignment import aligned
from trident_jax.fitting.curvature import Curvature, Matrix, Parameters
from trident_jax.fitting.information import Sampler
from trident_jax.fitting.likelihood import Levels, Likelihood
from trident_jax.fitting.linearised import linearise
from trident_jax.fitting.spectra import Spectra
from trident_jax.fitting.structure import Structure

MOST_STEPS = 20
COOLING = 0.7  # a step, of the caution that misfit calls for
_USUAL_MISFIT = 0.03
_NEAR = 0.15  # misfit under which the model can tell each passage's temperature
_FIRST_ALIGNMENT, _ALIGNMENTS = 2, (5, 10)  # steps: the earliest for that, and those at which it is tried regardless


class Scoring:
    """The attributes describe the latest step."""

    aligned: bool  # the passages' temperatures have been undone for good
    misfit: float
    caution: float  # by which the misfit has divided the gradient and the curvature
    leverage: Float[np.ndarray, " member"]
    stiff: np.ndarray  # the members whose own mode lies above the bands while they are sound

    def __init__(self, structure: Structure, spectra: Spectra) -> None:
        self._structure, self._spectra = structure, spectra
        self.aligned = len(spectra.transforms) == 1
        self._levels: Levels | None = None
        self._curvature = Curvature(structure, spectra.channels)

    def value(self, parameters: Parameters) -> float:
        """The log-likelihood, at the latest step's levels."""
        return self._likelihood(parameters).value

    def at(self, parameters: Parameters, step: int) -> tuple[Parameters, Matrix]:
        likelihood = self._likelihood(parameters)
        if self._align(likelihood, step):
            likelihood = self._likelihood(parameters)
        linearised, passages = likelihood.at, len(self._spectra.transforms)
        self._levels, self.misfit = likelihood.better_levels(1.0 if step < 2 else 0.8), likelihood.misfit
        if not step:
            self.stiff = linearised.stretch_frequency > self._spectra.frequency[-1]

        # The equation error is biased by noise, so the last steps are the likelihood's alone.
        share = np.clip(1 - 1.3 / likelihood.excess, 0, 1) * np.clip((MOST_STEPS - 4 - step) / 4, 0, 1)
        measured = likelihood.measured(share) if share.mean() > 0.005 else None
        sampler = Sampler(likelihood, measured, seed=step)
        gradient, curvature = self._curvature.at(sampler, likelihood.gradient(measured), step)
        seen = 0 if measured is None else (sampler.worth @ share) * linearised.seen_leverage
        self.leverage = np.clip(linearised.leverage - seen, 0, 0.99)

        misfit = max(0, self.misfit - _USUAL_MISFIT)
        pooling = 1 + (passages - 1) / 25  # the model's own small errors do not average out
        self.caution = 1 + (30 * min(misfit, 3 * COOLING**step) + 3 * min(misfit, 1)) * passages / pooling
        curvature /= self.caution * pooling
        return gradient / (self.caution * pooling), curvature

    def _align(self, likelihood: Likelihood, step: int) -> bool:
        """Pool the passages anew if it is time to, and say whether it was."""
        near = likelihood.misfit < _NEAR
        if due := not self.aligned and step >= _FIRST_ALIGNMENT and (near or step in _ALIGNMENTS):
            self._spectra, self.aligned = aligned(likelihood), near or step == _ALIGNMENTS[-1]
        return due

    def _likelihood(self, parameters: Parameters) -> Likelihood:
        return Likelihood(linearise(self._structure, parameters, self._spectra), self._spectra, self._levels)
