"""The command with the paper's network, which names nodes and needs every channel. It is barely trained here."""

import json
from dataclasses import replace

import numpy as np
import pytest

from sim.errors import InputError
from trident_jax.cli import main
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.simulate import simulate
from trident_jax.datasets.solve import records
from trident_jax.diagnosis.diagnose import diagnose
from trident_jax.mechanics.histories import respond
from trident_jax.networks.paper import PaperDesign
from trident_jax.training.train import train

PASSAGE = "speed = 12\naxles = [2600, 2000]\nspacings = [0.7]\ndt = 0.004\nduration = 3.5\n[damage]\nTR0-BR1 = 0.01\n"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    dataset = simulate(out=folder / "data", conditions="paper", passages=24, rate=250)
    return train(dataset, folder / "run", PaperDesign(hidden=2, widths=(4,)), epochs=1, batch=8)


@pytest.fixture(scope="module")
def record(run):
    return records(run.recipe, draw_passages(run.recipe, 100))[0]


def test_a_record_of_respond_gives_nodes_and_no_members(run, tmp_path, capsys):
    (tmp_path / "passage.toml").write_text(PASSAGE)
    respond(None, tmp_path / "passage.toml", tmp_path / "record.csv")
    with pytest.raises(SystemExit, match="0"):
        main(["diagnose", str(run.folder), str(tmp_path / "record.csv"), "--json"])
    result = json.loads(capsys.readouterr().out)
    assert (result["damaged_members"], result["member_probabilities"], result["left_out"]) == (None, None, [])
    assert list(result["node_probabilities"]) == list(run.recipe.bridge.nodes)
    assert set(result["damaged_nodes"]) == {node for node, p in result["node_probabilities"].items() if p > 0.5}


def test_a_simulated_passage_is_diagnosed_as_it_is_evaluated(run, record):
    found = [node.probability for node in diagnose(run, record).nodes.values()]
    np.testing.assert_allclose(found, run.assess([record]).node_probability[0], atol=2e-3)


def test_a_dead_channel_is_named_when_the_record_is_refused(run, record):
    values = record.values * (np.array(record.channels) != "TR3.z")
    with pytest.raises(InputError, match=r"(?s)lacks 1 of.*TR3.z left out: dead"):
        diagnose(run, replace(record, values=values))


def test_it_needs_the_whole_band(run, record):
    with pytest.raises(InputError, match="needs 250 Hz"):
        diagnose(run, replace(record, values=record.values[::2], rate=125))
