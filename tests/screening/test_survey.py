"""Finding passages and checking channels, on simulated records of the reference truss."""

import tempfile
import tracemalloc
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import resample_poly

from experiments.sensor_faults import altered
from sim.errors import InputError
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.recipe import make_recipe
from trident_jax.datasets.solve import accelerations, records
from trident_jax.records.loggers import Block
from trident_jax.records.record import Record
from trident_jax.screening import finding, typical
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


def test_one_bad_passage_costs_no_channel_and_a_copy_counts_once(surveyor, passages):
    given = [altered(passages[0], ["TR3.z"], lambda values: 0.1), *passages[1:], passages[1]]
    found, omissions = surveyor.pooled(surveyor.survey_all(given))
    assert (len(found), found[0].channels) == (11, surveyor.store.channels)
    assert [omission.reason[:13] for omission in omissions] == ["it is a copy ", "TR3.z is dead"]


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: data[::-1]])
def test_a_damaged_yardstick_is_made_again(tmp_path, monkeypatch, damage):
    whole = typical.typical_of(RECIPE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(typical, "_summarise", lambda recipe: whole)
    typical.typical_of(RECIPE)
    (cached,) = (tmp_path / "trident/typical").iterdir()
    cached.write_bytes(damage(cached.read_bytes()))
    assert typical.typical_of(RECIPE).pattern is whole.pattern
    np.testing.assert_array_equal(np.load(cached)["pattern"], whole.pattern)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's full device")
def test_a_full_scratch_disk_is_named(passages, monkeypatch):
    monkeypatch.setattr(tempfile, "SpooledTemporaryFile", lambda size: Path("/dev/full").open("r+b"))  # noqa: SIM115
    with closing(Surveyor(RECIPE)) as surveyor, pytest.raises(OSError, match=r"No space left.*TMPDIR"):
        surveyor.survey_all(passages[0])
