import jax
import numpy as np
import pytest
from sklearn.metrics import log_loss

from trident_jax.networks.focal import focal_loss


def test_equals_the_papers_equation():
    # p = 0.75: a damaged node has pₜ = 0.75 and αₜ = 0.8, and a sound one 0.25 and 0.2.
    losses = focal_loss(np.log([3.0, 3.0]), np.array([True, False]), 0.8, 2.0)
    np.testing.assert_allclose(losses, [-0.8 * 0.25**2 * np.log(0.75), -0.2 * 0.75**2 * np.log(0.25)], rtol=1e-5)


def test_gamma_zero_is_weighted_cross_entropy():
    logits, targets = np.linspace(-4, 5, 10), np.arange(10) % 3 == 0
    weights = np.where(targets, 0.7, 0.3)
    expected = log_loss(targets, 1 / (1 + np.exp(-logits)), sample_weight=weights, normalize=False)
    assert focal_loss(logits, targets, 0.7, 0.0).sum() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("gamma", [0.0, 0.5, 10.0])
def test_extreme_logits_keep_their_gradients(gamma):
    logits, targets = np.float32([60, -60, 60, -60]), np.array([True, True, False, False])
    loss, slope = jax.vmap(jax.value_and_grad(focal_loss), (0, 0, None, None))(logits, targets, 0.75, gamma)
    np.testing.assert_allclose(loss, [0, 45, 15, 0], atol=1e-5)
    np.testing.assert_allclose(slope, [0, -0.75, 0.25, 0], atol=1e-5)
