"""A measured load test of a 47 m railway truss, against the solver. No parameter is fitted to the measurements.

    python -m experiments.railway FOLDER [--out DIR]

FOLDER holds the geometry, sections, test train and record published at github.com/aryanraj/Civ3d.
They state no licence, so the bridge file is generated from them here and is not part of the project.
"""

import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.command import run_experiment
from experiments.results import save_figures
from sim.bridge import Bridge
from trident_jax.mechanics.files import write_bridge
from trident_jax.mechanics.histories import Histories, respond
from trident_jax.mechanics.passage import Passage

WIDTH, STRINGER_SPACING = 5.28, 1.9  # m
TRACK = 216.0  # kg/m on each stringer
SPEED = 40 / 3.6  # m/s
RATE = 250  # Hz
DEFLECTION = "L4r.uz"
# The instruments on each of our channels. S33, the second gauge on L3-L4, is broken.
INSTRUMENTS = {
    "L0-U1": ("S21", "S29"),
    "L0-L1": ("S22", "S30"),
    "L1-U1": ("S23", "S31"),
    "L2-U1": ("S24", "S32"),
    "L3-L4": ("S25",),
    "L4-L5": ("S26", "S34"),
    "L6-U7": ("S27", "S35"),
    "L8-U7": ("S28", "S36"),
    DEFLECTION: ("d5", "d6"),
}


def railway_bridge(folder: Path) -> Bridge:
    """Both trusses (`r` and `l`), the floor of cross girders and stringers (`S` nodes), and the lateral bracing."""
    plane = pd.read_csv(folder / "nodes.csv", index_col="node")
    nodes = {f"{node}{side}": (x, y, z) for node, x, z in plane.itertuples() for side, y in (("r", 0), ("l", WIDTH))}
    x = [plane.x_m[f"L{i}"] for i in range(9)]
    masses = {}
    for i, tributary in enumerate(np.convolve(np.diff(x), [0.5, 0.5])):
        for side, sign in (("r", -1), ("l", 1)):
            nodes[f"S{i}{side}"] = (x[i], (WIDTH + sign * STRINGER_SPACING) / 2, 0)
            masses[f"S{i}{side}"] = TRACK * tributary
    stringers = [[f"S{i}{side}" for i in range(9)] for side in "rl"]
    content = {
        "name": "47 m railway truss",
        "damping": {"ratio": 0.01, "frequencies": (5, 30)},  # assumed: usual for a steel bridge
        "materials": {"steel": {"E": 200e9, "nu": 0.3, "density": 9946}},
        "sections": {
            name: {"material": "steel", "A": A, "J": J, "Iy": Iy, "Iz": Iz}
            for name, A, J, Iy, Iz in pd.read_csv(folder / "sections.csv").itertuples(index=False)
        },
        "nodes": nodes,
        "members": _members(pd.read_csv(folder / "members.csv"), stringers),
        "supports": {"L0r": ("y", "z"), "L0l": ("y", "z"), "L8r": ("x", "y", "z"), "L8l": ("x", "y", "z")},
        "masses": masses,
        "lanes": {"track": {"lines": stringers}},
        "sensors": {
            "accelerometers": ["L4r"],
            "displacements": ["L4r.z"],
            "gauges": {name: {"member": name.replace("-", "r-") + "r"} for name in INSTRUMENTS if name != DEFLECTION},
        },
    }
    return Bridge.parse(content, folder)


def _members(truss: pd.DataFrame, stringers: list[list[str]]) -> dict[str, Any]:
    frames = [(a + side, b + side, section) for a, b, section in truss.itertuples(index=False) for side in "rl"]
    frames += [(a, b, "StringerMain") for line in stringers for a, b in pairwise(line)]
    frames += [(a, b, "CrossGirders") for i in range(9) for a, b in pairwise((f"L{i}r", f"S{i}r", f"S{i}l", f"L{i}l"))]
    frames += [(f"U{i}r", f"U{i}l", "PortalGirderU1" if i in (1, 7) else "SwayGirders") for i in range(1, 8)]
    laterals = [
        (f"{level}{i}{one}", f"{level}{i + 1}{other}", section)
        for level, panels, section in (("L", range(8), "BottomLateralBracing"), ("U", range(1, 7), "TopLateralBracing"))
        for i in panels
        for one, other in (("r", "l"), ("l", "r"))
    ]
    return {
        f"{a}-{b}": {"nodes": (a, b), "section": section, "type": kind}
        for kind, members in (("frame", frames), ("truss", laterals))
        for a, b, section in members
    }


def train_passage(folder: Path) -> Passage:
    loads, offsets = pd.read_csv(folder / "axles.csv").to_numpy().T
    return Passage(axles=tuple(loads), spacings=tuple(np.diff(offsets)), speed=SPEED, dt=1 / RATE, duration=15)


def measured(folder: Path) -> pd.DataFrame:
    """Each instrument less its first second's mean: strain in µε with tension positive, deflection in mm downward."""
    record = pd.read_csv(folder / "40km.txt", sep="\t").iloc[:, 2:].rename(columns=lambda name: name.split()[0])
    record -= record[:RATE].mean()
    return record * [-1e6 if name.startswith("S") else 1 for name in record]


def compare(model: Histories, record: pd.DataFrame) -> dict[str, Any]:
    """Each channel's peak beside its instruments' peaks, and its relative error against their mean."""
    peaks = {}
    for name, instruments in INSTRUMENTS.items():
        theirs = {instrument: _peak(record[instrument].to_numpy()) for instrument in instruments}
        ours = _peak(_as_measured(model, name))
        peaks[name] = {"measured": theirs, "model": ours, "error": ours / np.mean(list(theirs.values())) - 1}
    return peaks


def _as_measured(model: Histories, name: str) -> np.ndarray:
    return model[name] * (-1e3 if name == DEFLECTION else 1)


def _peak(history: np.ndarray) -> float:
    return float(history[np.abs(history).argmax()])


def plot(model: Histories, record: pd.DataFrame, path: Path) -> None:
    """Every instrument over the model's history, with the two clocks aligned on the deflection."""
    lag = np.correlate(record["d5"], -model[DEFLECTION], "full").argmax() - len(model["time"]) + 1
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    for axes, (name, instruments) in zip(figure.subplots(3, 3, sharex=True).flat, INSTRUMENTS.items(), strict=True):
        for instrument in instruments:
            axes.plot((record.index - lag) / RATE, record[instrument], linewidth=0.8, label=instrument)
        axes.plot(model["time"], _as_measured(model, name), "k", linewidth=0.8, label="model")
        axes.set(title="Deflection at L4 (mm)" if name == DEFLECTION else f"{name} (µε)", xlim=(0, model["time"][-1]))
        axes.legend(fontsize=7, frameon=False)
    figure.supxlabel("Time (s)")
    figure.savefig(path, dpi=85)


def main(folder: Path, out: Path = Path("out/railway")) -> None:
    start = time.perf_counter()
    bridge, record = railway_bridge(folder), measured(folder)
    model = respond(bridge, train_passage(folder))
    write_bridge(bridge, out / "railway.toml", overwrite=True)
    plot(model, record, out / "railway.png")
    save_figures("railway", {"peaks": compare(model, record), "seconds": time.perf_counter() - start})


if __name__ == "__main__":
    run_experiment(main)
