"""`trident update` from a wrong model of the reference truss and OpenSeesPy's records, then Trident+ retrained."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from experiments.command import run_experiment
from experiments.independent import OpenSeesCase
from experiments.opensees import OpenSeesBridge
from experiments.plus import POOLED, Bench
from experiments.results import save_figures
from sim.assembly import Properties
from sim.bridge import Bridge
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.recipe import Recipe
from trident_jax.datasets.simulate import simulate
from trident_jax.devices import use_hardware
from trident_jax.mechanics.files import write_bridge
from trident_jax.planning.update import update
from trident_jax.records.record import Record
from trident_jax.training.train import train

ERROR = 0.15
MODES = 5


def mistaken(bridge: Bridge, seed: int) -> Bridge:
    """Each section's stiffness and each added mass independently up to 15% wrong."""
    generator, content = np.random.default_rng(seed), bridge.model_dump()
    materials: dict[str, Any] = {}
    for name, section in content["sections"].items():
        material = content["materials"][section["material"]]
        materials[name] = material | {"E": material["E"] * generator.uniform(1 - ERROR, 1 + ERROR)}
        section["material"] = name
    masses = {node: kg * generator.uniform(1 - ERROR, 1 + ERROR) for node, kg in bridge.masses.items()}
    return Bridge.model_validate(content | {"materials": materials, "masses": masses})


def sound_records(recipe: Recipe, count: int) -> list[Record]:
    """Noisy passages over the bridge exactly as its file describes it, at temperatures that average out."""
    draws = draw_passages(recipe, 0, np.arange(count), True)
    stiffness, mass, _ = draws.built
    exact = Properties(np.ones_like(stiffness), np.ones_like(mass), np.full(count, recipe.bridge.damping.ratio))
    draws = draws._replace(built=exact, temperature=np.linspace(0.95, 1.05, count))
    return OpenSeesCase(0, draws.left[0]).solve(recipe, draws)


def main(out: Annotated[Path, typer.Option(help="For the bridge files, data sets and run.")] = Path("out")) -> None:
    """Update four wrong models, retrain on the first, and write the figures."""
    use_hardware()
    truth = simulate(out=out / "field")
    recipe, trials = truth.recipe, []
    records, true_hz = sound_records(recipe, 20), OpenSeesBridge(recipe.bridge).frequencies(MODES)
    for seed in range(4):
        wrong, updated = out / f"wrong-{seed}.toml", out / f"updated-{seed}.toml"
        write_bridge(mistaken(recipe.bridge, seed), wrong, overwrite=True)
        result = update(wrong, records, updated, total_mass=recipe.model.mass_kg, overwrite=True)
        errors = (np.array(hz[:MODES]) / true_hz - 1 for hz in (result.before_hz, result.after_hz))
        trial = dict(zip(("error_before", "error_after"), (error.tolist() for error in errors), strict=True))
        trials.append(trial | {"passages": result.passages, "damping_ratio": result.damping_ratio})
    dataset = simulate(out / "updated-0.toml", out=out / "updated-data", passages=2640)
    run = train(dataset, out / "updated-plus", {"name": "plus", "cases": 120})
    pooled = Bench(run, truth).scores("pooled", 60, **POOLED)
    save_figures("update", {"true_hz": true_hz.tolist(), "trials": trials, "retrained_pooled": pooled})


if __name__ == "__main__":
    run_experiment(main)
