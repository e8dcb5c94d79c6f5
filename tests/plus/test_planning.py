import json
from dataclasses import replace

import numpy as np
import pytest

from experiments.opensees import OpenSeesBridge
from experiments.update import mistaken, sound_records
from trident_jax import Bridge, InputError, describe_bridge, propose_sensors, update, write_bridge
from trident_jax.cli import main
from trident_jax.features.cases import Case
from trident_jax.features.fitted import Fitted


@pytest.fixture(scope="module")
def wrong(recipe, tmp_path_factory):
    path = tmp_path_factory.mktemp("update") / "wrong.toml"
    write_bridge(mistaken(recipe.bridge, seed=5), path)
    return path


@pytest.fixture(scope="module")
def records(recipe):
    return sound_records(recipe, 3)


def test_update_recovers_the_frequencies_of_opensees(recipe, wrong, records, tmp_path):
    result = update(wrong, records, tmp_path / "new.toml", total_mass=recipe.model.mass_kg)
    true = OpenSeesBridge(recipe.bridge).frequencies(5)
    written = describe_bridge(tmp_path / "new.toml")
    assert np.abs(np.array(result.before_hz[:5]) / true - 1).max() > 0.02
    np.testing.assert_allclose(written.frequencies_hz[:5], true, rtol=0.005)
    assert written.mass_kg == pytest.approx(recipe.model.mass_kg, rel=1e-4)
    new = Bridge.read(tmp_path / "new.toml")
    assert new.damping.ratio == pytest.approx(0.02, rel=0.2)
    assert pytest.approx(200e9, rel=0.03) == new.materials["diagonal"].E


def test_update_refuses_before_it_loses_anything(wrong, records):
    before = wrong.read_text()
    with pytest.raises(InputError, match="already exists"):
        update(wrong, records, wrong)
    with pytest.raises(InputError, match="--total-mass in kg"):
        update(wrong, records, total_mass=9.07)
    with pytest.raises(InputError, match="axes"):
        update(wrong, [replace(record, values=np.roll(record.values, 1, axis=1)) for record in records])
    assert wrong.read_text() == before


def test_proposed_sensors_see_more_than_a_row_along_the_deck(recipe, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["sensors", "--count", "8", "--json"])
    proposal = json.loads(capsys.readouterr().out)
    assert len(set(proposal["sensors"]) & set(recipe.bridge.nodes)) == 8
    row = np.isin([node for node, _ in recipe.bridge.accelerometers], [f"TR{station}" for station in range(1, 9)])
    plain = Fitted(recipe, *Case(0, np.ones(134), 8, 8, row).records(recipe)).features()["visible_loss"]
    assert np.mean(list(proposal["smallest_visible_loss"].values())) < 0.9 * plain.mean()


def test_too_few_channels_promise_nothing():
    proposal = propose_sensors(None, 2, single_axis=True)
    assert len(proposal.sensors) == 2 and proposal.not_observable is None
    assert "needs 23 channels" in str(proposal)


@pytest.mark.parametrize("count", [0, 35])
def test_an_impossible_count_is_refused(count):
    with pytest.raises(InputError, match="room for 1 to 34"):
        propose_sensors(None, count)
