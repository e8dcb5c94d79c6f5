"""Ray Tune's Bayesian search, made repeatable: a trial's point depends on the seed and on stored trials alone.

So a killed search resumes from its folder, and proposes the same points whichever trial happens to end first.
"""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ray.tune.search import Searcher
from ray.tune.search.bayesopt import BayesOptSearch
from scipy.stats import qmc

from trident_jax.tuning.space import SPACE, decode, opening_trials
from trident_jax.tuning.study import METRIC, Study, Trial

_REPEAT = 0.02  # points of the unit cube this close would teach nothing new


class StudySearcher(Searcher):
    """With `parallel` trials at once, trial n waits for the scores up to n - `parallel`, and uses no others."""

    def __init__(self, study: Study, trials: int, parallel: int, seed: int, defaults: Mapping[str, float]) -> None:
        super().__init__(metric=METRIC, mode="max")
        self._study, self._parallel, self._seed, self._defaults = study, parallel, seed, defaults
        self._opening = qmc.LatinHypercube(len(SPACE), seed=seed).random(opening_trials(trials))
        ended = {trial.number for trial in study.ended}
        self.waiting = [number for number in range(1, trials + 1) if number not in ended]
        self._running: dict[str, int] = {}

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:  # type: ignore[override]
        if not self.waiting:
            return Searcher.FINISHED
        number = self.waiting[0]
        known = max(len(self._opening), number - self._parallel) if number > len(self._opening) else 0
        if len(self._running) >= self._parallel or any(other <= known for other in self._running.values()):
            return None
        stored = {trial.number: trial for trial in self._study.trials}
        if (trial := stored.get(number)) is None:
            earlier = [stored[other] for other in range(1, number)]
            point = propose(earlier[:known], earlier[known:], self._seed) if known else self._opening[number - 1]
            trial = Trial(number=number, point=tuple(point), hyperparameters=decode(point, self._defaults))
            self._study.record(trial)
        self._running[trial_id] = self.waiting.pop(0)
        return {"number": number, **trial.hyperparameters}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        self._running.pop(trial_id, None)


def propose(scored: Sequence[Trial], running: Sequence[Trial], seed: int) -> list[float]:
    """The next point. Trials still `running` count as middling, which keeps the next one away from them."""
    points = np.array([trial.point for trial in (*scored, *running)])
    scores = [trial.score for trial in scored]
    scores += [float(np.median(scores))] * len(running)
    search = BayesOptSearch(
        dict.fromkeys(SPACE, (0.0, 1.0)),
        metric=METRIC,
        mode="max",
        points_to_evaluate=[dict(zip(SPACE, point, strict=True)) for point in points.tolist()],
        random_state=(seed + len(points)) % 2**32,
        random_search_steps=0,
        skip_duplicate=False,
    )
    for number, score in enumerate(scores):
        search.suggest(str(number))
        search.on_trial_complete(str(number), {METRIC: score})
    with warnings.catch_warnings(action="ignore"):  # of the Gaussian process's fit to few points
        chosen = search.suggest("next") or {}
    point = np.array([chosen[name] for name in SPACE])
    if np.abs(points - point).max(axis=1).min() < _REPEAT:
        point = np.random.default_rng([seed, len(points)]).random(len(SPACE))
    return point.tolist()
