"""What faulty sensors, overlapping vehicles and trends do to the verdict: `python -m experiments.screening`.

All records are simulated. The shipped network judges both bridges, since its weights know no bridge.
"""

import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from experiments.command import run_experiment
from experiments.results import save_figures
from experiments.sensor_faults import CHANNEL_FAULTS, RECORD_FAULTS, Fault
from sim.errors import InputError
from trident_jax.datasets.draws import Draws, draw_passages
from trident_jax.datasets.recipe import make_recipe
from trident_jax.datasets.solve import records
from trident_jax.devices import keep_compilations
from trident_jax.diagnosis.diagnose import diagnose
from trident_jax.hardware import one_blas_thread
from trident_jax.progress import say
from trident_jax.records.record import Record
from trident_jax.screening.survey import Surveyor
from trident_jax.screening.typical import moving_channels
from trident_jax.training.run import Run
from trident_jax.training.steps import take_apart

BRIDGES = {"reference truss": None, "pony truss": Path(__file__).parents[1] / "examples" / "pony.toml"}
FIRST = 2_000_000  # structures from here on are in no data set, and no limit was set by them


@dataclass
class Trial:
    """A bridge, with sensors at so many `nodes`, chosen anew for each record, or at all of them."""

    run: Run
    surveyor: Surveyor
    nodes: int | None = None
    first: int = FIRST

    def sensed(self, draws: Draws) -> Iterator[Record]:
        recipe = self.run.recipe
        for row, structure in enumerate(draws.structure):
            (record,) = records(recipe, draws.take(slice(row, row + 1)))
            nodes = set(np.random.default_rng(structure).permutation(recipe.model.nodes)[: self.nodes])
            channels = tuple(name for name in moving_channels(recipe) if name[:-2] in nodes)
            yield replace(record, channels=channels, values=record.arranged(channels)[0])

    def draw(self, count: int, **options: Any) -> Draws:
        return draw_passages(self.run.recipe, self.first + np.arange(count), **options)

    def good_sensors(self, count: int) -> dict[str, Counter[str]]:
        """What the checks cost where nothing is wrong with the sensors."""
        damaged = self.draw(count)
        states = {"sound": 1.0, "damaged": damaged.left, "99% losses": np.where(damaged.left < 1, 0.01, 1.0)}
        outcomes: dict[str, Counter[str]] = {name: Counter() for name in states}
        for name, left in states.items():
            for record in self.sensed(damaged._replace(left=left * np.ones_like(damaged.left))):
                outcomes[name][self.cost(record)] += 1
        return outcomes

    def cost(self, record: Record) -> str:
        try:
            return "whole" if len(diagnose(self.run, record).channels) == len(record.channels) else "lost a channel"
        except InputError:
            return "refused"

    def faulty_sensors(self, count: int) -> dict[str, Counter[str]]:
        sound, random = list(self.sensed(self.draw(count, sound=True))), np.random.default_rng(1)
        faults = (CHANNEL_FAULTS | RECORD_FAULTS).items()
        return {name: Counter(self.outcome(record, fault, random) for record in sound) for name, fault in faults}

    def outcome(self, record: Record, fault: Fault, random: np.random.Generator) -> str:
        """Named: every spoilt channel is left out, so that what remains is a sound record."""
        record, spoilt = fault(record, random)
        found = self.surveyor.survey(record).passages
        if found and {self.surveyor.store.channels[i] for i in found[0].faults} >= set(spoilt):
            return "named"
        return self.verdict([record], spoilt) if found else "refused"

    def verdict(self, given: list[Record], spoilt: Collection[str] = ()) -> str:
        try:
            found = diagnose(self.run, given)
        except InputError:
            return "refused"
        if found.damaged_members or found.damaged_lately:
            return "alarm" if found.damaged_members else "alarm lately"
        return "named" if spoilt and set(spoilt).isdisjoint(found.channels) else "no alarm"

    def overlaps(self, count: int) -> Counter[str]:
        """A second vehicle enters the sound bridge before the first is half way."""
        recipe, leader = self.run.recipe, self.draw(count, sound=True)
        leader = leader._replace(lead_in=0 * leader.lead_in)
        delay = np.linspace(0, 0.5, count) * recipe.model.lanes.length[leader.lane] / leader.speed
        follower = self.draw(count, repeat=1, sound=True)
        follower = follower._replace(lead_in=delay, noise=0 * leader.noise, temperature=leader.temperature)
        pairs = zip(self.sensed(leader), self.sensed(follower), strict=True)
        return Counter(self.verdict([replace(one, values=one.values + other.values)]) for one, other in pairs)

    def dated(self, count: int, days: int = 4) -> Counter[str]:
        """The whole verdict on a sound bridge that is recorded for a passage a day."""
        outcomes: Counter[str] = Counter()
        for structure in self.first + np.arange(count):
            daily = self.sensed(draw_passages(self.run.recipe, structure, np.arange(days), sound=True))
            start = datetime(2024, 3, 1)
            outcomes[self.verdict([replace(one, start=start + timedelta(day)) for day, one in enumerate(daily)])] += 1
        return outcomes


def shipped_run_on(bridge: Path | None) -> Run:
    run, recipe = Run.open("reference"), make_recipe(bridge)
    structure, _ = take_apart(nnx.eval_shape(lambda: run.design.build(recipe, nnx.Rngs(0))))
    return replace(run, recipe=recipe, structure=structure) if bridge else run


@one_blas_thread()
def main(good: int = 50, faulty: int = 15, overlaps: int = 40, dated: int = 50) -> None:
    """The options are the numbers of structures in each part."""
    keep_compilations()
    figures: dict[str, Any] = {}
    for name, bridge in BRIDGES.items():
        run = shipped_run_on(bridge)
        with closing(Surveyor(run.recipe)) as surveyor:
            every, ten = Trial(run, surveyor), Trial(run, surveyor, nodes=10)
            for layout, trial in (("every node", every), ("ten nodes", ten)):
                found = {"good sensors": trial.good_sensors(good), "faulty sensors": trial.faulty_sensors(faulty)}
                figures[f"{name}, {layout}"] = found
            figures[name] = {"overlapping vehicles": every.overlaps(overlaps), "dated records": every.dated(dated)}
        say(f"{name}: {figures[name]}")
    save_figures("screening", figures | {"cpu_seconds": round(time.process_time())})


if __name__ == "__main__":
    run_experiment(main)
