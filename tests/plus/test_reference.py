"""The shipped run, on structures and passages that it has not seen."""

from dataclasses import replace

import numpy as np
import pytest

from trident_jax import InputError, Passage, diagnose, respond
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.solve import records
from trident_jax.features.cases import Case
from trident_jax.training.run import REFERENCE

LOSSES = {"TR2-BR3": 0.6, "BL5-BL6": 0.35, "TR6-TL7": 0.99}


def case_with(recipe, losses, index=11, **changes):
    return Case(index, np.array([1 - losses.get(member, 0) for member in recipe.bridge.members]), **changes)


def named(recipe, flags):
    return set(np.array(recipe.model.members)[flags[0]].tolist())


def test_it_is_small():
    assert sum(file.stat().st_size for file in REFERENCE.rglob("*")) < 10e6


def test_it_names_members_and_losses_in_a_record_of_opensees(recipe, reference):
    from experiments.independent import OpenSeesCase

    (record,), _ = OpenSeesCase(*case_with(recipe, LOSSES)).records(recipe)
    diagnosis = diagnose(reference, record)
    assert set(diagnosis.damaged_members) == set(LOSSES)
    assert set(diagnosis.damaged_nodes) == {"TR2", "BR3", "BL5", "BL6", "TR6", "TL7"}
    for member, loss in LOSSES.items():
        assert diagnosis.members[member].loss == pytest.approx(loss, abs=0.1)


@pytest.mark.parametrize("damage", [{}, {"BR3-BR4": 0.5}])
@pytest.mark.parametrize("dt", [0.001, 0.00025])
def test_plain_newmark_without_noise_is_not_taken_for_damage(reference, tmp_path, damage, dt):
    passage = Passage(speed=9, axles=(3000, 2400), spacings=(0.7,), dt=dt, duration=3.5, damage=damage)
    respond(None, passage, tmp_path / "record.npz")
    assert diagnose(reference, tmp_path / "record.npz").damaged_members == list(damage)


@pytest.mark.parametrize("changes", [{}, {"passages": 8}, {"passages": 8, "baseline": 8}])
def test_sound_bridges_raise_no_alarm(recipe, reference, changes):
    for index in range(3):
        findings = reference.assess(*case_with(recipe, {}, index, **changes).records(recipe))
        assert not findings.damaged_members.any() and not findings.damaged_nodes.any()


def test_a_baseline_cancels_the_models_error_and_shows_a_small_loss(recipe, reference):
    draws = draw_passages(recipe, 4, np.arange(40), sound=True)
    left = draws.left.copy()
    left[:, recipe.model.members.index("TL1-BL2")] = 0.7  # as built, and so no damage
    left[20:, recipe.model.members.index("BR4-TR5")] = 0.85
    made = records(recipe, draws._replace(left=left))
    assert "TL1-BL2" in named(recipe, reference.assess(made[20:]).damaged_members)
    findings = reference.assess(made[20:], made[:20])
    assert named(recipe, findings.damaged_members) == {"BR4-TR5"}
    assert findings.loss[findings.damaged_members][0] == pytest.approx(0.15, abs=0.04)


def test_what_two_single_axes_cannot_see_is_not_called_sound(recipe, reference):
    sensors = np.isin(recipe.model.accelerometers.names, ["TR1.z", "BL2.z"])
    case = case_with(recipe, {"TR7-TL8": 0.7, "BR6-BL6": 0.9}, sensors=sensors)
    findings = reference.assess(*case.records(recipe))
    assert not named(recipe, findings.observable & ~findings.damaged_members) & {"TR7-TL8", "BR6-BL6"}
    assert findings.observable.mean() < 0.5


def test_swapped_axes_are_refused(recipe, reference):
    (record,), _ = case_with(recipe, {}).records(recipe)
    swapped = record.values.reshape(len(record.values), -1, 3)[:, :, [1, 0, 2]].reshape(record.values.shape)
    with pytest.raises(InputError, match="swapped axes"):
        reference.assess([replace(record, values=swapped)])


def test_a_bridge_that_is_softer_all_over_is_not_called_sound(recipe, reference):
    draws = draw_passages(recipe, 2, sound=True)._replace(temperature=np.array([0.65]))
    with pytest.raises(InputError, match="times as stiff"):
        reference.assess(records(recipe, draws))


def test_an_interval_spans_the_fit_however_the_network_strays(recipe, reference):
    inputs = reference.design.features(recipe, *case_with(recipe, LOSSES).records(recipe))
    prediction = reference.predict(inputs)
    strayed = prediction._replace(loss=np.repeat(prediction.loss[..., 1:2] + 0.2, 3, axis=2))
    low, _, high = reference.decide(strayed).loss[0, recipe.model.members.index("TR2-BR3")]
    assert low < LOSSES["TR2-BR3"] < high
