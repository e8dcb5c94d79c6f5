import itertools

import numpy as np
import pytest
from scipy.signal import periodogram
from scipy.special import expit, logit
from scipy.stats import multivariate_normal, norm

from experiments.large_bridge import continuous_truss
from sim.errors import InputError
from sim.model import build_model
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.solve import accelerations
from trident_jax.features.cases import Case
from trident_jax.fitting import damage, spectra
from trident_jax.fitting.fit import as_built, fit
from trident_jax.fitting.information import Sampler
from trident_jax.fitting.likelihood import Likelihood
from trident_jax.fitting.structure import Structure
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
        likelihood = Likelihood(structure.linearise(truth, found), found, levels)
        levels = likelihood.better_levels(1)
    return truth, likelihood


def test_the_transform_is_a_one_sided_density(structure):
    noise = np.random.default_rng(0).standard_normal((3500, 40))
    density = periodogram(noise, 1000, axis=0)[1][10:700].mean()
    assert np.mean(np.abs(structure.bands.transform(noise).values[10:700]) ** 2) == pytest.approx(density, rel=0.02)


def test_the_true_structure_explains_its_record_down_to_the_noise(at_truth, structure):
    _, likelihood = at_truth
    assert likelihood.misfit < 0.03
    assert likelihood.spectra.quiet == pytest.approx(structure.sensor_noise, rel=0.4)


def test_the_gradient_is_that_of_the_likelihood(at_truth, structure):
    truth, near = at_truth
    generator = np.random.default_rng(1)
    start = truth + 0.03 * generator.standard_normal(len(truth))

    sharp = near.spectra._replace(smear=0 * near.spectra.smear)  # the gradient holds the smear's own loads fixed

    def at(parameters):
        return Likelihood(structure.linearise(parameters, sharp), sharp, near.levels)

    gradient = at(start).gradient()[: len(truth)]
    for group in structure.split(np.arange(len(truth))):
        step = np.zeros(len(truth))
        step[group] = 0.01 * gradient[group] / np.abs(gradient[group]).max()  # well above float32's rounding
        assert (at(start + step).value - at(start - step).value) / 2 == pytest.approx(gradient @ step, rel=0.03)


def test_the_score_at_the_truth_scatters_as_the_information_says(at_truth, structure):
    truth, likelihood = at_truth
    size = len(truth)
    information = Sampler(likelihood, None, seed=0).information(400)[:size, :size]
    precision = information + np.linalg.inv(as_built(structure, len(structure.moving)).covariance)
    gradient = likelihood.gradient()[:size]
    expected = np.trace(np.linalg.solve(precision, information))
    assert 0.6 < gradient @ np.linalg.solve(precision, gradient) / expected < 1.6


def test_lining_up_undoes_temperature(recipe, structure):
    shares_left = []
    for index in range(5):
        draws = draw_passages(recipe, index, np.arange(12))
        transforms = [structure.bands.transform(values[:, structure.moving]) for values in accelerations(recipe, draws)]
        stretch, _ = spectra._line_up(structure.bands, transforms, None)
        shares_left.append(np.log(stretch**2 * draws.temperature).std() / np.log(draws.temperature).std())
    assert np.mean(shares_left) < 0.5


def test_pooling_in_groups_keeps_every_passage(structure, monkeypatch):
    noise = np.random.default_rng(2).standard_normal((3500, 3))
    transforms = [structure.bands.transform(noise)] * 7
    whole = spectra.summarise(structure.bands, transforms, np.arange(3))
    monkeypatch.setattr(spectra, "_GROUP", 3)
    parts = spectra.summarise(structure.bands, iter(transforms), np.arange(3))
    assert parts.passages == 7
    np.testing.assert_allclose(
        parts.power, 7 * spectra.summarise(structure.bands, transforms[:1], np.arange(3)).power, 1e-4
    )
    np.testing.assert_allclose(parts.cross, whole.cross, atol=1e-5)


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


def test_platt_recovers_a_known_miscalibration():
    generator = np.random.default_rng(0)
    logits = generator.normal(-2, 4, 50_000)
    assert platt(logits, generator.random(len(logits)) < expit(0.5 * logits + 1)) == pytest.approx((0.5, 1), abs=0.06)
    assert platt(np.zeros(0), np.zeros(0, bool)) == (1, 0)


def test_the_alarm_threshold_holds_one_percent_on_unseen_bridges():
    rates = [norm.sf(alarm_threshold(np.random.default_rng(seed).normal(5, 3, 450)), 5, 3) for seed in range(200)]
    assert np.mean(np.array(rates) <= 0.01) > 0.95
    assert np.median(rates) > 0.0003  # and is not needlessly high
    assert alarm_threshold(np.zeros(0)) == logit(0.99)


def test_a_bridge_too_large_to_fit_is_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"limit is 12 GB.*fewer"):
        Structure(build_model(continuous_truss(stations=130)), 3500, 1000)
