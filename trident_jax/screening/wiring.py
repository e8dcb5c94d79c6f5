"""How far each channel, as it is wired, departs from what the others predict.

Members hardly stretch, so the other channels predict most of a channel's motion. In each band the readings y are taken
as Gaussian, with the simulated passages' covariance plus noise. With P its inverse, the surprise of a few channels A,
given all the others, is (Py)ᴬᵀ Pᴬᴬ⁻¹ (Py)ᴬ: about 1 a channel where all is well.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float, Int

from trident_jax.screening.spectrum import Spectrum, among

Surprise = Float[np.ndarray, "band guess"]

_FAINT = 0.25  # of a channel's usual power; below this its sign is not judged
_STRETCH = 72  # channels of a long bridge that are taken together, since the work grows as the cube of their number
_GAIN_SCATTER = 0.04  # of sound sensors
_ENOUGH_BINS = 16  # for a band to count in full
CALM = 0.5  # added to every surprise, so that a chance low one counts for little


class Wiring:
    """Channels, each as the others predict it."""

    def __init__(self, found: Spectrum, usual: Float[np.ndarray, "band channel channel"], names: Sequence[str]) -> None:
        self.names, self.floor = list(names), found.floor
        self.weight = np.minimum(1, found.bins / _ENOUGH_BINS)
        readings = found.covariance / found.noise
        expected = [_expected(*band) for band in zip(usual, readings, strict=True)]
        precision = np.stack([np.linalg.inv(band) for band in expected])
        # Under a centred load the ends of a broken cross strut mirror each other, as if one were reversed, but faintly.
        share = diagonal(readings) / [np.diag(band) for band in expected]
        self.faint = np.average(np.log(share + 1e-30), 0, self.weight) < np.log(_FAINT)
        self.precision, self.readings = precision, readings  # P and ⟨y yᵀ⟩
        self._mixed = precision @ readings  # ⟨Py yᵀ⟩
        self._errors = self._mixed @ precision  # ⟨Py (Py)ᵀ⟩

    @property
    def surprise(self) -> Float[np.ndarray, "band channel"]:
        return np.maximum(0, diagonal(self._errors) / diagonal(self.precision))

    @property
    def suspicion(self) -> Float[np.ndarray, " channel"]:
        """The mean logarithm of the surprise."""
        return np.average(np.log(CALM + self.surprise), 0, self.weight)

    @property
    def misfit(self) -> float:
        """Damage surprises a few channels; another bridge surprises most."""
        return float(np.quantile(self.suspicion, 0.7))

    def drop(self, names: Iterable[str]) -> None:
        """Predict without these channels from now on."""
        channels = [self.names.index(name) for name in names]
        share = self.precision[:, :, channels] @ np.linalg.inv(self.precision[:, channels][:, :, channels])
        for matrices in (self.precision, self._mixed, self._errors):
            matrices -= share @ matrices[:, channels]
        self._errors -= self._errors[:, :, channels] @ share.mT
        rest = np.delete(np.arange(len(self.names)), channels)
        self.precision, self.readings, self._mixed, self._errors = (
            among(matrices, rest) for matrices in (self.precision, self.readings, self._mixed, self._errors)
        )
        self.names, self.floor, self.faint = [self.names[i] for i in rest], self.floor[rest], self.faint[rest]

    def surprise_times(self, gain: np.ndarray | float) -> np.ndarray:
        """Each channel's surprise if it alone were multiplied by `gain`."""
        own = diagonal(self.precision) * diagonal(self.readings)
        return self.surprise + 2 * (gain - 1) * diagonal(self._mixed) + (gain - 1) ** 2 * own

    def surprise_undone(
        self, channels: Int[np.ndarray, "#guess size"], undo: Float[np.ndarray, "*guess size size"]
    ) -> tuple[Surprise, Surprise]:
        """The surprise of `channels`, before and after their readings are replaced by `undo` times them."""
        size = channels.shape[1]
        precision, readings, mixed, errors = (
            matrices[:, channels[:, :, None], channels[:, None, :]]
            for matrices in (self.precision, self.readings, self._mixed, self._errors)
        )
        change = undo - np.eye(size)
        before = (np.linalg.inv(precision) * errors).sum(axis=(2, 3))
        after = before + (2 * change * mixed + change.mT @ precision @ change * readings).sum(axis=(2, 3))
        return before / size, after / size


def stretches(
    found: Spectrum,
    usual: Float[np.ndarray, "band channel channel"],
    names: Sequence[str],
    along: Float[np.ndarray, " channel"],
) -> list[Wiring]:
    """All channels together, or, if they are many, two stretches at a time by their place `along` the span.

    The two ends of a swap are the most surprising channels, so stretches are paired in order of surprise.
    """

    def wiring(channels: Int[np.ndarray, " some"]) -> Wiring:
        return Wiring(found.keeping(channels), among(usual, channels), [names[i] for i in channels])

    if len(names) <= 2 * _STRETCH:
        return [Wiring(found, usual, names)]
    stretch = np.searchsorted(np.sort(along), along) // _STRETCH
    ranked = sorted(np.unique(stretch), key=lambda one: -wiring(np.flatnonzero(stretch == one)).suspicion.max())
    return [wiring(np.flatnonzero(np.isin(stretch, ranked[i : i + 2]))) for i in range(0, len(ranked), 2)]


def misfit_of(wirings: Iterable[Wiring]) -> float:
    return float(np.median([wiring.misfit for wiring in wirings if wiring.names]))


def _expected(
    usual: Float[np.ndarray, "channel channel"], found: Float[np.ndarray, "channel channel"]
) -> Float[np.ndarray, "channel channel"]:
    """The usual covariance at the loudness of the stronger channels, plus the noise, which is the unit."""
    level, power = np.diag(usual).astype(float), np.diag(found)
    strong = level >= min(np.median(level), 0.05 * level.max())
    loudness = np.median((np.maximum(power - 1, 0.05 * power) / level)[strong])
    return loudness * usual + np.diag(1 + loudness * _GAIN_SCATTER**2 * level)


def diagonal(matrices: Float[np.ndarray, "band channel channel"]) -> Float[np.ndarray, "band channel"]:
    return np.einsum("bii->bi", matrices)
