import numpy as np
from ray.tune.search import Searcher

from trident_jax.tuning.searcher import StudySearcher, propose
from trident_jax.tuning.space import decode
from trident_jax.tuning.study import Study, Trial


def hill(point):
    return 100 - 100 * float(np.square(np.array(point) - 0.3).mean())


def search(folder, trials, parallel=1, pick=0, stop_after=None):
    """Drive the searcher as Tune does. `pick` says which of the running trials ends next."""
    study, running, ended = Study(folder), [], 0
    searcher = StudySearcher(study, trials, parallel, seed=0)
    while ended != stop_after:
        if isinstance(config := searcher.suggest(name := f"{ended}-{len(running)}"), dict):
            running.append((name, config))
        elif running:
            name, config = running.pop(pick)
            study.record(
                Trial(number=config["number"], point=config["point"], outcome="finished", nagma=hill(config["point"]))
            )
            searcher.on_trial_complete(name)
            ended += 1
        else:
            assert config == Searcher.FINISHED
            break
    return study.trials


def test_the_cube_spans_table_4():
    assert list(decode([0] * 6).values()) == [0.1, 0, 1e-5, 1e-12, 0.2, 100]
    assert list(decode([1] * 6).values()) == [1, 10, 1e-3, 1e-4, 1, 2000]
    assert list(decode([0.5] * 6).values()) == [0.55, 5, 1e-4, 1e-8, 0.6, 1050]


def test_the_search_climbs_a_known_hill():
    points = np.random.default_rng(0).random((60, 6)).tolist()
    for _ in range(4):
        points.append(propose([Trial(number=1, point=point, nagma=hill(point)) for point in points], [], seed=0))
    assert max(map(hill, points[60:])) > max(map(hill, points[:60]))


def test_a_killed_search_resumes_with_the_same_points_whichever_trial_ends_first(tmp_path):
    whole = search(tmp_path / "whole", 5, parallel=2)
    assert "pending" in {trial.outcome for trial in search(tmp_path / "cut", 5, parallel=2, stop_after=3)}
    assert search(tmp_path / "cut", 5, parallel=2, pick=-1) == whole
    assert len({trial.point for trial in whole}) == 5
