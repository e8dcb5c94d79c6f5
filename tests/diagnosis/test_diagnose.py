"""`diagnose` with the shipped run, on simulated passages whose damage is known."""

import json
import re
import shutil
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

import numpy as np
import pytest
from scipy.signal import resample_poly

from experiments.logger_files import WRITERS, write_csv, write_npz
from experiments.sensor_faults import altered
from sim.errors import InputError
from trident_jax.cli import main
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.solve import records
from trident_jax.diagnosis.diagnose import diagnose
from trident_jax.mechanics.histories import respond
from trident_jax.networks.interface import Prediction
from trident_jax.training.run import Run

MEMBER, LEFT, G = "TR0-BR1", 0.3, 9.80665
START = datetime(2024, 3, 14, 8)


@pytest.fixture(scope="module")
def run():
    return Run.open("reference")


def passages(run, repeats, damaged):
    draws = draw_passages(run.recipe, 4_000_000, repeats, sound=not damaged)
    left = np.where(damaged & (np.array(run.recipe.model.members) == MEMBER), LEFT, np.ones_like(draws.left))
    made = records(run.recipe, draws._replace(left=left))
    return [replace(record, start=START + timedelta(days=damaged, minutes=i)) for i, record in enumerate(made)]


@pytest.fixture(scope="module")
def record(run):
    return passages(run, [0], damaged=True)[0]


@pytest.fixture(scope="module")
def clean(run, record):
    return diagnose(run, record)


@pytest.fixture(scope="module")
def site(run, tmp_path_factory):
    """A baseline, a sound day, and a damaged day."""
    folder = tmp_path_factory.mktemp("site")
    groups = ("baseline", range(4), False), ("first", range(4, 7), False), ("second", range(3), True)
    for name, repeats, damaged in groups:
        (folder / name).mkdir()
        for i, record in enumerate(passages(run, list(repeats), damaged)):
            write_npz(folder / name / f"{i}.npz", record)
    return folder


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["diagnose", "reference", *map(str, arguments)])
    return stop.value.code, *capsys.readouterr()


def titled(path, record):
    write_csv(path, record)
    path.write_text("North bridge, exported 14 March\n\n" + path.read_text())


def in_g_with_gravity(path, record):
    gravity = np.array([name.endswith("z") for name in record.channels])
    names = tuple(f"{name} (g)" for name in record.channels)
    write_csv(path, replace(record, channels=names, values=record.values / G + gravity))


def at_2048_hz(path, record):
    write_npz(path, replace(record, values=resample_poly(record.values, 256, 125), rate=2048))


def reversed_columns(path, record):
    write_csv(path, replace(record, channels=record.channels[::-1], values=record.values[:, ::-1]))


def dead_channel(path, record):
    write_npz(path, replace(record, values=record.values * (np.array(record.channels) != "TL5.z")))


FORMS = {f"plain{suffix}": write for suffix, write in WRITERS.items()} | {
    "semicolons.csv": partial(write_csv, sep=";", decimal=","),
    "titled.csv": titled,
    "g.csv": in_g_with_gravity,
    "fast.npz": at_2048_hz,
    "reversed.csv": reversed_columns,
    "dead.npz": dead_channel,
}


def test_the_damaged_member_is_found_with_its_loss(clean):
    assert clean.damaged_members == [MEMBER]
    assert set(clean.damaged_nodes) == set(MEMBER.split("-"))
    assert clean.members[MEMBER].loss == pytest.approx(1 - LEFT, abs=0.1)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_the_file_gives_the_same_diagnosis(run, record, clean, tmp_path, name):
    FORMS[name](tmp_path / name, record)
    found = diagnose(run, tmp_path / name)
    assert (found.damaged_members, set(found.damaged_nodes)) == (clean.damaged_members, set(clean.damaged_nodes))
    assert found.members[MEMBER].loss == pytest.approx(clean.members[MEMBER].loss, abs=0.01)
    assert [omission.item for omission in found.left_out] == ["TL5.z"] * (name == "dead.npz")
    if name != "dead.npz":
        probabilities = [[member.probability for member in each.members.values()] for each in (found, clean)]
        np.testing.assert_allclose(*probabilities, atol=0.02)


def test_a_record_of_respond_has_no_noise_and_still_serves(run, tmp_path):
    passage = (
        f"speed = 12\naxles = [2600, 2000]\nspacings = [0.7]\ndt = 0.001\nduration = 3.5\n[damage]\n{MEMBER} = 0.01"
    )
    (tmp_path / "passage.toml").write_text(passage)
    respond(None, tmp_path / "passage.toml", tmp_path / "record.csv")
    found = diagnose(run, tmp_path / "record.csv")
    assert (found.damaged_members, found.left_out) == ([MEMBER], ())


def test_a_channel_map_names_a_loggers_channels(record, clean, tmp_path, capsys):
    names = tuple(f"ch{i}" for i in range(len(record.channels)))
    write_npz(tmp_path / "log.npz", replace(record, channels=names, values=-record.values * 1000 / G))
    lines = [f'{name} = "-{channel}"' for name, channel in zip(names, record.channels, strict=True)]
    (tmp_path / "map.toml").write_text('unit = "mg"\n[channels]\n' + "\n".join(lines))
    assert "--channels" in command(capsys, tmp_path / "log.npz")[0]
    code, out, _ = command(capsys, tmp_path / "log.npz", "--channels", tmp_path / "map.toml", "--json")
    found = json.loads(out)
    assert (code, found["damaged_members"], found["channels"]) == (0, [MEMBER], list(clean.channels))
    assert found["members"][MEMBER]["loss"] == pytest.approx(clean.members[MEMBER].loss, abs=0.005)


def test_what_a_few_sensors_cannot_see_is_never_called_sound(run, record):
    near = ("TR7.z", "TL7.z", "BR7.z")
    found = diagnose(run, replace(record, channels=near, values=record.arranged(near)[0]))
    assert len(found.not_observable) > len(found.members) / 4
    assert "could not be seen" in found.verdict


def test_folders_pool_against_a_baseline_and_the_report_has_the_trend(site, tmp_path, capsys):
    shutil.copytree(site, tmp_path, dirs_exist_ok=True)
    (tmp_path / "second/notes.txt").write_text("Sensor 4 was replaced on Tuesday.\n")
    arguments = tmp_path, "--baseline", tmp_path / "baseline", "--report", tmp_path / "report.html", "--json"
    code, out, messages = command(capsys, *arguments)
    result = json.loads(out)
    assert (code, result["passages"], result["baseline_passages"]) == (0, 6, 4)
    assert [period["damaged_members"] for period in result["trend"]] == [[], [MEMBER]]
    assert result["members"][MEMBER]["status"] in ("damaged", "in doubt")  # though half of the passages are sound
    assert MEMBER in result["verdict"]
    assert "notes.txt: left out" in messages
    assert MEMBER in (tmp_path / "report.html").read_text()
    assert "--overwrite" in command(capsys, *arguments)[0]


def test_each_keeps_the_order_and_a_refusal_keeps_its_place(site, tmp_path, capsys):
    (tmp_path / "empty.csv").touch()
    code, out, _ = command(
        capsys, site / "second/0.npz", tmp_path / "empty.csv", site / "first/0.npz", "--each", "--json"
    )
    results = json.loads(out)
    assert [result["damaged_members"] for result in results] == [[MEMBER], None, []]
    assert (code, "empty" in results[1]["refused"]) == (1, True)


def test_the_verdict_owns_up_to_passages_unlike_the_bridge(run, record, site):
    swapped = altered(record, record.channels, lambda values: np.random.default_rng(0).permutation(values, axis=1))
    assert "unlike this bridge" in diagnose(run, [site / "first/0.npz", swapped]).verdict


def test_a_record_cannot_be_its_own_baseline(run, record):
    with pytest.raises(InputError, match="in the baseline too"):
        diagnose(run, record, baseline=record)


def test_an_upside_down_sensor_is_named_and_raises_no_alarm(run):
    (sound,) = passages(run, [0], damaged=False)
    found = diagnose(run, altered(sound, ["BL6.y", "BL6.z"], np.negative))
    assert (found.damaged_members, found.in_doubt) == ([], [])
    assert {omission.item for omission in found.left_out} == {"BL6.y", "BL6.z"}


@pytest.mark.parametrize(("channel", "gain"), [("BL5.y", 0.7), ("TL2.y", 1.5)])
def test_a_gain_that_only_the_fit_can_see_is_named_and_raises_no_alarm(run, channel, gain):
    (sound,) = passages(run, [0], damaged=False)
    found = diagnose(run, altered(sound, [channel], lambda values: gain * values))
    assert (found.damaged_members, found.in_doubt) == ([], [])
    (fault,) = found.left_out
    assert (fault.item, channel in found.channels) == (channel, False)
    assert float(re.search(r"about (\S+) times what the model", fault.reason)[1]) == pytest.approx(gain, abs=0.11)


def test_damage_is_still_found_beside_a_gain_that_has_changed_since_the_baseline(run, record, site):
    found = diagnose(run, altered(record, ["BR1.z"], lambda values: 1.4 * values), site / "baseline")
    assert (found.damaged_members[0], [fault.item for fault in found.left_out]) == (MEMBER, ["BR1.z"])
    unplugged = diagnose(run, altered(record, ["BR1.z"], np.zeros_like), site / "baseline")
    assert found.damaged_members == unplugged.damaged_members


def test_sensors_that_were_never_calibrated_raise_no_alarm(run):
    (sound,) = passages(run, [0], damaged=False)
    gains = np.random.default_rng(0).choice([0.75, 1, 1.3], len(sound.channels))
    with pytest.raises(InputError, match="channels disagree with the rest"):
        diagnose(run, replace(sound, values=sound.values * gains))


def test_a_softened_end_post_is_damage_and_no_wrong_gain(run):
    """The node on it moves three times as much in every band."""
    draws = draw_passages(run.recipe, 4_000_000, sound=True)
    left = np.where(np.array(run.recipe.model.members) == "BR0-TR0", 0.3, draws.left)
    found = diagnose(run, records(run.recipe, draws._replace(left=left)))
    assert (found.damaged_members, found.left_out) == (["BR0-TR0"], ())


@pytest.mark.parametrize(("odds", "sure"), [([150, 2], []), ([250, 2], ["BR0-BR1"])])
def test_two_periods_need_twice_the_odds_of_the_pool_for_each_member(run, site, monkeypatch, odds, sure):
    names = run.recipe.model.members
    chosen = dict(zip(["BR0-BR1", MEMBER], odds, strict=True))

    def predict(self, inputs):
        logits = (np.log([[chosen.get(n, 1e-4) for n in names]]) - run.calibration["shift"]) / run.calibration["scale"]
        return Prediction(np.zeros((1, 36)), logits, np.zeros((1, 134, 3)), np.zeros((1, 134)), np.zeros((1, 134, 2)))

    monkeypatch.setattr(Run, "predict", predict)
    monkeypatch.setattr(type(run.design), "features", lambda *_: {})
    odds_of_99 = replace(run, calibration=run.calibration | {"alarm": np.log(99)})
    found = diagnose(odds_of_99, [site / "first", site / "second"]).as_json()
    assert (found["damaged_members"], found["trend"][0]["damaged_members"]) == (list(chosen), sure)


def test_a_report_that_appears_meanwhile_is_kept_and_the_verdict_is_not_lost(run, record, tmp_path, capsys):
    def arriving():
        (tmp_path / "report.html").write_text("The other command's")
        yield record

    with pytest.raises(InputError, match="already exists"):
        diagnose(run, arriving(), report=tmp_path / "report.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["The other command's"]
    assert f"Damage found in 1 member: {MEMBER}" in capsys.readouterr().err


def test_a_record_with_its_values_transposed_is_refused(run, record):
    with pytest.raises(InputError, match=r"108 channels.*\(time, channel\)"):
        diagnose(run, replace(record, values=record.values.T))
