"""A study as a picture: its course, and the score against each hyperparameter."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from trident_jax.storage import replacing
from trident_jax.tuning.space import SPACE, opening_trials
from trident_jax.tuning.study import Trial

_STYLES = {
    "Spread evenly": {"color": "0.6"},
    "Chosen by the search": {"color": "tab:blue"},
    "Diverged": {"color": "tab:red", "marker": "x"},
    "Best": {"color": "tab:orange", "marker": "*", "s": 160, "zorder": 3},
}


def plot_search(trials: Sequence[Trial], path: str | Path) -> None:
    figure = Figure(figsize=(9, 7), layout="constrained")
    names = list(SPACE)
    axes = figure.subplot_mosaic([["course"] * 3, names[:3], names[3:]], sharey=True, height_ratios=[1.3, 1, 1])  # type: ignore[list-item]
    numbers = [trial.number for trial in trials]
    best = np.maximum.accumulate([trial.score for trial in trials])
    axes["course"].step(numbers, best, where="post", color="tab:orange", linewidth=1, label="Best so far")
    _scatter(axes["course"], numbers, trials)
    axes["course"].set(xlabel="Trial", ylim=(-5, 105))
    axes["course"].xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    for name, span in SPACE.items():
        _scatter(axes[name], [trial.hyperparameters[name] for trial in trials], trials)
        axes[name].set(xlabel=span.label, xscale="log" if span.log else "linear")
    figure.supylabel("Validation NAGMA")
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=90)


def _scatter(axes: Axes, places: Sequence[float], trials: Sequence[Trial]) -> None:
    scores = np.array([trial.score for trial in trials])
    kinds = np.array([2 if t.outcome == "diverged" else int(t.number > opening_trials(len(trials))) for t in trials])
    kinds[scores.argmax()] = 3
    for kind, (label, style) in enumerate(_STYLES.items()):
        if (shown := kinds == kind).any():
            axes.scatter(np.array(places)[shown], scores[shown], label=label, **style)  # type: ignore[arg-type]
    axes.grid(alpha=0.25)
