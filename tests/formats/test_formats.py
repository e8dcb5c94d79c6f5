"""Folders stored in format 1 must open, whole, in every later release. Never make these fixtures again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from trident_jax import Dataset, InputError, Run
from trident_jax.storage import MANIFEST

HERE = Path(__file__).parent
STORED = json.loads((HERE / "passage-3.json").read_text())  # what the release that made them gave


@pytest.fixture(scope="module")
def dataset():
    return Dataset.open(HERE / "dataset-1")


def test_a_data_set_gives_the_same_passage(dataset):
    record = dataset.record(3)
    np.testing.assert_allclose(record.values[200:500:30, record.channels.index("BR3.z")], STORED["samples"], atol=1e-3)
    np.testing.assert_allclose(dataset.labels(3)[1][0], STORED["loss"], atol=1e-5)
    assert dataset.table()["passage"].tolist() == list(range(20))


def test_runs_give_the_same_findings(dataset):
    paper, plus = (Run.open(HERE / f"{name}-run-1").assess([dataset.record(3)]) for name in ("paper", "plus"))
    np.testing.assert_allclose(paper.node_probability[0], STORED["paper"], atol=2e-3)
    assert np.array(dataset.recipe.model.members)[plus.damaged_members[0]].tolist() == STORED["plus"]


@pytest.mark.parametrize(("name", "opener"), [("dataset-1", Dataset.open), ("plus-run-1", Run.open)])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"format": 1', '"format": 2'), "has format 2"),
        (lambda text: text.replace('"finished": true', '"finished": false'), "unfinished"),
        (lambda text: text[: len(text) // 2], "cut short"),
    ],
)
def test_a_newer_unfinished_or_truncated_folder_is_refused(tmp_path, name, opener, change, message):
    manifest = shutil.copytree(HERE / name, tmp_path / name) / MANIFEST
    manifest.write_text(change(manifest.read_text()))
    with pytest.raises(InputError, match=message):
        opener(tmp_path / name)
