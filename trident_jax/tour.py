"""`demo`: the whole path once, small enough for a laptop. All its data is simulated."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sim.bridge import Bridge
from trident_jax import traffic
from trident_jax.datasets.dataset import Dataset
from trident_jax.datasets.simulate import simulate
from trident_jax.diagnosis.diagnose import diagnose
from trident_jax.diagnosis.result import Diagnosis
from trident_jax.mechanics.drawing import draw_bridge
from trident_jax.storage import Format, replacing
from trident_jax.tables import write_table
from trident_jax.training.evaluation import evaluate
from trident_jax.training.train import train

_DEMO = Format("demo", 1, "trident demo")
_DAMAGED, _UNSEEN = "#d62728", "#e8b33d"


def demo(out: str | Path, *, cases: int = 128, overwrite: bool = False) -> str:
    """Train Trident+ on `cases` structures, a tenth of the usual, and return an account of what it found."""
    out = Path(out)
    with _DEMO.create(out, {"cases": cases}, overwrite):
        dataset = simulate(out=out / "data", passages=2640)
        train(dataset, out / "run", {"name": "plus", "cases": cases})
        scores = evaluate(out / "run", dataset, ["test"])["test"]
        truth = _write_unseen_passage(dataset, out / "record.csv")
        found = diagnose(out / "run", out / "record.csv", report=out / "report.html", overwrite=True)
        _draw(dataset.recipe.bridge, truth, found, out / "damage.png")
        trucks = traffic.demo(out / "traffic")
    return "\n".join(
        [
            "All data here is simulated, under field conditions.",
            f"Trident+, trained on {cases} structures, scored NAGMA {scores['nagma'] or 0:.1f} and member F1 "
            f"{scores['member_f1'] or 0:.2f} on {scores['passages']} test passages, each diagnosed alone.",
            "",
            "One more unseen passage. True losses: " + ", ".join(f"{name} {loss:.0%}" for name, loss in truth.items()),
            str(found),
            f"Picture: {out / 'damage.png'}",
            f"Report: {out / 'report.html'}",
            "",
            f"Of {trucks['trucks']:,} trucks in {trucks['clusters']} clusters, the tree gave the waveform's cluster "
            f"for {trucks['tree_accuracy']:.0%}; {trucks['gvw_within_5_percent']:.0%} of the gross weights from strain "
            "alone were within 5%.",
            f"Report: {trucks['report']}",
        ]
    )


def _write_unseen_passage(dataset: Dataset, path: Path) -> dict[str, float]:
    """The test split's last passage with three to six damaged members, as a logger's file. Returns their losses."""
    indices = dataset.indices("test")
    losses = dataset.labels(indices)[1]
    row = np.flatnonzero(np.isin((losses > 0).sum(axis=1), range(3, 7)))[-1]
    record = dataset.record(indices[row])
    time = np.arange(len(record.values)) / record.rate
    write_table(path, {"time": time, **dict(zip(record.channels, record.values.T, strict=True))})
    return {name: float(loss) for name, loss in zip(dataset.recipe.bridge.members, losses[row], strict=True) if loss}


def _draw(bridge: Bridge, truth: dict[str, float], found: Diagnosis, path: Path) -> None:
    figure = Figure(figsize=(10, 6.4))
    true_nodes = [node for member in truth for node in bridge.members[member].nodes]
    panels: tuple[tuple[str, list[str] | None, list[str], list[str]], ...] = (
        ("True damage (simulated)", list(truth), true_nodes, []),
        (
            "Found from one passage (amber: not observable)",
            found.damaged_members,
            found.damaged_nodes,
            found.not_observable,
        ),
    )
    for place, (title, members, nodes, unseen) in enumerate(panels, 1):
        colours = dict.fromkeys(unseen, _UNSEEN) | dict.fromkeys(members or (), _DAMAGED)
        draw_bridge(
            figure.add_subplot(2, 1, place, projection="3d"), bridge, colours, dict.fromkeys(nodes, _DAMAGED), title
        )
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)
