from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import signal, stats

from sim.errors import SolverError
from sim.response import respond
from trident_jax.datasets import check, solve
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.recipe import make_recipe
from trident_jax.datasets.solve import Setting, accelerations, deck_loads, read_sensors, records
from trident_jax.features.mel import MelSettings, MelTensor
from trident_jax.hardware import on_every_core

EXAMPLES = Path(__file__).parents[2] / "examples"


def error(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


def test_loads_are_the_axles_with_the_drawn_roughness(field):
    draws = draw_passages(field, 3)._replace(speed=np.array([5.0]), lead_in=np.array([0.4]))
    smooth, rough = (deck_loads(field, d)[0] for d in (draws._replace(roughness=np.zeros(1)), draws))
    assert not smooth[:400].any() and smooth[402].any()
    assert smooth[1000:3000].sum(axis=1) == pytest.approx(draws.axles.sum(), rel=1e-4)
    factor = rough[smooth > 1] / smooth[smooth > 1]
    # Straight lines between independent knots keep two thirds of the variance.
    assert factor.std() == pytest.approx(draws.roughness[0] * (2 / 3) ** 0.5, rel=0.1)


def test_a_field_record_is_finely_stepped_newmark_with_temperature_and_gains(field):
    draws = draw_passages(field, 7)._replace(noise=np.zeros(1), temperature=np.array([0.95]))
    draw, fine = jax.tree.map(lambda leaf: leaf[0], draws), 32
    cold = draw.properties._replace(stiffness=0.95 * draw.properties.stiffness)
    with jax.enable_x64(True):
        loads = solve.loads_at(Setting.of(field), draw, np.arange(3500 * fine) / (1000 * fine))
        truth = np.asarray(respond(field.model, cold, loads, 1e-3 / fine).accelerations)
    band = signal.butter(8, 150, fs=1000, output="sos")
    truth = signal.sosfiltfilt(band, signal.resample_poly(truth, 1, fine) * draw.gains, axis=0)
    values = signal.sosfiltfilt(band, accelerations(field, draws)[0], axis=0)
    assert error(values[:-50], truth[:-50]) < 0.005


def test_sensor_noise_is_white_at_the_stated_density_and_spares_supports(field):
    draws = draw_passages(field, [0, 1])
    noise = accelerations(field, draws._replace(axles=0 * draws.axles))
    held = field.model.accelerometers.restrained
    assert held.any() and not noise[:, :, held].any()
    noise = np.concatenate(noise[:, :, ~held], axis=1)
    density = signal.welch(noise, 1000, nperseg=64, detrend=False, axis=0)[1].mean(axis=1)[1:-1]
    assert np.sqrt(density) == pytest.approx(25e-6 * 9.80665, rel=0.02)
    assert stats.kurtosis(noise, axis=None) == pytest.approx(0, abs=0.03)
    assert np.abs(np.corrcoef(noise.T) - np.eye(noise.shape[1])).max() < 0.09


def test_batch_size_and_threads_change_nothing_and_one_compilation_serves(paper):
    draws = draw_passages(paper, np.arange(5))
    together = accelerations(paper, draws)
    compiled = read_sensors._cache_size()
    apart = list(on_every_core(lambda i: records(paper, draw_passages(paper, i))[0].values, range(5)))
    assert np.array_equal(together, apart)
    assert read_sensors._cache_size() == compiled
    assert error(solve.solve(paper, draws, batch_size=4), together) < 1e-4


def test_passages_of_one_state_solve_its_modes_once(field, monkeypatch):
    calls, original = [], solve.modal_systems
    monkeypatch.setattr(solve, "modal_systems", lambda *given: calls.append(1) or original(*given))
    accelerations(field, draw_passages(field, 7, np.arange(3)[:, None], [False, True]))
    assert len(calls) == 2


def test_the_check_passes_on_an_unlike_bridge_with_lorries_and_a_slow_logger():
    recipe = make_recipe(EXAMPLES / "pony.toml", rate=200)
    assert max(len(vehicle.axles) for vehicle in recipe.fleet) > 2
    assert 0 < check.check_solver(recipe) < 1e-3


@pytest.mark.parametrize("conditions", ["paper", "field"])
@pytest.mark.parametrize(
    "fault", [lambda leaf: leaf.astype(jax.numpy.bfloat16).astype(leaf.dtype), lambda leaf: leaf * np.nan]
)
def test_the_check_stops_a_device_that_computes_wrongly(conditions, fault, request, monkeypatch):
    recipe = request.getfixturevalue(conditions)
    assert check.check_solver(recipe) < 1e-3
    faulty = lambda setting, reduce, systems, draws: read_sensors(setting, reduce, jax.tree.map(fault, systems), draws)  # noqa: E731
    monkeypatch.setattr(solve, "read_sensors", faulty)
    with pytest.raises(SolverError, match=r"passage 0 .* differs from its float64 solution"):
        check.check_solver(recipe)


@pytest.mark.parametrize("conditions", ["paper", "field"])
def test_solving_and_features_lower_for_accelerators_at_full_precision(conditions, request):
    recipe = request.getfixturevalue(conditions)
    draws = draw_passages(recipe, np.arange(4))
    arguments = (
        Setting.of(recipe),
        MelTensor.of(recipe, MelSettings()),
        solve.modal_systems(recipe.model, draws.properties),
        draws,
    )
    for platform in ("tpu", "cuda"):
        program = read_sensors.trace(*arguments).lower(lowering_platforms=(platform,)).as_text()
        products = [line for line in program.splitlines() if "dot_general" in line]
        assert products and all("HIGHEST" in line for line in products)
        assert "xf64>" not in program
