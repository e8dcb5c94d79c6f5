"""`update`: a bridge file matched to records of the sound bridge.

Accelerations under unknown loads fix only stiffness over mass, so the total mass is taken as known.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from sim.bridge import Bridge
from sim.errors import InputError
from sim.host import lowest_modes, mode_solver
from sim.model import Model, build_model
from trident_jax.datasets.recipe import Recipe, make_recipe
from trident_jax.fitting.fit import Belief, as_built, fit, most_misfit
from trident_jax.fitting.structure import DAMPING, LEAST_DAMPING, TEMPERATURE, Structure
from trident_jax.hardware import one_blas_thread
from trident_jax.mechanics.files import write_bridge
from trident_jax.progress import progress
from trident_jax.records.channels import ChannelMap
from trident_jax.records.record import Record
from trident_jax.screening.omissions import Omission
from trident_jax.screening.survey import Records, Surveyor
from trident_jax.storage import require_new
from trident_jax.tables import DateOrder

_ROUNDS = 2  # the second starts from the first one's bridge, so that the fit's approximations vanish
_DOUBT = 0.15  # of a section's stiffness, an added mass, and the springs
_DAMPING_DOUBT = 0.7
_MODES = 10  # reported
_DIGITS = 5


@dataclass(frozen=True)
class Update:
    bridge: Bridge
    before_hz: list[float]
    after_hz: list[float]
    measured_hz: list[float]  # of a freer fit, in which every member has its own stiffness
    stiffness: dict[str, float]  # factor, by section
    damping_ratio: float
    passages: int
    left_out: tuple[Omission, ...]

    def as_json(self) -> dict[str, Any]:
        frequencies = {f"frequencies_{name}": getattr(self, name) for name in ("before_hz", "after_hz", "measured_hz")}
        figures = {name: getattr(self, name) for name in ("stiffness", "damping_ratio", "passages")}
        return frequencies | figures | {"left_out": [omission._asdict() for omission in self.left_out]}

    def __str__(self) -> str:
        rows = enumerate(zip(self.before_hz, self.after_hz, self.measured_hz, strict=True), 1)
        return "\n".join(
            [
                f"Fitted to {self.passages} passage(s) of the sound bridge. Frequencies in Hz:",
                "mode    before     after  measured",
                *(f"{mode:4}" + "".join(f"{hz:10.3f}" for hz in row) for mode, row in rows),
                *(f"Stiffness of section {name!r}: x {factor:.3f}" for name, factor in self.stiffness.items()),
                f"Damping ratio: {self.damping_ratio:.4f}",
            ]
        )


def update(
    bridge: str | Path,
    records: Records,
    out: str | Path | None = None,
    *,
    total_mass: float | None = None,
    channels: ChannelMap | str | Path | None = None,
    dates: DateOrder | None = None,
    rate: float = 1000,
    overwrite: bool = False,
) -> Update:
    """Fit each section's stiffness, each added mass, the springs and the damping, and write the new file to `out`.

    `total_mass` (kg) defaults to the file's own. `rate` (Hz) is that of the run to be trained.
    """
    if out:
        require_new(out, overwrite)
    recipe = make_recipe(bridge, rate=rate)
    original = model = _with_total_mass(recipe.model, total_mass, bridge)
    with closing(Surveyor(recipe, channels, dates)) as surveyor:
        passages, left_out = surveyor.pooled(surveyor.survey_all(records))
        with progress("Fitting the model", _ROUNDS) as advance:
            for _ in range(_ROUNDS):
                model, measured = _improve(model, recipe, passages, bridge)
                advance(1)
    before, after = (lowest_modes(one, _MODES)[0].tolist() for one in (recipe.model, model))
    stiffness = {name: _modulus(model.bridge, name) / _modulus(original.bridge, name) for name in model.bridge.sections}
    ratio = model.bridge.damping.ratio
    result = Update(
        model.bridge, before, after, measured[: len(after)], stiffness, ratio, len(passages), tuple(left_out)
    )
    if out:
        write_bridge(result.bridge, out, comment=str(result), origin=Path(bridge), overwrite=overwrite)
    return result


@one_blas_thread()
def _improve(model: Model, recipe: Recipe, passages: Sequence[Record], source: object) -> tuple[Model, list[float]]:
    structure = Structure(model, recipe.samples, recipe.rate)
    spectra = structure.spectra_of(passages, structure.channels_of(passages))
    found = fit(structure, spectra, _doubts(structure, len(spectra.channels)), damage=False)
    if found.misfit > most_misfit(model, len(spectra.channels)):
        raise InputError(
            f"{source}: no stiffness and masses near this file's explain the records. Check its supports, releases "
            "and lanes, the channels' nodes and axes, and that the bridge was sound."
        )
    stiffness, mass, overall, _ = structure.split(found.belief.mean)
    eigenvalues, _ = mode_solver(model).solve(np.exp(stiffness), np.exp(mass), _MODES)
    measured = np.sqrt(eigenvalues * np.exp(overall[TEMPERATURE])) / (2 * np.pi)

    content = model.bridge.model_dump(exclude_unset=True)
    for name, members in zip(model.bridge.sections, _sections(model).T, strict=True):
        if members.any():
            _stiffen(content, name, np.exp(overall[TEMPERATURE] + stiffness[members].mean()))
    for springs in content.get("springs", {}).values():
        springs.update({direction: _tidy(k * np.exp(overall[TEMPERATURE])) for direction, k in springs.items()})
    gained = dict(zip(model.nodes, _node_masses(model)[0] * np.expm1(mass), strict=True))
    content["masses"] = {node: _tidy(max(0, kg + gained[node])) for node, kg in model.bridge.masses.items()}
    ratio = max(model.bridge.damping.ratio, LEAST_DAMPING) * np.exp(overall[DAMPING])
    content["damping"]["ratio"] = _tidy(ratio)
    improved = build_model(Bridge.parse(content, f"{source}, as updated"), source)
    return _with_total_mass(improved, model.mass_kg if model.bridge.masses else None, source), measured.tolist()


def _doubts(structure: Structure, channels: int) -> Belief:
    """The scatter as built, and on top of it doubt in all that the file lets a fit change."""
    model, belief = structure.model, as_built(structure, channels)
    members, nodes, overall, _ = structure.split(np.arange(len(belief.mean)))
    covariance, sections = np.diag(1 / np.diag(belief.precision)), _sections(model).astype(float)
    covariance[np.ix_(members, members)] += _DOUBT**2 * sections @ sections.T

    # A factor on everything, taken off the members again, is a factor on the springs alone.
    springs = np.zeros(len(belief.mean))
    springs[members], springs[overall[TEMPERATURE]] = -1, 1
    covariance[overall[TEMPERATURE], overall[TEMPERATURE]] = 1e-6
    covariance += bool(model.bridge.springs) * (2 * _DOUBT) ** 2 * np.outer(springs, springs)
    covariance[overall[DAMPING], overall[DAMPING]] = _DAMPING_DOUBT**2

    whole, added = _node_masses(model)
    variance = (_DOUBT * added / np.maximum(whole, 1e-9)) ** 2 + 0.005**2
    shared = variance * whole  # conditioned on the total
    covariance[np.ix_(nodes, nodes)] = np.diag(variance) - 0.9999 * np.outer(shared, shared) / (shared @ whole)
    return belief._replace(precision=np.linalg.inv(covariance))


def _sections(model: Model) -> np.ndarray:
    """Which member (row) has which section (column)."""
    return np.array([member.section for member in model.bridge.members.values()])[:, None] == list(
        model.bridge.sections
    )


def _node_masses(model: Model) -> tuple[Float[np.ndarray, " node"], Float[np.ndarray, " node"]]:
    """kg at each node: in all, and of that the added mass."""
    added = model.node_mass[:, 0, 0]
    halves = model.member_mass[:, ::6, ::6].sum(axis=2)
    return added + np.bincount(model.ends.ravel(), halves.ravel(), len(added)), added


def _stiffen(content: dict[str, Any], section: str, factor: float) -> None:
    """Through a material of the section's own, since a change of its area would change its mass."""
    materials, sections = content["materials"], content["sections"]
    shared = name = sections[section]["material"]
    if sum(other["material"] == shared for other in sections.values()) > 1:
        while name in materials:
            name += f"-{section}"
    materials[name] = materials[shared] | {"E": _tidy(materials[shared]["E"] * factor)}
    sections[section]["material"] = name


def _with_total_mass(model: Model, total: float | None, source: object) -> Model:
    if total is None:
        return model
    added = sum(model.bridge.masses.values())
    factor = 1 + (total - model.mass_kg) / added if added else 0.0
    if not 0.2 < factor < 5:
        raise InputError(
            f"{source}: weighs {model.mass_kg:,.0f} kg, of which {added:,.0f} kg is in [masses], so those cannot be "
            f"scaled to a total of {total:,.0f} kg. Give --total-mass in kg, or correct the file's masses."
        )
    masses = {node: _tidy(kg * factor) for node, kg in model.bridge.masses.items()}
    return build_model(model.bridge.model_copy(update={"masses": masses}), source)


def _modulus(bridge: Bridge, section: str) -> float:
    return bridge.materials[bridge.sections[section].material].E


def _tidy(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")
