"""Finding passages and checking channels, on simulated records of the reference truss."""

import tracemalloc
from contextlib import closing
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from scipy.signal import resample_poly

from experiments.records import CHANNEL_FAULTS, RECORD_FAULTS
from sim.errors import InputError
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.recipe import make_recipe
from trident_jax.datasets.solve import accelerations, records
from trident_jax.records.loggers import Block
from trident_jax.records.record import Record
from trident_jax.screening import finding
from trident_jax.screening.survey import Surveyor

RECIPE = make_recipe()
CHANNELS = RECIPE.model.accelerometers.names
NOISE = 25e-6 * 9.80665 * 500**0.5


@pytest.fixture
def surveyor():
    with closing(Surveyor(RECIPE)) as opened:
        yield opened


@pytest.fixture(scope="module")
def passages():
    return records(RECIPE, draw_passages(RECIPE, 3_000_000 + np.arange(12)))


@pytest.fixture(scope="module")
def crossings():
    """Without noise, each from the moment that the vehicle arrives."""
    draws = draw_passages(RECIPE, 3_000_100 + np.arange(10))
    draws = draws._replace(noise=0 * draws.noise, lead_in=0 * draws.lead_in, speed=np.linspace(8, 22, 10))
    return accelerations(RECIPE, draws)


def recording(seconds, crossings, arrivals):
    values = NOISE * np.random.default_rng(0).standard_normal((1000 * seconds, len(CHANNELS)), np.float32) + 0.3
    for crossing, arrival in zip(crossings, arrivals, strict=False):
        first = round(1000 * arrival)
        values[max(0, first) : first + len(crossing)] += crossing[max(0, -first) : len(values) - first]
    return Record("long", CHANNELS, values, 1000, datetime(2024, 3, 14))


def altered(record, channel, fault):
    values = record.values.copy()
    values[:, CHANNELS.index(channel)] = fault(values[:, CHANNELS.index(channel)])
    return replace(record, values=values)


def difference(surveyor, record, clean):
    (found,), _ = surveyor.pooled([surveyor.survey(record)])
    assert found.channels == surveyor.store.channels
    expected = clean.arranged(found.channels)[0]
    return np.linalg.norm(found.values - expected) / np.linalg.norm(expected)


def test_a_clean_record_goes_through_unshifted_less_its_offsets(surveyor, passages):
    for record in passages:
        assert difference(surveyor, replace(record, values=record.values + np.float32(2.5)), record) < 0.02


@pytest.mark.parametrize(("up", "down"), [(256, 125), (1, 2), (5, 1)])
def test_other_rates_are_resampled(surveyor, crossings, up, down):
    smooth = resample_poly(resample_poly(crossings[3], 1, 4), 4, 1)  # within the band of every rate
    record = Record("other", CHANNELS, resample_poly(smooth, up, down), 1000 * up / down)
    assert difference(surveyor, record, Record("clean", CHANNELS, smooth, 1000)) < 0.01


def test_a_slow_logger_is_refused_with_the_option_that_trains_for_it(surveyor, passages):
    with pytest.raises(InputError, match=r"200 Hz.*trident simulate --rate 200"):
        surveyor.survey(replace(passages[0], values=passages[0].values[::5], rate=200))


def test_passages_are_found_once_each_across_stretches(surveyor, crossings, monkeypatch):
    monkeypatch.setattr(finding, "_STRETCH_VALUES", 1)
    arrivals = 1 + 7.3 * np.arange(10)
    survey = surveyor.survey(recording(75, crossings, arrivals))
    assert not survey.omissions
    assert not any(passage.faults for passage in survey.passages)
    early = arrivals - [passage.seconds for passage in survey.passages]
    assert (early > -0.1).all() and (early < 0.3).all()  # the ramp before the first node moves the bridge little
    assert (survey.passages[2].start - datetime(2024, 3, 14)).total_seconds() == pytest.approx(15.6, abs=0.3)


def test_memory_does_not_grow_with_the_recording(monkeypatch):
    monkeypatch.setattr(finding, "_STRETCH_VALUES", 1)
    rng = np.random.default_rng(0)
    swell = 1 + 10 * np.exp(-(((np.arange(2000) - 1000) / 60) ** 2))[:, None]
    search = finding.Search(3.5, 0.1, 0.5, 4.5, np.ones(4))

    def peak(count):
        tracemalloc.start()
        blocks = (Block(2000 * i, swell * rng.standard_normal((2000, 4))) for i in range(count))
        assert sum(1 for _ in finding.find_windows(blocks, 200, search)) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(200) < 1.3 * peak(20)


def test_passages_that_the_model_does_not_cover_are_set_aside(surveyor, crossings):
    slow = crossings[0]
    survey = surveyor.survey(recording(34, [slow] * 8, [-1, 6, 7.3, 8.6, 9.9, 11.2, 21, 33.6]))
    assert [round(passage.seconds) for passage in survey.passages] == [21]
    reasons = [omission.reason for omission in survey.omissions]
    for cause, reason in zip(["starts in the middle", "or several", "ends in the middle"], reasons, strict=True):
        assert cause in reason


def test_a_close_follower_is_kept_out_of_its_leaders_window(surveyor, crossings):
    found, _ = surveyor.pooled([surveyor.survey(recording(9, [crossings[9], crossings[8]], [0.5, 3.2]))])
    assert len(found) == 2
    assert found[0].values[-300:].std() < 1.5 * NOISE


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("constant", "dead"),
        ("only noise", "dead|wildly scaled"),
        ("clipped at half its peak", "clipped"),
        ("a gap of 10 samples", "gapped"),
        ("9.81 times too large", "wildly scaled"),
        ("9.81 times too small", "wildly scaled"),
        ("reversed", "reversed"),
    ],
)
def test_a_faulty_channel_is_named_and_left_out(surveyor, passages, fault, kind):
    found, (omission,) = surveyor.pooled([surveyor.survey(altered(passages[1], "TR3.z", CHANNEL_FAULTS[fault]))])
    assert (omission.kind, omission.item) == ("channel", "TR3.z")
    assert omission.reason.split(":")[0] in kind.split("|")
    assert set(surveyor.store.channels) - set(found[0].channels) == {"TR3.z"}


def test_a_dropout_filled_with_zeros_is_a_gap(surveyor, crossings):
    record = altered(recording(5, crossings[2:], [1]), "TR3.z", lambda v: (v + 9.8) * (np.arange(5000) // 60 != 30))
    assert "freezes" in str(surveyor.pooled([surveyor.survey(record)])[1][0])


def test_a_turned_sensor_is_told_by_gravity(surveyor, passages):
    _, omissions = surveyor.pooled([surveyor.survey(altered(passages[0], "TR3.y", lambda v: v + 9.81))])
    assert [omission.item for omission in omissions] == ["TR3.x", "TR3.y", "TR3.z"]


def test_severe_damage_is_no_sensor_fault(surveyor):
    draws = draw_passages(RECIPE, 3_000_200 + np.arange(30))
    ten = np.random.default_rng(0).random(draws.left.shape).argsort(axis=1) < 10
    for record in records(RECIPE, draws._replace(left=np.where(ten, 0.01, 1.0))):
        assert surveyor.pooled([surveyor.survey(record)])[1] == []


def test_a_coarse_converter_is_no_sensor_fault(surveyor, passages):
    record = replace(passages[2], values=np.round(passages[2].values / 0.02) * 0.02)
    assert surveyor.pooled([surveyor.survey(record)])[1] == []


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("only noise", "no passage"),
        ("in g", "weaker.*wrong units"),
        ("9.81 times too large", "as strong.*wrong units"),
        ("y and z swapped", "swapped axes"),
        ("x and z swapped", "swapped axes"),
    ],
)
def test_a_record_unlike_the_runs_is_refused(surveyor, passages, fault, cause):
    record = replace(passages[3], name="odd.csv", values=RECORD_FAULTS[fault](passages[3].values))
    with pytest.raises(InputError, match=f"odd.csv.*{cause}"):
        surveyor.pooled([surveyor.survey(record)])


def test_one_bad_passage_costs_no_channel_and_a_copy_counts_once(surveyor, passages):
    given = [altered(passages[0], "TR3.z", CHANNEL_FAULTS["constant"]), *passages[1:], passages[1]]
    found, omissions = surveyor.pooled(surveyor.survey_all(given))
    assert (len(found), found[0].channels) == (11, surveyor.store.channels)
    assert [omission.reason[:13] for omission in omissions] == ["it is a copy ", "TR3.z is dead"]
