"""The paper's Bayesian search, cut down to what two cores can do: a small data set and a narrow network.

`make tune` runs it at full size.
"""

import time
from pathlib import Path

from experiments.command import run_experiment
from experiments.results import figure_path, save_figures
from trident_jax.datasets.simulate import simulate
from trident_jax.networks.paper import PaperDesign
from trident_jax.training.evaluation import evaluate
from trident_jax.tuning.plot import plot_search
from trident_jax.tuning.tune import tune

NARROW = PaperDesign(hidden=16, widths=(48, 48))


def main(out: Path = Path("out/small-search"), passages: int = 4096, trials: int = 25, epochs: int = 4) -> None:
    start = time.perf_counter()
    dataset = simulate(out=out / "data", conditions="paper", passages=passages)
    study = tune(dataset, out / "study", NARROW, trials=trials, epochs=epochs, batch=16)
    plot_search(study.trials, figure_path("search.png"))
    figures = {
        "passages": passages,
        "design": NARROW.model_dump(mode="json"),
        "most_epochs": epochs,
        "seconds": time.perf_counter() - start,
        "test": evaluate(study.best_run, dataset, ["test"])["test"],
    }
    save_figures("tune", figures | study.summary())


if __name__ == "__main__":
    run_experiment(main)
