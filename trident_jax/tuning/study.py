"""A study's folder: a record and a run for each trial, the best run, and TensorBoard logs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from sim.schema import Schema
from trident_jax.storage import Format, read_json, write_json
from trident_jax.tuning.space import decode

STUDY = Format("study", 1, "trident tune")


class Trial(Schema):
    number: int  # from 1
    point: tuple[float, ...]  # in the unit cube
    outcome: Literal["pending", "finished", "diverged"] = "pending"
    nagma: float | None = None  # on validation data, of the epoch that its run kept
    epochs: int = 0
    seconds: float = 0.0

    @property
    def name(self) -> str:
        return f"trial-{self.number:03d}"

    @property
    def hyperparameters(self) -> dict[str, float]:
        return decode(self.point)

    @property
    def options(self) -> str:
        """The hyperparameters as `trident train` takes them."""
        return " ".join(f"--{name.replace('_', '-')} {value:g}" for name, value in self.hyperparameters.items())

    @property
    def score(self) -> float:
        """What the search maximises. A trial without a network scores as constant predictions do."""
        return self.nagma or 0.0

    def __str__(self) -> str:
        nagma = "" if self.nagma is None else f", validation NAGMA {self.nagma:.2f}"
        return f"Trial {self.number} {self.outcome}{nagma}: {self.options}"


@dataclass(frozen=True)
class Study:
    folder: Path

    @classmethod
    def open(cls, folder: str | Path) -> "Study":
        STUDY.open(folder)
        return cls(Path(folder))

    @property
    def trials(self) -> list[Trial]:
        stored = (Trial.parse(read_json(path), path) for path in (self.folder / "trials").glob("trial-*.json"))
        return sorted(stored, key=lambda trial: trial.number)

    @property
    def best(self) -> Trial | None:
        return max((trial for trial in self.trials if trial.nagma is not None), key=lambda t: t.score, default=None)

    @property
    def best_run(self) -> Path:
        """A copy of the best trial's run, for `evaluate` and `diagnose`."""
        return self.folder / "best"

    def summary(self) -> dict[str, Any]:
        trials = [trial.model_dump(exclude={"point"}) | trial.hyperparameters for trial in self.trials]
        return {"best": self.best and trials[self.best.number - 1], "trials": trials}

    def run_of(self, trial: Trial) -> Path:
        return self.folder / "trials" / trial.name

    def logs_of(self, trial: Trial) -> Path:
        return self.folder / "tensorboard" / trial.name

    def record(self, trial: Trial) -> None:
        write_json(self.run_of(trial).with_suffix(".json"), trial.model_dump())
