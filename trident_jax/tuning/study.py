"""A study's folder: a record and a run for each trial, the best run, and TensorBoard logs."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from sim.errors import InputError
from sim.schema import Schema
from trident_jax.progress import say
from trident_jax.storage import Format, UnfinishedError, read_json, require_space, write_json
from trident_jax.training.run import BEST_TRIAL, RUN, TRIALS, check_run

STUDY = Format("study", 1, "trident tune")
METRIC = "nagma"


class Trial(Schema):
    number: int  # from 1
    point: tuple[float, ...]  # in the unit cube
    hyperparameters: dict[str, int | float]  # what the point stands for
    outcome: Literal["pending", "finished", "diverged"] = "pending"
    nagma: float | None = None  # on validation data, of the epoch that its run kept
    epochs: int = 0
    seconds: float = 0.0

    @property
    def name(self) -> str:
        return f"trial-{self.number:03d}"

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
        wanted, study = STUDY.open(folder)["trials"], cls(Path(folder))
        if len(study.ended) < wanted:
            raise InputError(f"{study.folder / TRIALS}: a trial is missing. Repeat `{STUDY.command}` to restore it.")
        return study

    @property
    def trials(self) -> list[Trial]:
        return sorted(map(_read, self._records()), key=lambda trial: trial.number)

    @property
    def ended(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.outcome != "pending"]

    @property
    def best(self) -> Trial | None:
        return max((trial for trial in self.trials if trial.nagma is not None), key=lambda t: t.score, default=None)

    @property
    def best_run(self) -> Path:
        """A copy of the best trial's run, for `evaluate` and `diagnose`."""
        return self.folder / BEST_TRIAL

    def summary(self) -> dict[str, Any]:
        def flat(trial: Trial) -> dict[str, Any]:
            return trial.model_dump(exclude={"point", "hyperparameters"}) | trial.hyperparameters

        return {"best": self.best and flat(self.best), "trials": [flat(trial) for trial in self.trials]}

    def run_of(self, trial: Trial) -> Path:
        return self.folder / TRIALS / trial.name

    def logs_of(self, trial: Trial) -> Path:
        return self.folder / "tensorboard" / trial.name

    def record(self, trial: Trial) -> None:
        write_json(self.run_of(trial).with_suffix(".json"), trial.model_dump())

    def discard_damage(self) -> None:
        """Remove what is needed and cannot be read, so that the search makes it again. Spare runs may be missing."""
        for path in self._records():
            try:
                _read(path)
            except InputError:
                say(f"{path}: damaged, and is made again.")
                path.unlink()
        ended = {self.run_of(trial) for trial in self.ended}
        for run in (self.best_run, *(run for run in (self.folder / TRIALS).glob("trial-*/") if run not in ended)):
            _discard_if_damaged(run)
        if (best := self.best) and not self.best_run.exists():
            _discard_if_damaged(self.run_of(best))
            if not self.run_of(best).exists():
                self.record(Trial(number=best.number, point=best.point, hyperparameters=best.hyperparameters))

    def keep_best(self, best: Trial) -> None:
        """Copy the best trial's run, unless that is done. The copy appears whole or not at all."""
        run, copy = self.run_of(best), self.folder / f".{BEST_TRIAL}"
        if (
            self.best_run.exists()
            and RUN.open(self.best_run)["hyperparameters"].items() >= best.hyperparameters.items()
        ):
            return
        shutil.rmtree(copy, ignore_errors=True)
        require_space(self.folder, sum(file.stat().st_size for file in run.rglob("*")))
        shutil.copytree(run, copy)
        shutil.rmtree(self.best_run, ignore_errors=True)
        copy.rename(self.best_run)

    def _records(self) -> list[Path]:
        return list((self.folder / TRIALS).glob("trial-*.json"))


def _read(path: Path) -> Trial:
    return Trial.parse(read_json(path), path)


def _discard_if_damaged(run: Path) -> None:
    try:
        check_run(run)
    except UnfinishedError:
        pass
    except InputError:
        if run.exists():
            say(f"{run}: a file is missing or damaged, so this run is made again.")
            shutil.rmtree(run)
