"""Faulty sensors are named, and damage is not taken for them, on simulated records of two bridges."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from experiments.screening import BRIDGES
from experiments.sensor_faults import CHANNEL_FAULTS, RECORD_FAULTS, altered
from sim.errors import InputError
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.recipe import make_recipe
from trident_jax.datasets.solve import records
from trident_jax.screening import wiring
from trident_jax.screening.survey import Surveyor

FIRST = 3_000_000


@pytest.fixture(scope="module", params=BRIDGES)
def recipe(request):
    return make_recipe(BRIDGES[request.param])


@pytest.fixture
def surveyor(recipe):
    with closing(Surveyor(recipe)) as opened:
        yield opened


@pytest.fixture(scope="module")
def record(recipe):
    return records(recipe, draw_passages(recipe, FIRST + 3, sound=True))[0]


def left_out(surveyor, record):
    """The kind of fault, by channel."""
    return {omission.item: omission.reason.split(":")[0] for omission in surveyor.pooled([surveyor.survey(record)])[1]}


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("constant", "dead"),
        ("only noise", "dead|wrongly scaled"),
        ("clipped at half its peak", "clipped"),
        ("a gap of 10 samples", "gapped"),
        ("reversed", "reversed"),
        ("in g", "wrongly scaled"),
        ("9.81 times too large", "wrongly scaled"),
        ("in mm/s²", "wrongly scaled"),
        ("two cables swapped", "swapped"),
        ("a sensor upside down", "turned|reversed"),
        ("a sensor turned by 90°", "turned"),
        ("a sensor in g", "wrongly scaled"),
        ("two sensors swapped", "swapped"),
    ],
)
def test_faulty_channels_are_named_and_no_others(surveyor, record, fault, kind):
    inner = tuple(name for name in record.channels if name[2] in "2345")
    spoilt, channels = CHANNEL_FAULTS[fault](
        replace(record, channels=inner, values=record.arranged(inner)[0]), np.random.default_rng(0)
    )
    found = left_out(surveyor, altered(record, inner, lambda _: spoilt.values))
    assert set(found) == set(channels)
    assert set(found.values()) <= set(kind.split("|"))


def test_several_faults_at_once_are_all_named(surveyor, record):
    record = altered(record, ["TR1.z", "BL4.z", "BR5.x"], np.negative)
    record = altered(record, ["TL2.x", "TL2.z"], lambda values: values[:, ::-1])
    record = altered(record, ["BR3.z"], lambda values: values / 9.81)
    assert set(left_out(surveyor, record)) == {"TR1.z", "BL4.z", "BR5.x", "TL2.x", "TL2.z", "BR3.z"}


def test_a_dropout_filled_with_zeros_is_a_gap(surveyor, record):
    frames, peak = np.arange(len(record.values))[:, None] // 60, np.abs(record.values).sum(axis=1).argmax() // 60
    assert left_out(surveyor, altered(record, ["TR3.z"], lambda v: (v + 9.8) * (frames != peak))) == {"TR3.z": "gapped"}


@pytest.mark.parametrize("gravity", [[0, 9.81, 0], [0, 0, -9.81]])
def test_a_turned_sensor_is_told_by_gravity(surveyor, record, gravity):
    record = altered(record, [name for name in record.channels if name.endswith("z")], lambda values: values + 9.81)
    node = ["TR3.x", "TR3.y", "TR3.z"]
    turned = altered(record, node, lambda values: values + gravity - [0, 0, 9.81])
    assert left_out(surveyor, turned) == dict.fromkeys(node, "turned")


def test_severe_damage_is_no_sensor_fault(recipe, surveyor):
    draws = draw_passages(recipe, FIRST + 200 + np.arange(30))
    ten = np.random.default_rng(0).random(draws.left.shape).argsort(axis=1) < 10
    found = [left_out(surveyor, record) for record in records(recipe, draws._replace(left=np.where(ten, 0.01, 1.0)))]
    assert [faults for faults in found if faults] == []


def test_a_broken_strut_under_a_centred_load_is_no_reversed_channel():
    """Without noise or roughness, its two ends mirror each other exactly."""
    recipe = make_recipe()
    draws = draw_passages(make_recipe(conditions="paper"), FIRST)
    left = np.where(np.array(recipe.model.members) == "TR7-TL7", 0.01, np.ones_like(draws.left))
    with closing(Surveyor(recipe)) as surveyor:
        assert left_out(surveyor, records(recipe, draws._replace(left=left, roughness=np.zeros(1)))[0]) == {}


def test_a_coarse_converter_is_no_sensor_fault(surveyor, record):
    assert left_out(surveyor, replace(record, values=np.round(record.values / 0.02) * 0.02)) == {}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("all only noise", "no passage"),
        ("every z in g", "too large beside its z channels"),
        ("half of the channels in g", "disagree with the rest.*which is wrongly scaled"),
        ("every z reversed", "read -z as z"),
        ("x and y swapped", "read y as x and x as y"),
        ("x and z swapped", "read z as x and x as z"),
        ("y and z swapped", "read z as y and y as z"),
    ],
)
def test_a_record_unlike_the_runs_is_refused(surveyor, record, fault, cause):
    odd, _ = RECORD_FAULTS[fault](replace(record, name="odd.csv"), np.random.default_rng(0))
    with pytest.raises(InputError, match=f"odd.csv.*{cause}"):
        left_out(surveyor, odd)


@pytest.mark.parametrize("recipe", ["reference truss"], indirect=True)  # the pony's vehicles differ too much in weight
@pytest.mark.parametrize(("factor", "cause"), [(1 / 9.81, "weaker"), (9.81, "as strong")])
def test_a_record_in_other_units_is_refused(surveyor, record, factor, cause):
    with pytest.raises(InputError, match=f"{cause}.*wrong units"):
        left_out(surveyor, replace(record, values=factor * record.values))


def test_many_channels_are_checked_in_stretches_and_a_swap_between_them_is_found(surveyor, record, monkeypatch):
    monkeypatch.setattr(wiring, "_STRETCH", 18)
    assert left_out(surveyor, record) == {}
    swapped = altered(record, ["BR1.z", "BL5.z"], lambda values: values[:, ::-1])
    assert left_out(surveyor, swapped) == {"BR1.z": "swapped", "BL5.z": "swapped"}
