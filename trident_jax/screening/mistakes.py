"""Mistakes in mounting, cabling and units that would explain surprising channels.

Damage surprises channels too, but differently in each band. A mistake is believed when undoing it takes the surprise
away in every band. The limits were set on simulated structures; `experiments/screening.py` measures them on others.
"""

from collections.abc import Iterator
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from trident_jax.screening.wiring import CALM, Surprise, Wiring, diagonal

_SURE = 3.0  # evidence
_SOFTEST_POST = 7.0  # the most that damage amplifies a channel alike in every band
_QUIET_GAIN = 12.0  # further evidence for a greater gain that leaves the sensor's noise as it was
_AGAINST = 3.0  # the weight of a band that speaks against a fault, beside 1 for a band that speaks for it
_SUSPECTS = 4  # the most surprising channels, which are tried in other places
_SOUND_MISFIT = 0.3  # the most that a sound bridge shows
_GAINS = np.outer([1, -1], 1.15 ** np.r_[-50:-4, 5:51]).ravel()  # 2 to 1,000 times too large or too small
_TURNS = np.array([np.diag(signs)[list(to)] for to in permutations(range(3)) for signs in product((1, -1), repeat=3)])


class Mistake(NamedTuple):
    evidence: float
    channels: list[str]  # empty for a mistake in the whole record
    reason: str


def likeliest_mistake(wiring: Wiring) -> Mistake | None:
    suspects = np.argsort(-wiring.suspicion)[:_SUSPECTS]
    alone = [_reversed(wiring), _dead(wiring, suspects[0]), _scaled(wiring)]
    best = max([*alone, *_swapped(wiring, suspects), *_turned(wiring, suspects), _all_turned(wiring)])
    return best if best.evidence > _SURE else None


def _reversed(wiring: Wiring) -> Mistake:
    evidence, i = _best(_evidence(wiring, wiring.surprise, wiring.surprise_times(-1.0)) * ~wiring.faint)
    return Mistake(evidence, [wiring.names[i]], "reversed: it moves against its neighbours; check its sign")


def _dead(wiring: Wiring, foremost: int) -> Mistake:
    """Severe damage can still a channel too, so little evidence will do only for the foremost of a calm record."""
    power = diagonal(wiring.readings)
    plain = (np.arange(len(wiring.names)) == foremost) & (np.average(power, 0, wiring.weight) < 1.3)
    plain &= wiring.misfit < _SOUND_MISFIT
    after = np.maximum(power * np.maximum(diagonal(wiring.precision), 0.5), ~plain)
    evidence, i = _best(np.where(plain, 3, 1 / 3) * _evidence(wiring, wiring.surprise, after))
    return Mistake(evidence, [wiring.names[i]], "dead: it shows noise, and not the passage")


def _scaled(wiring: Wiring) -> Mistake:
    """Shrinking any channel calms it, and a softened post amplifies the node on it, but not that sensor's noise."""
    gains = _GAINS[:, None]
    before, after = np.maximum(1, wiring.surprise), np.maximum(1, wiring.surprise_times(gains[..., None]))
    evidence = _evidence(wiring, before, after, np.log(np.minimum(1, np.abs(gains[..., None]))))
    noise_unscaled = (gains > 0) & (gains < 1) & (wiring.floor * np.abs(gains) ** 1.5 < 1)
    evidence -= np.where(noise_unscaled, np.where(gains > 1 / _SOFTEST_POST, np.inf, _QUIET_GAIN), 0)
    evidence[(gains < 0) & (gains > -_SOFTEST_POST) & wiring.faint] = 0
    gain, i = np.unravel_index(evidence.argmax(), evidence.shape)
    reason = f"wrongly scaled: about {1 / _GAINS[gain]:.2g} times what the others predict"
    return Mistake(evidence[gain, i], [wiring.names[i]], reason)


def _swapped(wiring: Wiring, suspects: Int[np.ndarray, " suspect"]) -> Iterator[Mistake]:
    pairs = np.array([(i, j) for i in suspects for j in range(len(wiring.names)) if i != j])
    evidence, at = _best(_evidence(wiring, *wiring.surprise_undone(pairs, np.array([[0, 1], [1, 0]]))))
    first, second = (wiring.names[i] for i in sorted(pairs[at]))
    yield Mistake(evidence, [first, second], f"swapped: {first} and {second} read as each other should")


def _turned(wiring: Wiring, suspects: Int[np.ndarray, " suspect"]) -> Iterator[Mistake]:
    """A sensor that is mounted on its side or upside down, or two sensors in each other's places."""
    nodes: dict[str, list[int]] = {}
    for name, i in sorted((name, i) for i, name in enumerate(wiring.names)):
        nodes.setdefault(name[:-2], []).append(i)
    triaxial = {node: channels for node, channels in nodes.items() if len(channels) == 3}
    for node in dict.fromkeys(wiring.names[i][:-2] for i in suspects if wiring.names[i][:-2] in triaxial):
        evidence, turn = _best(_evidence(wiring, *wiring.surprise_undone(np.array([triaxial[node]]), _TURNS)))
        if len(moved := np.flatnonzero(np.diag(_TURNS[turn]) != 1)) > 1:
            reason = f"turned: the sensor at {node} reads {_axes(_TURNS[turn])}"
            yield Mistake(evidence, [wiring.names[triaxial[node][axis]] for axis in moved], reason)
        if others := [other for other in triaxial if other != node]:
            both = np.array([triaxial[node] + triaxial[other] for other in others])
            evidence, at = _best(_evidence(wiring, *wiring.surprise_undone(both, np.roll(np.eye(6), 3, axis=0))))
            reason = f"swapped: the sensors at {node} and {others[at]} read as each other should"
            yield Mistake(1.5 * evidence, [wiring.names[i] for i in both[at]], reason)  # ahead of one axis's


def _all_turned(wiring: Wiring) -> Mistake:
    """Every sensor has other axes than the bridge file. Reversing all three changes nothing."""
    place = {name: i for i, name in enumerate(wiring.names)}
    axes = np.array(["xyz".index(name[-1]) for name in wiring.names])
    along, surprises = np.eye(3)[axes], []
    for order in permutations(range(3)):
        others = [name[:-1] + "xyz"[order[axis]] for name, axis in zip(place, axes, strict=True)]
        source = [place.get(other, i) for i, other in enumerate(others)]
        sums = along.T @ (wiring.precision * wiring.readings.take(source, 1).take(source, 2)) @ along
        turns = [turn for turn in _TURNS if np.abs(turn).argmax(axis=1).tolist() == list(order)]
        surprises += [turn.sum(axis=1) @ sums @ turn.sum(axis=1) / len(axes) for turn in turns]
    evidence, turn = _best(3 * _evidence(wiring, surprises[0][:, None], np.stack(surprises, axis=1)))
    plainest = max(_TURNS[turn], -_TURNS[turn], key=np.sum)
    return Mistake(evidence, [], f"its axes are not the bridge file's: the sensors read {_axes(plainest)}")


def _evidence(wiring: Wiring, before: Surprise, after: Surprise, handicap: np.ndarray | float = 0) -> np.ndarray:
    """The bands' votes, in logarithms: the surprise that goes away, less the surprise that remains."""
    votes = np.log((CALM + np.maximum(0, before)) / (CALM + np.maximum(0, after))) + handicap
    votes -= np.log(np.maximum(1, after))
    return wiring.weight @ np.minimum(votes, _AGAINST * votes)


def _best(evidence: np.ndarray) -> tuple[float, int]:
    return float(evidence.max()), int(evidence.argmax())


def _axes(undo: Float[np.ndarray, "3 3"]) -> str:
    """As in "y as x and -x as y"."""
    moved = [(axis, column) for axis, column in zip("xyz", undo.T, strict=True) if column["xyz".index(axis)] != 1]
    return " and ".join(f"{'-' * int(c.sum() < 0)}{'xyz'[np.abs(c).argmax()]} as {axis}" for axis, c in moved)
