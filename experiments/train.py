"""The paper's experiment: Table 3's network on the paper's 52,800 passages, scored as in its Table 5."""

from pathlib import Path
from typing import Annotated

import matplotlib.pyplot as plt
import numpy as np
import typer
from jaxtyping import Int

from experiments.command import run_experiment
from experiments.results import figure_path, save_figures
from sim.errors import InputError
from trident_jax.cli.options import Gpu, Overwrite, Tpu
from trident_jax.cli.training import Epochs, Minutes, print_scores
from trident_jax.datasets.dataset import Dataset
from trident_jax.datasets.fleet import SPLITS
from trident_jax.datasets.simulate import simulate
from trident_jax.devices import on_first_host, use_devices
from trident_jax.storage import replacing
from trident_jax.training.metrics import Scores, node_confusion, score
from trident_jax.training.train import train


def main(
    dataset: Annotated[Path, typer.Option(help="Simulated here if it is missing.")] = Path("out/paper-data"),
    out: Annotated[Path, typer.Option(help="The run's folder.")] = Path("out/paper-run"),
    epochs: Epochs = None,
    minutes: Minutes = None,
    gpu: Gpu = False,
    tpu: Tpu = False,
    overwrite: Overwrite = False,
) -> None:
    """Train the paper's network under the paper's conditions, and write its Table 5 and confusion plots."""
    use_devices(gpu=gpu, tpu=tpu)
    data = paper_dataset(dataset)
    run = train(data, out, "paper", overwrite=overwrite, epochs=epochs, minutes=minutes)
    results = {split: run.examine(run.design.examples(data, split), f"Evaluating {split}") for split in SPLITS}
    scores: dict[str, Scores] = {split: score(*result) for split, result in results.items()}
    findings, labels = results["test"]
    confusion = dict(
        zip(data.recipe.bridge.nodes, node_confusion(findings.damaged_nodes, np.asarray(labels.nodes)), strict=True)
    )
    figures = {
        "passages": data.recipe.passages,
        "design": run.design.model_dump(),
        "hyperparameters": run.hyperparameters.model_dump(),
        "history": [epoch.model_dump() for epoch in run.history],
        "best_epoch": run.best_epoch,
        "stopped_by": run.stopped_by,
        "table_5": scores,
        "test_confusion": {node: counts.tolist() for node, counts in confusion.items()},
    }
    print_scores(scores)
    on_first_host(lambda: save_figures("train", figures))
    on_first_host(lambda: plot_confusion(confusion, figure_path("paper-confusion.png")))


def paper_dataset(folder: Path) -> Dataset:
    try:
        dataset = Dataset.open(folder)
    except InputError:  # missing or unfinished; anything else `simulate` refuses too
        return simulate(out=folder, conditions="paper")
    if dataset.recipe.conditions != "paper":
        raise InputError(f"{folder}: has {dataset.recipe.conditions} conditions. Simulate with --conditions paper.")
    return dataset


def plot_confusion(confusion: dict[str, Int[np.ndarray, "2 2"]], path: Path) -> None:
    """A panel for each node: nine to a row in the order of their names, which on the reference truss is a chord."""
    rows = -(-len(confusion) // 9)
    figure, panels = plt.subplots(rows, 9, figsize=(11, 1.35 * rows + 0.5), sharex=True, sharey=True, layout="tight")
    for panel, node in zip(panels.flat, sorted(confusion), strict=False):
        shares = 100 * confusion[node] / np.maximum(confusion[node].sum(axis=1, keepdims=True), 1)
        panel.imshow(shares, cmap="Blues", vmin=0, vmax=110)
        for (true, found), share in np.ndenumerate(shares):
            panel.text(found, true, f"{share:.1f}", ha="center", va="center", size=9, color="w" if share > 50 else "k")
        panel.set_title(node, size=10, pad=3)
        panel.set(xticks=[0, 1], yticks=[0, 1], xticklabels=["ND", "D"], yticklabels=["ND", "D"])
        panel.tick_params(length=0)
    figure.supxlabel("Found, in % of the row's test passages (D: damaged, ND: not damaged)", size=11)
    figure.supylabel("True", size=11)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=90)


if __name__ == "__main__":
    run_experiment(main)
