import itertools

import numpy as np
import pytest
from scipy.signal import periodogram
from scipy.special import expit, logit
from scipy.stats import multivariate_normal, norm

from experiments.large_bridge import continuous_truss
from sim.errors import InputError
from sim.model import build_model
from trident_jax import Record, make_recipe, write_bridge
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.solve import records
from trident_jax.features.cases import Case
from trident_jax.features.fitted import Fitted
from trident_jax.fitting import alignment, damage, likelihood, spectra, transfer
from trident_jax.fitting.fit import as_built, fit
from trident_jax.fitting.information import Sampler
from trident_jax.fitting.likelihood import Likelihood
from trident_jax.fitting.linearised import linearise
from trident_jax.fitting.structure import Structure, structure_of
from trident_jax.networks.alarms import alarm_threshold, platt


def truth_of(structure, draws):
    overall = [np.log(draws.temperature[0]), np.log(draws.built.damping[0] / 0.02), 0]
    factors = draws.properties.stiffness[0], draws.built.mass[0], np.exp(overall), draws.gains[0, structure.moving]
    return np.log(np.concatenate(factors))


@pytest.fixture(scope="module")
def at_truth(recipe, structure):
    draws = draw_passages(recipe, 3)
    found = structure.spectra_of(Case(3, draws.left[0]).records(recipe)[0], structure.moving)
    truth, levels = truth_of(structure, draws), None
    for _ in range(6):
        near = Likelihood(linearise(structure, truth, found), found, levels)
        levels = near.better_levels(1)
    return truth, near


def test_the_transform_is_a_one_sided_density(structure):
    noise = np.random.default_rng(0).standard_normal((3500, 40))
    density = periodogram(noise, 1000, axis=0)[1][10:700].mean()
    assert np.mean(np.abs(structure.bands.transform(noise).values[10:700]) ** 2) == pytest.approx(density, rel=0.02)


def test_the_true_structure_explains_its_record_down_to_the_noise(at_truth, structure):
    _, near = at_truth
    assert near.misfit < 0.03
    assert near.spectra.quiet == pytest.approx(structure.sensor_noise, rel=0.4)


def test_the_gradient_is_that_of_the_likelihood(at_truth, structure):
    truth, near = at_truth
    generator = np.random.default_rng(1)
    start = truth + 0.03 * generator.standard_normal(len(truth))

    sharp = near.spectra._replace(smear=0 * near.spectra.smear)  # the gradient holds the smear's own loads fixed

    def at(parameters):
        return Likelihood(linearise(structure, parameters, sharp), sharp, near.levels)

    gradient = at(start).gradient()[: len(truth)]
    for group in structure.split(np.arange(len(truth))):
        step = np.zeros(len(truth))
        step[group] = 0.01 * gradient[group] / np.abs(gradient[group]).max()  # well above float32's rounding
        assert (at(start + step).value - at(start - step).value) / 2 == pytest.approx(gradient @ step, rel=0.03)


def test_the_score_at_the_truth_scatters_as_the_information_says(at_truth, structure):
    truth, near = at_truth
    size = len(truth)
    information = Sampler(near, None, seed=0).information(32_000)[:size, :size]
    precision = information + as_built(structure, len(structure.moving)).precision
    gradient = near.gradient()[:size]
    expected = np.trace(np.linalg.solve(precision, information))
    assert 0.6 < gradient @ np.linalg.solve(precision, gradient) / expected < 1.6


@pytest.mark.parametrize("stations", [None, 12], ids=["few modes", "overlapping modes"])
def test_aligning_undoes_temperature(recipe, stations, monkeypatch, tmp_path):
    if stations:
        write_bridge(continuous_truss(stations), tmp_path / "bridge.toml")
        recipe = make_recipe(tmp_path / "bridge.toml", seed=77)
    structure, stretches = structure_of(recipe.model, recipe.samples, recipe.rate), []
    monkeypatch.setattr(alignment, "summarise", lambda *given: stretches.append(given[3]) or spectra.summarise(*given))
    draws = draw_passages(recipe, 1, np.arange(10))
    pooled = structure.spectra_of(records(recipe, draws), structure.moving)
    fit(structure, pooled, as_built(structure, len(structure.moving)), damage=True)
    assert np.log(stretches[-1] ** 2 * draws.temperature).std() < 0.35 * np.log(draws.temperature).std()


def test_pooling_in_groups_keeps_every_passage(structure, monkeypatch):
    names, noise = structure.model.accelerometers.names[:3], np.random.default_rng(2).standard_normal((7, 3500, 3))
    passages = [Record("noise", names, values, 1000) for values in noise]
    monkeypatch.setattr(spectra, "_GROUP", 3)
    columns, root = structure.spectra_of(passages, np.arange(3)).root
    band = np.digitize(structure.bands.frequencies, structure.bands.edges) - 1
    values = np.stack([structure.bands.transform(values).values for values in noise])
    cross = np.einsum("pki,pkj,kb->bij", values, values.conj(), band[:, None] == np.arange(len(columns.counts)))
    assert columns.counts.max() == 3
    np.testing.assert_allclose(columns.outer(root, root), cross, atol=1e-5 * np.abs(cross).max())


@pytest.fixture(scope="module")
def long_truss(tmp_path_factory):
    """Large enough for every short cut of a large bridge: mixtures of modes, drawn gradients, a faded curvature."""
    path = tmp_path_factory.mktemp("long") / "bridge.toml"
    write_bridge(continuous_truss(stations=20), path)
    return make_recipe(path, seed=77)


def test_the_short_cuts_of_a_large_bridge_change_little(long_truss, monkeypatch):
    structure = structure_of(long_truss.model, long_truss.samples, long_truss.rate)
    draws = draw_passages(long_truss, 3)
    found = structure.spectra_of(records(long_truss, draws), structure.moving)
    at = linearise(structure, truth_of(structure, draws), found)
    near = Likelihood(at, found, Likelihood(at, found).better_levels(1))

    assert len(at.inputs) > 2 * len(found.bins)
    plain = at.inputs.T * at.acceleration.T[:, None] @ at.outputs.T
    real, imaginary = transfer._deck_responses(at)
    assert (
        np.linalg.norm(real + 1j * imaginary - plain, axis=(1, 2)) < 1e-3 * np.linalg.norm(plain, axis=(1, 2))
    ).all()

    drawn = near.gradient()
    monkeypatch.setattr(likelihood, "_FEW_LOADS", np.inf)
    scatter = np.sqrt(np.diag(Sampler(near, None, seed=0).information(2000)) + 1)
    assert 0 < np.sqrt(np.mean(((drawn - near.gradient()) / scatter) ** 2)) < 0.3


def test_a_large_bridge_shows_its_damage_and_no_other(long_truss):
    losses = {"T1_7-T1_8": 0.5, "B0_3-T0_3": 0.7, "T2_16-B2_17": 0.4}
    left = np.array([1 - losses.get(member, 0) for member in long_truss.bridge.members])
    row = Fitted(long_truss, *Case(5, left).records(long_truss)).features()
    assert set(np.array(long_truss.model.members)[row["logit"][0] > 0]) == set(losses)
    np.testing.assert_allclose(row["loss"][0, left < 1, 0], 1 - left[left < 1], atol=0.07)


def test_a_sound_fit_finds_the_structure_as_built(recipe, structure):
    draws = draw_passages(recipe, 8, sound=True)
    passages, _ = Case(8, draws.left[0], passages=10).records(recipe)
    belief = as_built(structure, len(structure.moving))
    found = fit(structure, structure.spectra_of(passages, structure.moving), belief, damage=False).belief
    true_stiffness, *_, true_gains = structure.split(truth_of(structure, draws))
    stiffness, *_, gains = structure.split(found.mean)
    assert np.median(np.abs(stiffness - true_stiffness)) < 0.6 * np.median(np.abs(true_stiffness))
    assert (gains - true_gains).std() < 0.4 * true_gains.std()


def test_expectation_propagation_agrees_with_enumeration():
    covariance, observed = 0.12**2 * np.array([[1, -0.5], [-0.5, 1]]), np.array([-0.42, -0.1])
    precision = np.linalg.inv(covariance)
    verdict = damage.weigh_members(precision, precision @ observed, np.ones(2), np.zeros(2))
    low, high = damage._RANGES - 1
    prior = np.concatenate([0.3 * damage._SLAB / damage._SLAB.sum(), [0.7], damage._STIFFER])
    joint = np.zeros((len(prior), len(prior)))
    for pair in map(list, itertools.product(range(len(prior)), repeat=2)):
        spread = covariance + np.diag((high - low)[pair] ** 2 / 4)
        joint[*pair] = prior[pair].prod() * multivariate_normal.pdf(observed, (low + high)[pair] / 2, spread)
    exact = [joint.sum(axis=other)[: damage._DAMAGED].sum() / joint.sum() for other in (1, 0)]
    np.testing.assert_allclose(expit(verdict.logit), exact, atol=0.05)


@pytest.mark.parametrize(("sharp", "common", "warmth"), [(3e3, 3, 0.2), (3e3, 20, 0.05), (3e4, 3, 0.1), (3e4, 8, 0.2)])
def test_a_change_that_all_members_share_is_not_damage_to_each(sharp, common, warmth):
    """The records tell members apart sharply, but hardly fix their common level, which temperature moves too."""
    precision, effects = sharp * np.eye(134) - (sharp - common) / 134, np.full(134, -warmth)
    effects[[3, 50]] -= 0.5
    verdict = damage.weigh_members(precision, precision @ effects, np.ones(134), np.zeros(134))
    assert np.flatnonzero(verdict.logit > 0).tolist() == [3, 50]


def test_platt_recovers_a_known_miscalibration():
    generator = np.random.default_rng(0)
    logits = generator.normal(-2, 4, 50_000)
    assert platt(logits, generator.random(len(logits)) < expit(0.5 * logits + 1)) == pytest.approx((0.5, 1), abs=0.06)
    assert platt(np.zeros(0), np.zeros(0, bool)) == (1, 0)


def test_the_alarm_threshold_holds_one_percent_on_unseen_bridges():
    rates = [norm.sf(alarm_threshold(np.random.default_rng(seed).normal(5, 3, 450)), 5, 3) for seed in range(200)]
    assert np.mean(np.array(rates) <= 0.01) > 0.95
    assert np.median(rates) > 0.0003  # and is not needlessly high
    few = [np.exp(-alarm_threshold(np.random.default_rng(seed).exponential(4, 30)) / 4) for seed in range(2000)]
    assert np.mean(few) == pytest.approx(0.0025, rel=0.3)
    assert alarm_threshold(np.zeros(0)) == logit(0.99)


def test_a_bridge_too_large_to_fit_is_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"limit is 12 GB.*fewer"):
        Structure(build_model(continuous_truss(stations=200)), 3500, 1000)
