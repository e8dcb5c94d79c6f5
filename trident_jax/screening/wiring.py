"""Whether channels are wired as named: their signs, their scales and their places.

Members hardly stretch, so the other channels predict most of a channel's motion. In each band the readings y are taken
as Gaussian, with the simulated passages' covariance plus noise. With P its inverse, the surprise of a few channels A,
given all the others, is (Py)ᴬᵀ Pᴬᴬ⁻¹ (Py)ᴬ: about 1 a channel where all is well. Damage surprises channels too, but
differently in each band. A fault is a mistake whose undoing takes the surprise away in every band.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from trident_jax.screening.spectrum import Spectrum, among

Surprise = Float[np.ndarray, "band guess"]

_SURE = 3.0  # evidence
_SOFTEST_POST = 7.0  # the most that damage amplifies a channel alike in every band
_QUIET_GAIN = 12.0  # further evidence for a greater gain that leaves the sensor's noise as it was
_AGAINST = 3.0  # the weight of a band that speaks against a fault, beside 1 for a band that speaks for it
_SUSPECTS = 4  # the most surprising channels, which are tried in other places
_FAINT = 0.25  # of a channel's usual power; below this its sign is not judged
_SOUND_MISFIT = 0.3
_STRETCH = 72  # channels of a long bridge that are taken together, since the work grows as the cube of their number
_GAIN_SCATTER = 0.04
_ENOUGH_BINS = 16  # for a band to count in full
_CALM = 0.5  # added to every surprise, so that a chance low one counts for little
_GAINS = np.outer([1, -1], 1.15 ** np.r_[-50:-4, 5:51]).ravel()  # 2 to 1,000 times too large or too small
_TURNS = np.array([np.diag(signs)[list(to)] for to in permutations(range(3)) for signs in product((1, -1), repeat=3)])


class Mistake(NamedTuple):
    evidence: float
    channels: list[str]  # empty for a mistake in the whole record
    reason: str


class Wiring:
    """Channels, each as the others predict it."""

    def __init__(self, found: Spectrum, usual: Float[np.ndarray, "band channel channel"], names: Sequence[str]) -> None:
        self.names, self._floor = list(names), found.floor
        self._weight = np.minimum(1, found.bins / _ENOUGH_BINS)
        readings = found.covariance / found.noise
        expected = [_expected(*band) for band in zip(usual, readings, strict=True)]
        precision = np.stack([np.linalg.inv(band) for band in expected])
        # Under a centred load the ends of a broken cross strut mirror each other, as if one were reversed, but faintly.
        share = _diagonal(readings) / [np.diag(band) for band in expected]
        self._faint = np.average(np.log(share + 1e-30), 0, self._weight) < np.log(_FAINT)
        self._precision, self._readings = precision, readings  # P and ⟨y yᵀ⟩
        self._mixed = precision @ readings  # ⟨Py yᵀ⟩
        self._errors = self._mixed @ precision  # ⟨Py (Py)ᵀ⟩

    @property
    def surprise(self) -> Float[np.ndarray, "band channel"]:
        return np.maximum(0, _diagonal(self._errors) / _diagonal(self._precision))

    @property
    def suspicion(self) -> Float[np.ndarray, " channel"]:
        """The mean logarithm of the surprise."""
        return np.average(np.log(_CALM + self.surprise), 0, self._weight)

    @property
    def misfit(self) -> float:
        """Damage surprises a few channels; another bridge surprises most."""
        return float(np.quantile(self.suspicion, 0.7))

    def likeliest_mistake(self) -> Mistake | None:
        suspects = np.argsort(-self.suspicion)[:_SUSPECTS]
        alone = [self._reversed(), self._dead(suspects[0]), self._scaled()]
        best = max([*alone, *self._swapped(suspects), *self._turned(suspects), self._all_turned()])
        return best if best.evidence > _SURE else None

    def drop(self, names: Iterable[str]) -> None:
        """Predict without these channels from now on."""
        channels = [self.names.index(name) for name in names]
        share = self._precision[:, :, channels] @ np.linalg.inv(self._precision[:, channels][:, :, channels])
        for matrices in (self._precision, self._mixed, self._errors):
            matrices -= share @ matrices[:, channels]
        self._errors -= self._errors[:, :, channels] @ share.mT
        rest = np.delete(np.arange(len(self.names)), channels)
        self._precision, self._readings, self._mixed, self._errors = (
            among(matrices, rest) for matrices in (self._precision, self._readings, self._mixed, self._errors)
        )
        self.names, self._floor, self._faint = [self.names[i] for i in rest], self._floor[rest], self._faint[rest]

    def _reversed(self) -> Mistake:
        evidence, i = _best(self._evidence(self.surprise, self._surprise_times(-1.0)) * ~self._faint)
        return Mistake(evidence, [self.names[i]], "reversed: it moves against its neighbours; check its sign")

    def _dead(self, foremost: int) -> Mistake:
        """Severe damage can still a channel too, so little evidence will do only for the foremost of a calm record."""
        power = _diagonal(self._readings)
        plain = (np.arange(len(self.names)) == foremost) & (np.average(power, 0, self._weight) < 1.3)
        plain &= self.misfit < _SOUND_MISFIT
        after = np.maximum(power * np.maximum(_diagonal(self._precision), 0.5), ~plain)
        evidence, i = _best(np.where(plain, 3, 1 / 3) * self._evidence(self.surprise, after))
        return Mistake(evidence, [self.names[i]], "dead: it shows noise, and not the passage")

    def _scaled(self) -> Mistake:
        """Shrinking any channel calms it, and a softened post amplifies the node on it, but not that sensor's noise."""
        gains = _GAINS[:, None]
        before, after = np.maximum(1, self.surprise), np.maximum(1, self._surprise_times(gains[..., None]))
        evidence = self._evidence(before, after, np.log(np.minimum(1, np.abs(gains[..., None]))))
        noise_unscaled = (gains > 0) & (gains < 1) & (self._floor * np.abs(gains) ** 1.5 < 1)
        evidence -= np.where(noise_unscaled, np.where(gains > 1 / _SOFTEST_POST, np.inf, _QUIET_GAIN), 0)
        evidence[(gains < 0) & (gains > -_SOFTEST_POST) & self._faint] = 0
        gain, i = np.unravel_index(evidence.argmax(), evidence.shape)
        reason = f"wrongly scaled: about {1 / _GAINS[gain]:.2g} times what the others predict"
        return Mistake(evidence[gain, i], [self.names[i]], reason)

    def _surprise_times(self, gain: np.ndarray | float) -> np.ndarray:
        """Each channel's surprise if it alone were multiplied by `gain`."""
        own = _diagonal(self._precision) * _diagonal(self._readings)
        return self.surprise + 2 * (gain - 1) * _diagonal(self._mixed) + (gain - 1) ** 2 * own

    def _swapped(self, suspects: Int[np.ndarray, " suspect"]) -> Iterator[Mistake]:
        pairs = np.array([(i, j) for i in suspects for j in range(len(self.names)) if i != j])
        evidence, at = _best(self._evidence_of_undoing(pairs, np.array([[0, 1], [1, 0]])))
        first, second = (self.names[i] for i in sorted(pairs[at]))
        yield Mistake(evidence, [first, second], f"swapped: {first} and {second} read as each other should")

    def _turned(self, suspects: Int[np.ndarray, " suspect"]) -> Iterator[Mistake]:
        """A sensor that is mounted on its side or upside down, or two sensors in each other's places."""
        nodes: dict[str, list[int]] = {}
        for i, name in enumerate(self.names):
            nodes.setdefault(name[:-2], []).append(i)
        triaxial = {node: channels for node, channels in nodes.items() if len(channels) == 3}
        for node in dict.fromkeys(self.names[i][:-2] for i in suspects if self.names[i][:-2] in triaxial):
            evidence, turn = _best(self._evidence_of_undoing(np.array([triaxial[node]]), _TURNS))
            if len(moved := np.flatnonzero(np.diag(_TURNS[turn]) != 1)) > 1:
                reason = f"turned: the sensor at {node} reads {_axes(_TURNS[turn])}"
                yield Mistake(evidence, [self.names[triaxial[node][axis]] for axis in moved], reason)
            if others := [other for other in triaxial if other != node]:
                both = np.array([triaxial[node] + triaxial[other] for other in others])
                evidence, at = _best(self._evidence_of_undoing(both, np.roll(np.eye(6), 3, axis=0)))
                reason = f"swapped: the sensors at {node} and {others[at]} read as each other should"
                yield Mistake(1.5 * evidence, [self.names[i] for i in both[at]], reason)  # ahead of one axis's

    def _all_turned(self) -> Mistake:
        """Every sensor has other axes than the bridge file. Reversing all three changes nothing."""
        place = {name: i for i, name in enumerate(self.names)}
        axes = np.array(["xyz".index(name[-1]) for name in self.names])
        along, surprises = np.eye(3)[axes], []
        for order in permutations(range(3)):
            source = [place.get(name[:-1] + "xyz"[order[axis]], -1) for name, axis in zip(place, axes, strict=True)]
            source = np.where(np.array(source) < 0, np.arange(len(axes)), source)
            sums = along.T @ (self._precision * self._readings.take(source, 1).take(source, 2)) @ along
            turns = [turn for turn in _TURNS if np.abs(turn).argmax(axis=1).tolist() == list(order)]
            surprises += [turn.sum(axis=1) @ sums @ turn.sum(axis=1) / len(axes) for turn in turns]
        evidence, turn = _best(3 * self._evidence(surprises[0][:, None], np.stack(surprises, axis=1)))
        plainest = max(_TURNS[turn], -_TURNS[turn], key=np.sum)
        return Mistake(evidence, [], f"its axes are not the bridge file's: the sensors read {_axes(plainest)}")

    def _evidence_of_undoing(
        self, channels: Int[np.ndarray, "#guess size"], undo: Float[np.ndarray, "*guess size size"]
    ) -> Float[np.ndarray, " guess"]:
        """For replacing the readings of `channels` by `undo` times them."""
        size = channels.shape[1]
        precision, readings, mixed, errors = (
            matrices[:, channels[:, :, None], channels[:, None, :]]
            for matrices in (self._precision, self._readings, self._mixed, self._errors)
        )
        change = undo - np.eye(size)
        before = (np.linalg.inv(precision) * errors).sum(axis=(2, 3))
        after = before + (2 * change * mixed + change.mT @ precision @ change * readings).sum(axis=(2, 3))
        return self._evidence(before / size, after / size)

    def _evidence(self, before: Surprise, after: Surprise, handicap: np.ndarray | float = 0) -> np.ndarray:
        """The bands' votes, in logarithms: the surprise that goes away, less the surprise that remains."""
        votes = np.log((_CALM + np.maximum(0, before)) / (_CALM + np.maximum(0, after))) + handicap
        votes -= np.log(np.maximum(1, after))
        return self._weight @ np.minimum(votes, _AGAINST * votes)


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
    loudness = np.quantile(
        (np.maximum(power - 1, 0.05 * power) / level)[level >= min(np.median(level), 0.05 * level.max())], 0.5
    )
    return loudness * usual + np.diag(1 + loudness * _GAIN_SCATTER**2 * level)


def _diagonal(matrices: Float[np.ndarray, "band channel channel"]) -> Float[np.ndarray, "band channel"]:
    return np.einsum("bii->bi", matrices)


def _best(evidence: np.ndarray) -> tuple[float, int]:
    return float(evidence.max()), int(evidence.argmax())


def _axes(undo: Float[np.ndarray, "3 3"]) -> str:
    """As in "y as x and -x as y"."""
    moved = [(axis, column) for axis, column in zip("xyz", undo.T, strict=True) if column["xyz".index(axis)] != 1]
    return " and ".join(f"{'-' * int(c.sum() < 0)}{'xyz'[np.abs(c).argmax()]} as {axis}" for axis, c in moved)
