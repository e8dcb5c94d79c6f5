import numpy as np
import pytest
from ray.tune.search import Searcher

from trident_jax.networks.registry import design_of
from trident_jax.training.hyperparameters import Hyperparameters
from trident_jax.tuning.searcher import StudySearcher, propose
from trident_jax.tuning.space import decode
from trident_jax.tuning.study import Study, Trial


def hill(point):
    return 100 - 100 * float(np.square(np.array(point) - 0.3).mean())


def search(folder, trials, parallel=1, pick=0, stop_after=None):
    """Drive the searcher as Tune does. `pick` says which of the running trials ends next."""
    study, running, ended = Study(folder), [], 0
    searcher = StudySearcher(study, trials, parallel, seed=0, defaults={})
    while ended != stop_after:
        if isinstance(config := searcher.suggest(name := f"{ended}-{len(running)}"), dict):
            running.append((name, config))
        elif running:
            name, config = running.pop(pick)
            (trial,) = (trial for trial in study.trials if trial.number == config["number"])
            study.record(trial.model_copy(update={"outcome": "finished", "nagma": hill(trial.point)}))
            searcher.on_trial_complete(name)
            ended += 1
        else:
            assert config == Searcher.FINISHED
            break
    return study.trials


def test_the_cube_spans_table_4():
    paper = design_of("paper").training_defaults()
    assert list(decode([0] * 6, paper).values()) == [0.1, 0, 1e-5, 1e-12, 0.2, 100]
    assert list(decode([1] * 6, paper).values()) == [1, 10, 1e-3, 1e-4, 1, 2000]
    assert list(decode([0.5] * 6, paper).values()) == [0.55, 5, 1e-4, 1e-8, 0.6, 1050]


@pytest.mark.parametrize("model", ["paper", "plus"])
def test_the_search_reaches_each_networks_defaults(model):
    design = design_of(model)
    low, high = (decode([corner] * 6, design.training_defaults()) for corner in (0, 1))
    assert all(low[name] <= getattr(Hyperparameters.of(design, {}), name) <= high[name] for name in low)


def test_the_search_climbs_a_known_hill():
    points = np.random.default_rng(0).random((60, 6)).tolist()
    for _ in range(4):
        points.append(
            propose(
                [Trial(number=1, point=point, hyperparameters={}, nagma=hill(point)) for point in points], [], seed=0
            )
        )
    assert max(map(hill, points[60:])) > max(map(hill, points[:60]))


def test_a_killed_search_resumes_with_the_same_points_whichever_trial_ends_first(tmp_path):
    whole = search(tmp_path / "whole", 5, parallel=2)
    assert "pending" in {trial.outcome for trial in search(tmp_path / "cut", 5, parallel=2, stop_after=3)}
    assert search(tmp_path / "cut", 5, parallel=2, pick=-1) == whole
    assert len({trial.point for trial in whole}) == 5
