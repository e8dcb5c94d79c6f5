"""Undoing each passage's temperature, which stretches all its frequencies alike.

The stretch is the one under which the fitted model best explains the directions of the passage's spectrum. Their sizes
are left out: those follow the vehicle's speed, which stretches the loads' peaks just as temperature does the bridge's.
"""

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.special import softmax

from trident_jax.fitting.likelihood import Likelihood
from trident_jax.fitting.spectra import Spectra, Transform, summarise

_SHIFTS = np.linspace(-0.06, 0.06, 61)  # of log frequency: 6% of frequency is 12% of stiffness
_EXPECTED_SHIFT = 0.02  # standard deviation
_TEMPERING = 4.0  # on the log-likelihood, since neighbouring bins are not independent
_LEAST_MISALIGNMENT = 0.004  # of frequency


def aligned(likelihood: Likelihood) -> Spectra:
    """The likelihood's passages pooled anew, at their mean temperature."""
    spectra, bands = likelihood.spectra, likelihood.at.structure.bands
    bins, mixing = _trials(bands.frequencies, spectra.frequency)
    costs = np.hstack([mixing @ _surprise(likelihood, bins, group) for group in spectra.transforms.groups()]).T
    chance = softmax(-costs / _TEMPERING - (_SHIFTS / _EXPECTED_SHIFT) ** 2 / 2, axis=1)
    shift = chance @ _SHIFTS
    doubt = np.sqrt(np.mean(chance @ _SHIFTS**2 - shift**2) + _LEAST_MISALIGNMENT**2)
    return summarise(bands, spectra.transforms, spectra.channels, np.exp(shift - shift.mean()), doubt)


def _surprise(likelihood: Likelihood, bins: list[slice], group: list[Transform]) -> Float[np.ndarray, "trial passage"]:
    """The negative log density of the direction of each band's `bins`, were they to lie in that band."""
    values = np.stack([transform.values for transform in group], axis=1)
    total, (_, passages, channels) = np.vecdot(values, values).real, values.shape
    parts = []
    for band, (held, log_determinant) in enumerate(zip(bins, likelihood.log_determinant, strict=True)):
        explained = values[held].reshape(-1, channels) @ likelihood.explainer(band).conj()
        distance = total[held] - np.vecdot(explained, explained).real.reshape(-1, passages)  # ν yᴴ Σ⁻¹ y
        parts.append(channels * np.log(np.maximum(distance, 1e-6 * total[held] + 1e-30)) + log_determinant)
    return np.concatenate(parts)


def _trials(bins: Float[np.ndarray, " bin"], bands: Float[np.ndarray, " band"]) -> tuple[list[slice], sparse.csr_array]:
    """The bins that a shift can take near each band, and the weights of these trials in each shift's cost."""
    inside = np.flatnonzero((bins * np.exp(_SHIFTS[0]) > bands[0]) & (bins * np.exp(_SHIFTS[-1]) < bands[-1]))
    below, part = np.divmod(np.interp(np.outer(np.exp(_SHIFTS), bins[inside]), bands, np.arange(len(bands))), 1)
    band = np.stack([below, below + 1]).astype(int)
    shift, held = (np.broadcast_to(index, band.shape) for index in (np.arange(len(_SHIFTS))[:, None], inside))
    first, last = np.full(len(bands), len(bins)), np.zeros(len(bands), int)
    np.minimum.at(first, band, held)
    np.maximum.at(last, band, held + 1)
    counts = np.maximum(last - first, 0)
    trial = (counts.cumsum() - counts - first)[band] + held
    weights = np.stack([1 - part, part]).ravel(), (shift.ravel(), trial.ravel())
    return list(map(slice, first, last)), sparse.csr_array(weights, (len(_SHIFTS), counts.sum()))
