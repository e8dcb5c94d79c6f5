"""The commands that the sweep puts through every fault, with their small inputs."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from experiments.logger_files import write_passages
from experiments.workbench import Maker
from trident_jax.datasets.dataset import Dataset
from trident_jax.features.mel import MelSettings
from trident_jax.features.mel_cache import mel_cache
from trident_jax.storage import Format
from trident_jax.traffic.exports import STANDIN, WAVEFORMS, exporting
from trident_jax.traffic.site.stored import Site
from trident_jax.training.evaluation import evaluate
from trident_jax.training.run import Run
from trident_jax.tuning.study import Study


@dataclass(frozen=True)
class Row:
    line: str
    out: str  # the output's name
    read: Callable[[Path], object] = Path.read_bytes  # what a user gets from the output, to compare
    copy_of: str | None = None  # the input that the output starts as, for a command that adds to its input
    midway: str | None = None  # a file that exists only while the command is unfinished: that state is damaged too


def _digest(tree: Any) -> str:
    return hashlib.sha256(b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree))).hexdigest()


def _dataset(folder: Path) -> str:
    dataset = Dataset.open(folder)
    return _digest([dataset.table(), mel_cache(dataset, MelSettings()).read(np.arange(dataset.recipe.passages))])


def _run(folder: Path) -> object:
    run = Run.open(folder)
    return _digest(run.weights), run.calibration, [epoch.validation_loss for epoch in run.history]


def _study(folder: Path) -> object:
    return [(trial.point, trial.nagma) for trial in Study.open(folder).trials], _run(folder)


def _scores(folder: Path) -> object:
    return evaluate(next(path / "inputs" / "run" for path in folder.parents if (path / "inputs").is_dir()), folder)


def _site(folder: Path) -> object:
    site = Site.open(folder)
    return site.ledger().to_csv(), _digest([fit.lines.values for fit in site.scale.lanes.values()])


def _export(kind: Format, folder: Path) -> object:
    with exporting(kind, folder, kind.open(folder), overwrite=False):
        return {file.name: file.read_bytes() for file in folder.rglob("[!.]*.csv")}


_PAPER = "--model paper --hidden 2 --widths 2 --batch 4"
INPUTS: dict[str, Maker] = {
    "data": "simulate --conditions paper --passages 200 --rate 100 --out {out}",
    "bare": "simulate --conditions paper --passages 200 --rate 100 --no-mel --out {out}",
    "field": "simulate {examples}/pony.toml --passages 12 --rate 100 --out {out}",
    "run": f"train {{data}} {_PAPER} --epochs 1 --out {{out}}",
    "records": partial(write_passages, count=3),
    "trucks": "traffic simulate --trucks 60 --out {out}",
    "site": "traffic calibrate {trucks}/wim.csv {trucks}/strain --out {out}",
}
ROWS = {
    "bridge": Row("bridge {examples}/pony.toml --plot {out}", "modes.png"),
    "respond": Row("respond {examples}/pony.toml {examples}/passage.toml --out {out}", "record.csv"),
    "simulate": Row("simulate --conditions paper --passages 600 --rate 100 --out {out}", "data", _dataset),
    "train-paper": Row(
        f"train {{data}} {_PAPER} --epochs 6 --patience 6 --checkpoint-seconds 0 --out {{out}}",
        "run",
        _run,
        midway="checkpoints/position.json",
    ),
    "train-plus": Row(
        "train {out} --cases 4 --epochs 6 --checkpoint-seconds 0 --out {out}/run",
        "data",
        lambda data: _run(data / "run"),
        copy_of="field",
    ),
    "evaluate": Row("evaluate {run} {out}", "data", _scores, copy_of="bare"),
    "tune": Row(f"tune {{data}} {_PAPER} --epochs 1 --trials 2 --no-dashboard --out {{out}}", "study", _study),
    "diagnose": Row("diagnose reference {records} --report {out}", "report.html"),
    "traffic-simulate": Row("traffic simulate --trucks 60 --out {out}", "trucks", partial(_export, STANDIN)),
    "traffic-calibrate": Row("traffic calibrate {trucks}/wim.csv {trucks}/strain --out {out}", "site", _site),
    "traffic-waveform": Row(
        "traffic waveform {site} {trucks}/wim.csv --out {out}", "waveforms", partial(_export, WAVEFORMS)
    ),
    "traffic-report": Row("traffic report {site} --out {out}", "report.html"),
}
