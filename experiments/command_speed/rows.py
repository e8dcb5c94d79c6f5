"""The commands that are timed, and their inputs."""

import shutil
from functools import partial
from pathlib import Path
from typing import NamedTuple

from experiments.large_bridge import continuous_truss
from experiments.logger_files import write_passages, write_traffic
from experiments.workbench import EXAMPLES, Maker
from trident_jax.mechanics.files import REFERENCE_TRUSS, write_bridge


class Row(NamedTuple):
    sizes: str  # of the two inputs, in words
    small: str
    large: str
    suffix: str = ""  # of the output

    @classmethod
    def of(cls, sizes: str, line: str, small: object, large: object, suffix: str = "") -> "Row":
        """From one command line with a `%s` for what differs."""
        return cls(sizes, line % small, line % large, suffix)


def _long_passage(path: Path) -> None:
    path.write_text((EXAMPLES / "passage.toml").read_text().replace("duration = 3.5", "duration = 35"))


INPUTS: dict[str, Maker] = {
    "short_toml": lambda path: write_bridge(continuous_truss(8, 2), path),
    "long_toml": lambda path: write_bridge(continuous_truss(54, 3), path),
    "slow_toml": _long_passage,
    "paper1": "simulate --conditions paper --passages 128 --out {out}",
    "paper10": "simulate --conditions paper --passages 1280 --out {out}",
    "pony": "simulate {examples}/pony.toml --passages 200 --rate 200 --out {out}",
    "field1": "simulate --passages 4 --seed 7 --out {out}",
    "field10": "simulate --passages 40 --seed 7 --out {out}",
    "truss_toml": partial(shutil.copy, REFERENCE_TRUSS),
    "damaged1": partial(write_passages, count=2),
    "damaged10": partial(write_passages, count=20),
    "sound1": partial(write_passages, count=2, sound=True),
    "sound10": partial(write_passages, count=20, sound=True),
    "logged1_csv": partial(write_traffic, count=2),
    "logged10_csv": partial(write_traffic, count=20),
    "trucks1": "traffic simulate --trucks 1000 --out {out}",
    "trucks10": "traffic simulate --trucks 10000 --start 2013-03 --seed 1 --out {out}",
    "site1": "traffic calibrate {trucks1}/wim.csv {trucks1}/strain --out {out}",
    "site10": "traffic calibrate {trucks10}/wim.csv {trucks10}/strain --out {out}",
    "history": "traffic calibrate {trucks1}/wim.csv {trucks1}/strain --out {out}",
}
_TRUCKS, _BOTH = (
    "1,000 and 10,000 trucks",
    ("{trucks1}/wim.csv {trucks1}/strain", "{trucks10}/wim.csv {trucks10}/strain"),
)
_NARROW = "--model paper --hidden 16 --widths 32,32"
ROWS = {
    "bridge": Row.of("32 and 324 nodes", "bridge %s --plot {out}", "{short_toml}", "{long_toml}", ".png"),
    "respond": Row.of(
        "3.5 and 35 s",
        "respond {examples}/pony.toml %s --out {out}",
        "{examples}/passage.toml",
        "{slow_toml}",
        ".csv",
    ),
    "simulate": Row.of("52,800 and 528,000 passages", "simulate --passages %s --out {out}", 52_800, 528_000),
    "simulate-paper": Row.of(
        "40 passages, 32 and 324 nodes",
        "simulate %s --conditions paper --passages 40 --out {out}",
        "{short_toml}",
        "{long_toml}",
    ),
    "train": Row.of("4 and 40 cases", "train {pony} --cases %s --out {out}", 4, 40),
    "train-paper": Row.of(
        "128 and 1,280 passages, narrow", f"train %s {_NARROW} --epochs 2 --out {{out}}", "{paper1}", "{paper10}"
    ),
    "evaluate": Row.of("4 and 40 passages", "evaluate reference %s", "{field1}", "{field10}"),
    "tune": Row.of("1 and 10 trials, narrow", f"tune {{paper1}} {_NARROW} --epochs 1 --trials %s --out {{out}}", 1, 10),
    "sensors": Row.of("32 and 324 nodes", "sensors %s --count 6", "{short_toml}", "{long_toml}"),
    "update": Row.of("2 and 20 records", "update {truss_toml} %s --out {out}", "{sound1}", "{sound10}", ".toml"),
    "diagnose": Row.of(
        "2 and 20 records, with a baseline and a report",
        "diagnose reference %s --report {out}",
        "{damaged1} --baseline {sound1}",
        "{damaged10} --baseline {sound10}",
        ".html",
    ),
    "diagnose-each": Row.of("2 and 20 records", "diagnose reference %s --each", "{damaged1}", "{damaged10}"),
    "diagnose-logger": Row.of("a CSV of 24 and 240 s", "diagnose reference %s", "{logged1_csv}", "{logged10_csv}"),
    "traffic-simulate": Row.of(_TRUCKS, "traffic simulate --trucks %s --out {out}", 1000, 10_000),
    "traffic-calibrate": Row.of(_TRUCKS, "traffic calibrate %s --out {out}", *_BOTH),
    "traffic-add": Row.of(_TRUCKS, "traffic add {history} %s", *_BOTH),
    "traffic-waveform": Row.of(_TRUCKS, "traffic waveform {site1} %s/wim.csv --out {out}", "{trucks1}", "{trucks10}"),
    "traffic-truck": Row.of(_TRUCKS, "traffic truck {site1} %s/strain --json", "{trucks1}", "{trucks10}"),
    "traffic-report": Row.of(_TRUCKS, "traffic report %s --out {out}", "{site1}", "{site10}", ".html"),
}
