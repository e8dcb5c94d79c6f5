"""Trident+ beside the paper's network, on the test split: the table in docs/plus.md. All records are simulated.

Each part is kept in `--out` once it is done, so repeating the command resumes it.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from sklearn.linear_model import LogisticRegression

from experiments.command import run_experiment
from experiments.independent import OpenSeesCase
from experiments.large_bridge import continuous_truss
from experiments.results import save_figures
from experiments.train import paper_dataset
from sim.errors import InputError
from trident_jax.datasets.dataset import Dataset
from trident_jax.datasets.simulate import simulate
from trident_jax.devices import use_hardware
from trident_jax.features.cases import Case, CaseExamples, plain_case, structures
from trident_jax.mechanics.files import write_bridge
from trident_jax.networks.interface import Findings, Labels
from trident_jax.planning.sensors import propose_sensors
from trident_jax.storage import read_json, write_json
from trident_jax.training.metrics import score
from trident_jax.training.run import Run
from trident_jax.training.train import train

PONY = Path(__file__).parents[1] / "examples" / "pony.toml"
POOLED: dict[str, Any] = {"passages": 20, "baseline": 20}
SINGLES, POOLS = 400, 150  # test cases
Figures = dict[str, Any]


@dataclass
class Bench:
    """A run, and the data set whose test structures it is tried on."""

    run: Run
    dataset: Dataset

    def examine(self, name: str, count: int, change: Callable[[Case], Case], skip: int = 0) -> tuple[Findings, Labels]:
        recipe = self.dataset.recipe
        indices = structures(recipe, "test", skip + count)[skip:]
        examples = CaseExamples.of(
            self.dataset, name, count, lambda row: change(plain_case(recipe, indices[row])), self.run.recipe
        )
        return self.run.examine(examples)

    def scores(self, name: str, count: int, skip: int = 0, kind: type[Case] = Case, **changes: Any) -> Figures:
        findings, labels = self.examine(name, count, lambda case: kind(*case._replace(**changes)), skip)
        damaged, observable = np.asarray(labels.loss) > 0, np.asarray(findings.observable)
        missed = damaged & observable & ~np.asarray(findings.damaged_members)
        extra = {"not_observable": (~observable).mean(), "damaged_called_sound": missed.sum() / max(1, damaged.sum())}
        return (
            score(findings, labels) | {"damaged_members": int(damaged.sum())} | extra | _reliability(findings, damaged)
        )

    def at(self, nodes: list[str]) -> np.ndarray:
        return np.isin([node for node, _ in self.dataset.recipe.bridge.accelerometers], nodes)


@dataclass
class Study:
    out: Path

    @cached_property
    def field(self) -> Bench:
        dataset = simulate(out=self.out / "field")
        return Bench(train(dataset, self.out / "field-plus"), dataset)

    def one_passage(self) -> Figures:
        return self.field.scores("single", SINGLES) | {"calibration": self.field.run.calibration}

    def pooled(self) -> Figures:
        return self.field.scores("pooled", POOLS, **POOLED)

    def fewer_sensors(self) -> Figures:
        bench, nodes = self.field, self.field.dataset.recipe.model.nodes
        best = propose_sensors(None, len(nodes) // 2).sensors
        layouts = {"half": best, "quarter": best[: len(nodes) // 4]}
        return {
            name: bench.scores(name, POOLS, sensors=bench.at(layout), **POOLED) | {"sensors": layout}
            for name, layout in layouts.items()
        }

    def sound(self) -> Figures:
        """On structures that no other row uses."""
        left = np.ones(len(self.field.dataset.recipe.bridge.members))
        return {
            "one_passage": self.field.scores("sound", 1000, skip=1000, left=left),
            "pooled": self.field.scores("sound-pooled", 200, skip=2000, left=left, **POOLED),
        }

    def paper(self) -> Figures:
        dataset = paper_dataset(self.out / "paper-data")
        bench = Bench(train(dataset, self.out / "paper-plus", {"name": "plus", "cases": 240}), dataset)
        return bench.scores("single", SINGLES)

    def paper_race(self) -> Figures:
        return self._race(paper_dataset(self.out / "paper-data"), "paper", self.out / "paper-run", epochs=5)

    def field_race(self) -> Figures:
        return self._race(self.field.dataset, "field", self.out / "field-paper", epochs=1)

    def opensees(self) -> Figures:
        """Each row is repeated with our own solver on the same cases."""
        kinds = {"opensees": OpenSeesCase, "ours": Case}
        rows: dict[str, tuple[int, Figures]] = {"one_passage": (80, {}), "pooled": (3, POOLED)}
        return {
            row: {name: self.field.scores(f"{name}-{row}", count, kind=kind, **changes) for name, kind in kinds.items()}
            for row, (count, changes) in rows.items()
        }

    def second_bridge(self) -> Figures:
        dataset = simulate(PONY, out=self.out / "pony", passages=5280)
        bench = Bench(train(dataset, self.out / "pony-plus", {"name": "plus", "cases": 240}), dataset)
        return {"one_passage": bench.scores("single", 150), "pooled": bench.scores("pooled", 50, **POOLED)}

    def large_bridge(self) -> Figures:
        """The 360-node truss, trained with the defaults."""
        write_bridge(continuous_truss(), self.out / "large.toml", overwrite=True)
        dataset, run = simulate(self.out / "large.toml", out=self.out / "large", passages=528), self.out / "large-plus"
        training = _train_apart(dataset, run)
        bench, sound = Bench(Run.open(run), dataset), np.ones(len(dataset.recipe.bridge.members))
        return {
            "training": training,
            "one_passage": bench.scores("single", 16),
            "sound": bench.scores("sound", 12, skip=100, left=sound),
        }

    def smallest_loss(self) -> Figures:
        """Ten members at a time lose 4-99%, evenly in the logarithm. A logistic curve gives the 90% point."""

        def damage(case: Case) -> Case:
            generator, left = np.random.default_rng(case.structure), np.ones_like(case.left)
            left[generator.choice(len(left), 10, replace=False)] -= np.exp(
                generator.uniform(np.log(0.04), np.log(0.99), 10)
            )
            return case._replace(left=left)

        return {
            "one_passage": self._by_kind(*self.field.examine("losses", 160, damage)),
            "pooled": self._by_kind(*self.field.examine("losses-pooled", 60, lambda c: damage(c._replace(**POOLED)))),
        }

    def _by_kind(self, findings: Findings, labels: Labels) -> Figures:
        bridge, loss = self.field.dataset.recipe.bridge, np.asarray(labels.loss)
        level = [bridge.nodes[m.nodes[0]][2] == bridge.nodes[m.nodes[1]][2] for m in bridge.members.values()]
        kinds = np.array([member.section for member in bridge.members.values()], object)
        kinds[(kinds == "post") & level] = "cross strut"
        figures = {}
        for kind in dict.fromkeys(kinds):
            tried = (loss > 0) & (kinds == kind)
            smallest = _ninety_percent_point(loss[tried], np.asarray(findings.damaged_members)[tried])
            figures[kind] = {"loss": smallest if smallest < 1 else None, "members_tried": int(tried.sum())}
        return figures

    def _race(self, dataset: Dataset, name: str, paper_run: Path, epochs: int) -> Figures:
        """CPU time of a small Trident+ run from nothing, and of the paper's network up to its best epoch."""
        start = time.process_time()
        quick = train(dataset, self.out / f"{name}-quick", {"name": "plus", "cases": 64})
        seconds = time.process_time() - start
        try:
            paper = Run.open(paper_run)
        except InputError:
            paper = train(dataset, paper_run, "paper", epochs=epochs)
        examples = paper.design.examples(dataset, "test")
        inputs, labels = examples.read(np.arange(SINGLES))
        return {
            "plus": Bench(quick, dataset).scores("single", SINGLES) | {"cpu_seconds": seconds},
            "paper": score(paper.findings(inputs), labels)
            | {"cpu_seconds": paper.history[paper.best_epoch - 1].cpu_seconds}
            | {"validation_nagma": [epoch.validation_nagma for epoch in paper.history]},
        }


def _ninety_percent_point(loss: np.ndarray, found: np.ndarray) -> float:
    if found.all() or not found.any():
        return float(loss.min()) if found.all() else np.inf
    curve = LogisticRegression(C=100).fit(np.log(loss)[:, None], found)
    return float(np.exp((np.log(9) - curve.intercept_[0]) / curve.coef_[0, 0]))


def _train_apart(dataset: Dataset, run: Path) -> Figures:
    """The peak memory and the time of `trident train`. If it resumed, they are of the rest alone."""
    resumed = run.exists() or (dataset.folder / "features").exists()
    command = subprocess.Popen([sys.executable, "-m", "trident_jax", "train", dataset.folder, "--out", run])
    _, _, usage = os.wait4(command.pid, 0)
    used = {"peak_gb": usage.ru_maxrss * 1024 / 1e9, "cpu_minutes": (usage.ru_utime + usage.ru_stime) / 60}
    return used | {"resumed": resumed}


def _reliability(findings: Findings, damaged: np.ndarray) -> Figures:
    """By range of probability: how many members, their mean probability, and the share really damaged."""
    probability = np.asarray(findings.member_probability, float)
    bins = np.digitize(probability, [0.01, 0.1, 0.5, 0.9])
    rows = [(bins == i) for i in range(5)]
    return {"reliability": [[int(r.sum()), probability[r].mean(), damaged[r].mean()] for r in rows if r.any()]}


PARTS = (
    *("one_passage", "pooled", "fewer_sensors", "sound", "paper", "paper_race"),
    *("second_bridge", "opensees", "smallest_loss", "field_race", "large_bridge"),
)


def main(
    out: Annotated[Path, typer.Option(help="For the data sets, the runs and the finished parts.")] = Path("out"),
    only: Annotated[list[str] | None, typer.Option(help=f"Run only this part: {', '.join(PARTS)}.")] = None,
) -> None:
    """Train and test both networks, and write their figures."""
    use_hardware()
    study, kept = Study(out), {part: out / "plus-parts" / f"{part}.json" for part in PARTS}
    for part in only or PARTS:
        if part not in kept:
            raise InputError(f"--only: there is no part {part!r}. Choose among {', '.join(PARTS)}.")
        if not kept[part].exists():
            write_json(kept[part], getattr(study, part)())
    save_figures("plus", {part: read_json(path) for part, path in kept.items() if path.exists()})


if __name__ == "__main__":
    run_experiment(main)
