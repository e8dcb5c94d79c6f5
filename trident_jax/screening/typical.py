"""What a run's passages look like, from a few simulated ones: the yardstick for measured records."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from trident_jax.datasets.recipe import Recipe
from trident_jax.progress import progress, say
from trident_jax.screening.spectrum import Spectrum, band_edges
from trident_jax.screening.wiring import misfit_of, stretches
from trident_jax.user_cache import cached_arrays

_VERSION = 6  # of the cached figures
_USUAL, _EXTREME = 32, 24  # passages as in training, and with a smooth road or the severest damage
_WORST = 8  # further passages, with the most members broken, which set the limit of misfit
_ANY_MOTION = 0.03  # share of the power in motion that strains any member, which a few passages cannot all show


class Typical(NamedTuple):
    """Levels are RMS values (m/s²) in the bands, without noise. Channels are those that can move."""

    edges: Int[np.ndarray, " edge"]  # of the bands
    along: Float[np.ndarray, " channel"]  # m, each channel's x
    level: Float[np.ndarray, " channel"]  # in the median passage
    lowest: Float[np.ndarray, " channel"]  # over all passages, each scaled to the median one's loudness
    highest: Float[np.ndarray, " channel"]
    pattern: Float[np.ndarray, "band channel channel"]  # the mean covariance, up to each band's level
    loudness: Float[np.ndarray, " 3"]  # against the median passage: the least of all, a low usual one, the greatest
    misfit: Float[np.ndarray, ""]  # the greatest
    ringing: Float[np.ndarray, ""]  # s for the first mode's power to fall to a quarter, lightly damped

    @property
    def may_be_still(self) -> Bool[np.ndarray, " channel"]:
        """Channels that symmetry holds nearly still under a centred load."""
        return self.lowest < 1e-2 * self.level.max()


def moving_channels(recipe: Recipe) -> tuple[str, ...]:
    """The accelerometers that no support holds. Screening numbers channels by their places here."""
    sensors = recipe.model.accelerometers
    return tuple(name for name, held in zip(sensors.names, sensors.restrained, strict=True) if not held)


def loudness_of(
    found: Float[np.ndarray, "*passage channel"], level: Float[np.ndarray, " channel"]
) -> Float[np.ndarray, "*passage"]:
    """Against the median passage's `level`, by the stronger half of the channels."""
    return np.median((found / level)[..., level >= np.median(level)], axis=-1)


def typical_of(recipe: Recipe) -> Typical:
    """Simulated once for each recipe, and then read from the user's cache."""
    key = f"{_VERSION}{recipe.model_dump_json(exclude={'passages'})}"
    return Typical(**cached_arrays("typical", key, lambda: _summarise(recipe)._asdict()))


def _summarise(recipe: Recipe) -> Typical:
    from sim.host import lowest_modes

    say("Simulating passages to check the records against (once for each run)")
    sensors = recipe.model.accelerometers
    frequencies, shapes = lowest_modes(recipe.model, len(recipe.model.dynamic))
    edges = band_edges(recipe.samples, frequencies[0] / recipe.rate)
    centres = np.sqrt(edges[:-1] * edges[1:]) / recipe.duration  # Hz
    nodes, axes = np.divmod(sensors.dofs[~sensors.restrained, 0], 6)
    read, along = shapes[nodes, axes], np.array(list(recipe.bridge.nodes.values()))[nodes, 0]
    pattern = _ANY_MOTION * _unit_trace(np.stack([read / (frequencies**2 + f**2) @ read.T for f in centres]))

    powers, passages = [], (Spectrum.of(values, edges) for values in _passages(recipe))
    for spectrum in islice(passages, _USUAL + _EXTREME):
        pattern += _unit_trace(spectrum.covariance) / (_USUAL + _EXTREME)
        powers.append(spectrum.power)
    misfit = max(misfit_of(stretches(spectrum, pattern, moving_channels(recipe), along)) for spectrum in passages)

    levels = np.sqrt(powers)
    level = np.median(levels[:_USUAL], axis=0)
    level = np.maximum(level, 1e-4 * level.max())
    loudness = loudness_of(levels, level)
    scaled = levels / loudness[:, None]
    bounds = np.array([loudness.min(), np.quantile(loudness[:_USUAL], 0.1), loudness.max()])
    ringing = min(recipe.duration, np.log(4) / (2 * 0.01 * 2 * np.pi * frequencies[0]))
    return Typical(
        edges,
        along,
        level,
        scaled.min(0),
        scaled.max(0),
        pattern.astype(np.float32),
        bounds,
        *map(np.array, (misfit, ringing)),
    )


def _passages(recipe: Recipe) -> Iterator[Float[np.ndarray, "channel time"]]:
    """The usual ones, the extreme ones, then the worst."""
    from trident_jax.datasets.draws import MOST_DAMAGED, draw_passages
    from trident_jax.datasets.solve import accelerations

    draws = draw_passages(recipe, np.arange(_USUAL + _EXTREME + _WORST))
    extreme, worst = draws.passage >= _USUAL, draws.passage >= _USUAL + _EXTREME
    chosen = np.random.default_rng(0).random(draws.left.shape).argsort(axis=1) < MOST_DAMAGED
    broken = np.where(worst[:, None], chosen, extreme[:, None] & (draws.left < 1))
    draws = draws._replace(
        noise=draws.noise * worst,
        roughness=np.where(extreme & (draws.passage % 2 == 0), 0, draws.roughness),
        left=np.where(broken, 0.01, np.where(worst[:, None], 1, draws.left)),
    )
    for factors in (draws.left, *draws.built[:2]):  # sound, smooth and as drawn: the least motion across the span
        np.asarray(factors)[_USUAL] = 1
    lightest = draws.axles.sum(axis=1).argmin()  # and slowly: the least motion of all
    draws.axles[_USUAL], draws.offsets[_USUAL] = draws.axles[lightest], draws.offsets[lightest]
    draws.speed[_USUAL], draws.lead_in[_USUAL] = recipe.bridge.traffic.speed[0], 0
    with progress("Simulating", draws.size) as advance:
        for i in range(draws.size):
            yield accelerations(recipe, draws.take(slice(i, i + 1)))[0].T[~recipe.model.accelerometers.restrained]
            advance(1)


def _unit_trace(matrices: Float[np.ndarray, "band channel channel"]) -> Float[np.ndarray, "band channel channel"]:
    return matrices / np.einsum("bii->b", matrices)[:, None, None]
