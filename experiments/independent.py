"""Field records from an independent solver: OpenSeesPy at a fine step, then low-passed, with our sensors' errors."""

import threading

import jax
import numpy as np
from scipy.signal import resample_poly

from experiments.opensees import OpenSeesBridge
from sim.units import GRAVITY
from trident_jax.datasets.draws import Draws
from trident_jax.datasets.recipe import Recipe
from trident_jax.datasets.solve import Setting, loads_at
from trident_jax.features.cases import Case
from trident_jax.records.record import Record

SUBSTEPS = 4
_one_at_a_time = threading.Lock()  # OpenSees has one model a process


class OpenSeesCase(Case):
    """The same structure, vehicles and road as our own solver's case."""

    def solve(self, recipe: Recipe, draws: Draws) -> list[Record]:
        return [opensees_record(recipe, jax.tree.map(lambda leaf, i=i: leaf[i], draws)) for i in range(draws.size)]


def opensees_record(recipe: Recipe, draw: Draws) -> Record:
    """Of one passage. Temperature acts on the members alone."""
    model, dt = recipe.model, 1 / (SUBSTEPS * recipe.rate)
    loads = np.asarray(_loads(Setting.of(recipe), draw), float)
    with _one_at_a_time:
        fine = OpenSeesBridge(
            recipe.bridge,
            stiffness=dict(zip(model.members, np.asarray(draw.properties.stiffness) * draw.temperature, strict=True)),
            mass=dict(zip(model.nodes, np.asarray(draw.built.mass), strict=True)),
            damping=float(np.asarray(draw.built.damping)),
        ).accelerations(dict(zip([model.nodes[node] for node in model.lanes.nodes], loads.T, strict=True)), dt)
    values = resample_poly(fine, 1, SUBSTEPS, axis=0)[: recipe.samples] * draw.gains
    deviation = draw.noise * 1e-6 * GRAVITY * np.sqrt(recipe.rate / 2) * ~model.accelerometers.restrained
    values += deviation * np.random.default_rng(draw.noise_key).standard_normal(values.shape)
    return Record(f"OpenSees {draw.passage}.{draw.repeat}", model.accelerometers.names, values, recipe.rate)


@jax.jit(static_argnums=0)
def _loads(setting: Setting, draw: Draws) -> jax.Array:
    return loads_at(setting, draw, np.arange(SUBSTEPS * (setting.samples + 16)) / (SUBSTEPS * setting.rate))
