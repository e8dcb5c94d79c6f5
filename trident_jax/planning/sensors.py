"""`propose_sensors`: a greedy choice of the sensors that tell most about every member."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Complex, Float, Int
from scipy.linalg import solve_triangular

from sim.errors import InputError
from trident_jax.datasets.recipe import Recipe, make_recipe
from trident_jax.features.cases import Case
from trident_jax.features.fitted import OBSERVABLE_LOSS, Fitted
from trident_jax.fitting.columns import rotate
from trident_jax.fitting.fit import as_built, enough_channels
from trident_jax.fitting.information import Sampler
from trident_jax.fitting.likelihood import Likelihood
from trident_jax.fitting.linearised import linearise
from trident_jax.fitting.structure import structure_of
from trident_jax.hardware import one_blas_thread
from trident_jax.progress import progress

_PASSAGES = 8  # simulated, to learn the traffic's level
_SAMPLES, _FEWEST_SAMPLES, _VALUES = 256, 32, 60_000_000  # motions in the design, within a budget of memory
_SHORTLIST = 8
_OTHERS = 0.1  # scatter of the other members' stiffness, damage included, when one is judged
_ENOUGH = 0.05  # scatter below which seeing a member better is of little use

Told = Complex[np.ndarray, "sample axis member"]  # a sensor's slopes, whitened


@dataclass(frozen=True)
class Proposal:
    sensors: list[str]  # the most useful first
    # By member, from a few simulated passages against as many baseline ones; None with too few channels to foresee it.
    smallest_visible_loss: dict[str, float] | None
    enough_channels: int

    @property
    def not_observable(self) -> list[str] | None:
        losses = self.smallest_visible_loss
        return None if losses is None else [member for member, loss in losses.items() if loss > OBSERVABLE_LOSS]

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"not_observable": self.not_observable}

    def __str__(self) -> str:
        table = f"[sensors]\naccelerometers = {json.dumps(self.sensors, ensure_ascii=False)}\n"
        if self.smallest_visible_loss is None:
            return table + (
                f"# This bridge needs {self.enough_channels} channels to tell traffic from damage. With fewer, many "
                "members may be not observable,\n# and only a diagnosis can say which."
            )
        return table + (
            f"# In {_PASSAGES} simulated passages against {_PASSAGES} baseline ones, these show a loss of "
            f"{np.median(list(self.smallest_visible_loss.values())):.0%} in the median member.\n"
            f"# Not observable: {', '.join(self.not_observable or ()) or 'none'}"
        )


@one_blas_thread()
def propose_sensors(
    bridge: str | Path | None, count: int, *, single_axis: bool = False, rate: float = 1000
) -> Proposal:
    """Where to put `count` accelerometers, triaxial unless `single_axis`. Any node may be chosen."""
    recipe = _with_every_sensor(make_recipe(bridge, rate=rate))
    structure = structure_of(recipe.model, recipe.samples, recipe.rate)
    channels = np.array(recipe.model.accelerometers.names)[structure.moving]
    owners = channels if single_axis else np.array([name.rpartition(".")[0] for name in channels])
    candidates = {owner: np.flatnonzero(owners == owner) for owner in dict.fromkeys(owners.tolist())}
    if not 1 <= count <= len(candidates):
        raise InputError(f"--count: {count} is not possible. This bridge has room for 1 to {len(candidates)} sensors.")

    case = Case(0, np.ones(structure.members), _PASSAGES, _PASSAGES)
    design, chosen = _Design(recipe, case), []
    with progress("Placing sensors", count) as advance:
        for _ in range(count):
            shortlist = sorted(candidates, key=lambda name: design.rough_cost(candidates[name]))[:_SHORTLIST]
            chosen.append(min(shortlist, key=lambda name: design.cost(candidates[name])))
            design.add(candidates.pop(chosen[-1]))
            advance(1)
    used, enough = channels[np.isin(owners, chosen)], enough_channels(recipe.model)
    if len(used) < enough:
        return Proposal(chosen, None, enough)
    case = case._replace(sensors=np.isin(recipe.model.accelerometers.names, used))
    visible = Fitted(recipe, *case.records(recipe)).features()["visible_loss"][0].astype(float).round(3)
    return Proposal(chosen, dict(zip(recipe.bridge.members, visible.tolist(), strict=True)), enough)


def _with_every_sensor(recipe: Recipe) -> Recipe:
    sensors = recipe.bridge.sensors.model_copy(update={"accelerometers": None})
    return recipe.model_copy(update={"bridge": recipe.bridge.model_copy(update={"sensors": sensors})})


class _Design:
    """The information on the members' stiffness as channels are added.

    For each sampled motion, a channel reads H·f + J·δ plus unit noise, with the loads f unknown. Each new channel is
    a Kalman step on f, which leaves in the other channels' H and J only what it has not told already.
    """

    def __init__(self, recipe: Recipe, case: Case) -> None:
        structure = structure_of(recipe.model, recipe.samples, recipe.rate)
        spectra = structure.spectra_of(case._replace(baseline=0).records(recipe)[0], structure.moving)
        at = linearise(structure, as_built(structure, len(structure.moving)).mean, spectra)
        likelihood = Likelihood(at, spectra)
        for _ in range(3):
            likelihood = Likelihood(at, spectra, likelihood.better_levels(1))
        samples = np.clip(_VALUES // (len(structure.moving) * structure.members), _FEWEST_SAMPLES, _SAMPLES)
        sampler = Sampler(likelihood, None, seed=0)
        bands, weight = sampler.choose(int(samples))
        columns = sampler.columns(bands)
        motions = likelihood.transfer.motion(columns, sampler.loads(columns))

        self._transfer = likelihood.transfer.matrices[bands]  # sample, channel, load
        self._slopes = np.empty((*self._transfer.shape[:2], structure.members), np.complex64)
        for sample, band in enumerate(bands):
            forces = rotate(structure.by_member, at.member_rows * rotate(at.member_rows, motions[:, sample, None]))
            change = forces.T * at.adjoint_flexibility[:, band, None].conj() * np.float32(np.sqrt(weight[sample]))
            self._slopes[sample] = rotate(at.outputs, change)
        self._information = np.full(structure.members, _OTHERS**-2)  # the diagonal alone
        self._covariance = np.diag(1 / self._information)

    def rough_cost(self, channels: Int[np.ndarray, " axis"]) -> float:
        """As `cost`, but blind to members that are mistaken for each other."""
        return _cost(1 / (self._information + _power(self._told(channels))))

    def cost(self, channels: Int[np.ndarray, " axis"]) -> float:
        return _cost(np.diag(self._covariance) - (self._narrowing(self._told(channels)) ** 2).sum(axis=0))

    def add(self, channels: Int[np.ndarray, " axis"]) -> None:
        """Condition on these channels, in Andrews's square-root form."""
        reads, root, told = self._transfer[:, channels], self._root(channels), self._told(channels)
        narrowing = self._narrowing(told)
        self._information += _power(told)
        self._covariance -= narrowing.T @ narrowing
        gains = self._transfer @ np.linalg.solve(root, reads).conj().mT.astype(np.complex64)
        self._transfer -= gains @ np.linalg.solve(root + np.eye(len(channels)), reads).astype(np.complex64)
        for slopes, gain, slope in zip(self._slopes, gains, told, strict=True):  # in turn, to spare memory
            slopes -= gain @ slope

    def _root(self, channels: Int[np.ndarray, " axis"]) -> Complex[np.ndarray, "sample axis axis"]:
        """Of the covariance that the unknown loads and the noise give these channels."""
        reads = self._transfer[:, channels].astype(complex)
        return np.linalg.cholesky(reads @ reads.conj().mT + np.eye(len(channels)))

    def _told(self, channels: Int[np.ndarray, " axis"]) -> Told:
        return np.linalg.inv(self._root(channels)).astype(np.complex64) @ self._slopes[:, channels]

    def _narrowing(self, told: Told) -> Float[np.ndarray, "row member"]:
        """A root of what the members' covariance would lose (Woodbury's identity)."""
        rows = np.concatenate([told.real, told.imag], dtype=float).reshape(-1, told.shape[-1])
        if len(rows) > rows.shape[1]:
            rows = np.asarray(np.linalg.qr(rows, "r"))
        spread = rows @ self._covariance
        return solve_triangular(np.linalg.cholesky(spread @ rows.T + np.eye(len(rows))), spread, lower=True)


def _power(told: Told) -> Float[np.ndarray, " member"]:
    return (told.real**2 + told.imag**2).sum(axis=(0, 1))


def _cost(variance: Float[np.ndarray, " member"]) -> float:
    """The mean log scatter of a member without its own prior. A member that no sensor sees counts as scatter 3."""
    own = np.maximum(1 / variance - _OTHERS**-2, 0)
    return float(np.log(1 / (own + 0.1) + _ENOUGH**2).mean())
