"""What a run's passages look like, from a few simulated ones: the yardstick for measured records."""

import hashlib
import zipfile
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy.fft
from jaxtyping import Bool, Float, Int

from trident_jax.datasets.recipe import Recipe
from trident_jax.hardware import cache_folder
from trident_jax.progress import say
from trident_jax.storage import replacing

BAND = 0.2  # of the recipe's rate: the top of the band in which records are compared
_VERSION = 2  # of the cached figures
_USUAL, _EXTREME = 32, 24  # passages as in training, and with a smooth road or the severest damage
_UNEXPLAINED = 0.02  # share of a channel's power that the others are never trusted to predict


class Typical(NamedTuple):
    """Levels are RMS values (m/s²) in the band, without noise. Channels are those that can move."""

    level: Float[np.ndarray, " channel"]  # in the median passage
    lowest: Float[np.ndarray, " channel"]  # over all passages, each scaled to the median one's loudness
    highest: Float[np.ndarray, " channel"]
    covariance: Float[np.ndarray, "channel channel"]  # the mean, so scaled
    loudness: Float[np.ndarray, " 3"]  # against the median passage: the least of all, a low usual one, the greatest
    misfit: Float[np.ndarray, ""]  # the greatest
    ringing: Float[np.ndarray, ""]  # s for the first mode's power to fall to a quarter, lightly damped

    @property
    def may_be_still(self) -> Bool[np.ndarray, " channel"]:
        """Channels that symmetry holds nearly still under a centred load."""
        return self.lowest < 1e-2 * self.level.max()

    def loudness_of(self, level: Float[np.ndarray, " kept"], kept: Int[np.ndarray, " kept"]) -> float:
        """Against the median passage, by the stronger half of the channels."""
        strong = self.level[kept] >= np.median(self.level[kept])
        return float(np.median(level[strong] / self.level[kept][strong]))


class Prediction(NamedTuple):
    """Each channel as the others predict it. Members hardly stretch, so neighbours tell most of a node's motion."""

    power: Float[np.ndarray, " kept"]
    correlation: Float[np.ndarray, " kept"]  # with the channel itself
    surprise: Float[np.ndarray, " kept"]  # the error's power over that expected
    leftover: Float[np.ndarray, " kept"]  # the surprise that the best sign and gain for the channel would leave
    trust: Float[np.ndarray, " kept"]  # the share of the channel's power that is expected to be predicted

    @property
    def misfit(self) -> float:
        """Damage surprises a few channels; swapped axes or another bridge surprise most."""
        return float(np.quantile(self.surprise, 0.7))


def predict(
    usual: Float[np.ndarray, "kept kept"], found: Float[np.ndarray, "kept kept"], noise: float = 0.0
) -> Prediction:
    """Regress each channel on the rest under the `usual` covariance, and apply that to the `found` one."""
    power = np.diag(usual)
    expected = np.median(np.diag(found) / power) * (usual + np.diag(_UNEXPLAINED * power + 1e-4 * np.median(power)))
    expected += noise * np.eye(len(power))
    precision = np.linalg.inv(expected)
    inverse_error = np.diag(precision)
    weights = np.eye(len(power)) - precision / inverse_error[:, None]
    cross = weights @ found
    predicted, shared = np.maximum((cross * weights).sum(axis=1), 1e-60), np.diag(cross)
    error = np.diag(found) - 2 * shared + predicted
    correlation = shared / np.sqrt(predicted * np.maximum(np.diag(found), 1e-60))
    leftover, trust = predicted * (1 - correlation**2), 1 - 1 / (inverse_error * np.diag(expected))
    return Prediction(predicted, correlation, error * inverse_error, leftover * inverse_error, trust)


def band_covariance(values: Float[np.ndarray, "channel time"]) -> Float[np.ndarray, "channel channel"]:
    samples = values.shape[1]
    parts = np.ascontiguousarray(scipy.fft.rfft(values)[:, 2 : int(BAND * samples)]).view(values.dtype).astype(float)
    return 2 * (parts @ parts.T) / samples**2


def typical_of(recipe: Recipe) -> Typical:
    """Simulated once for each recipe, and then read from the user's cache."""
    key = hashlib.sha256(f"{_VERSION}{recipe.model_dump_json(exclude={'passages'})}".encode()).hexdigest()[:24]
    folder = cache_folder("typical")
    if folder:
        with suppress(OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile), np.load(folder / key) as stored:
            return Typical(**stored)
    typical = _simulate(recipe)
    if folder:
        with suppress(OSError), replacing(folder / key) as scratch, scratch.open("wb") as file:
            np.savez(file, **typical._asdict())
    return typical


def _simulate(recipe: Recipe) -> Typical:
    from sim.host import lowest_modes
    from trident_jax.datasets.draws import draw_passages
    from trident_jax.datasets.solve import accelerations

    say("Simulating passages to check the records against (once for each run)")
    draws = draw_passages(recipe, np.arange(_USUAL + _EXTREME))
    extreme = np.arange(draws.size) >= _USUAL
    draws = draws._replace(
        noise=0 * draws.noise,
        roughness=np.where(extreme & (draws.passage % 2 == 0), 0, draws.roughness),
        left=np.where(extreme[:, None] & (draws.left < 1), 0.01, draws.left),
    )
    for factors in (draws.left, *draws.built[:2]):  # sound, smooth and as drawn: the least motion across the span
        np.asarray(factors)[_USUAL] = 1
    moving = ~recipe.model.accelerometers.restrained
    passages = (accelerations(recipe, draws.take(slice(i, i + 1)))[0] for i in range(draws.size))
    covariances = np.stack([band_covariance(values.T[moving]).astype(np.float32) for values in passages])
    ringing = np.log(4) / (2 * 0.01 * 2 * np.pi * lowest_modes(recipe.model, 1)[0][0])
    return _summarise(covariances, min(ringing, recipe.duration))


def _summarise(covariances: Float[np.ndarray, "passage channel channel"], ringing: float) -> Typical:
    levels = np.sqrt(np.einsum("pii->pi", covariances).astype(float))
    level = np.median(levels[:_USUAL], axis=0)
    level = np.maximum(level, 1e-4 * level.max())
    strong = level >= np.median(level)
    loudness = np.median(levels[:, strong] / level[strong], axis=1)
    scaled = levels / loudness[:, None]
    covariance = np.einsum("pij,p->ij", covariances[:_USUAL], loudness[:_USUAL] ** -2 / _USUAL)
    np.fill_diagonal(covariance, np.maximum(np.diag(covariance), level**2))
    misfit = max(predict(covariance, found.astype(float)).misfit for found in covariances[_USUAL:])
    bounds = np.array([loudness.min(), np.quantile(loudness[:_USUAL], 0.1), loudness.max()])
    return Typical(level, scaled.min(0), scaled.max(0), covariance, bounds, np.array(misfit), np.array(ringing))
