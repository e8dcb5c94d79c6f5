"""Trident+'s features: what a fit of the bridge's model to the records says of each member."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from threading import Semaphore

import numpy as np
from jaxtyping import Float

from sim.model import Model
from trident_jax.datasets.recipe import Recipe
from trident_jax.fitting.damage import Members, flagged, ratio_of
from trident_jax.fitting.fit import Belief, as_built, fit, later
from trident_jax.fitting.gains import stray_gains
from trident_jax.fitting.structure import Structure, fit_bytes, structure_of
from trident_jax.hardware import return_freed_memory
from trident_jax.records.record import Record
from trident_jax.screening.store import Pool

VERSION = 2  # of cached features
MEMBER_FEATURES, OVERALL_FEATURES = 11, 6
OBSERVABLE_LOSS = 0.5  # a member counts as observable if a loss of this share would be found
_SURE = 5.5  # standard deviations at which a lone damaged member raises the alarm nine times in ten
_MEMORY = 5_500_000_000  # bytes for the fits that run at once


@contextmanager
def room_to_fit(model: Model) -> Iterator[None]:
    """Threads fit inside this, so that many cores do not run out of memory on a large bridge."""
    with _room(model):
        try:
            yield
        finally:
            return_freed_memory()


@lru_cache(maxsize=4)
def _room(model: Model) -> Semaphore:
    return Semaphore(max(1, _MEMORY // fit_bytes(model)))


class Fitted:
    """The bridge's model, fitted to a baseline and then, with damage allowed, to the passages."""

    def __init__(self, recipe: Recipe, passages: Sequence[Record], baseline: Sequence[Record]) -> None:
        self._structure = structure = structure_of(recipe.model, recipe.samples, recipe.rate)
        self._channels = channels = structure.channels_of(chain(passages, baseline))
        self._passages, self._baseline = len(passages), len(baseline)
        # A stored baseline cannot change, and often serves many records in turn.
        sound = _remembered if isinstance(baseline, Pool) else _sound
        self._before, self._baseline_misfit = sound(structure, baseline, tuple(channels), recipe.conditions == "paper")
        self._found = fit(structure, structure.spectra_of(passages, channels), self._before, damage=True)

    def wrong_gains(self) -> dict[str, float]:
        """By channel, the gains that stray plainly from the baseline's, or else from 1, whatever the damage."""
        names = self._structure.model.accelerometers.names
        strays = stray_gains(self._before, self._found.belief, len(self._channels))
        return {names[self._channels[place]]: gain for place, gain in strays.items()}

    def features(self) -> dict[str, np.ndarray]:
        """One row of inputs.

        On the right bridge `misfit` (the passages', then the baseline's) is near 0, and `stiffness`, that of the whole
        bridge for its mass against the model's, is near 1.
        """
        structure, channels, found = self._structure, self._channels, self._found
        model, verdict = structure.model, found.verdict
        assert verdict is not None
        sensed = np.bincount(model.accelerometers.dofs[channels, 0] // 6, minlength=structure.nodes)[model.ends] / 3
        visible = visible_loss(verdict.scatter, found.leverage)
        members = [
            np.arcsinh(verdict.logit / 4) / 2,
            np.arcsinh(verdict.evidence / 2) / 2,
            np.log(verdict.scatter) / 2 + 1,
            2 * verdict.left - 1,
            np.log(verdict.left_scatter + 1e-3) / 2 + 1.5,
            np.log(found.left) / 2,
            np.arcsinh(verdict.effect / verdict.scatter) / 2,
            2 * visible - 1,
            2 * found.leverage - 1,
            sensed.min(axis=1),
            sensed.max(axis=1),
        ]
        overall = [
            np.log(min(self._passages, 20)) / 3,  # as far as training goes
            np.log1p(min(self._baseline, 20)) / 3,
            len(channels) / len(structure.moving),
            np.log1p(20 * max(found.misfit, self._baseline_misfit)),
            np.log1p(found.unsettled / 25) / 2,
            np.log1p(flagged(verdict.logit)) / 2,
        ]
        row = {
            "members": np.stack(members, axis=1),
            "overall": overall,
            "logit": verdict.logit,
            "loss": np.stack([1 - verdict.left, verdict.left_scatter], axis=1),
            "visible_loss": visible,
            "misfit": [found.misfit, self._baseline_misfit],
            "stiffness": np.exp(structure.overall_stiffness(found.belief.mean)),
        }
        return {name: np.asarray(values, np.float32)[None] for name, values in row.items()}


def _sound(
    structure: Structure, baseline: Sequence[Record], channels: tuple[int, ...], newmark: bool
) -> tuple[Belief, float]:
    """What is known of the sound bridge, and the baseline's misfit."""
    belief = as_built(structure, len(channels), newmark)
    if not baseline:
        return belief, 0.0
    sound = fit(structure, structure.spectra_of(baseline, np.array(channels)), belief, damage=False)
    return later(structure, sound.belief), sound.misfit


_remembered = lru_cache(maxsize=1)(_sound)


def visible_loss(scatter: Members, leverage: Members) -> Float[np.ndarray, " member"]:
    """The smallest share of stiffness whose loss would stand out; 1 where none would."""
    return np.clip(1 - ratio_of(-_SURE * scatter, leverage), 0.05, 1)
