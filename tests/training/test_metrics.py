import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support, recall_score

from trident_jax.networks.interface import Findings, Labels
from trident_jax.training.metrics import node_confusion, score

random = np.random.default_rng(0)
TRUE = random.random((300, 4)) < [0.1, 0.2, 0.4, 0.6]
FOUND = TRUE ^ (random.random(TRUE.shape) < [0.05, 0.1, 0.2, 0.3])


def node_scores(found, true):
    return score(Findings(found.astype(float), found), Labels(true, np.zeros((len(true), 1))))


def test_table_5_agrees_with_scikit_learn():
    by_node = 100 * np.array([recall_score(t, f, average=None) for t, f in zip(TRUE.T, FOUND.T, strict=True)])
    overall = 100 * recall_score(TRUE.ravel(), FOUND.ravel(), average=None)
    scores = node_scores(FOUND, TRUE)
    assert scores["nagma"] == pytest.approx(np.sqrt(by_node[:, 0] * by_node[:, 1]).mean())
    for i, kind in enumerate(["undamaged", "damaged"]):
        assert scores[f"mean_node_accuracy_{kind}"] == pytest.approx(by_node[:, i].mean())
        assert scores[f"global_accuracy_{kind}"] == pytest.approx(overall[i])
    np.testing.assert_array_equal(node_confusion(FOUND, TRUE)[2], confusion_matrix(TRUE[:, 2], FOUND[:, 2]))


@pytest.mark.parametrize("answer", [False, True])
def test_a_constant_answer_scores_zero(answer):
    assert node_scores(np.full_like(TRUE, answer), TRUE)["nagma"] == 0


def test_a_node_that_is_never_damaged_is_left_out():
    true = np.array([[True, False], [False, False]])
    assert node_scores(true, true)["nagma"] == 100
    assert node_scores(true[1:], true[1:])["nagma"] is None


def test_member_scores():
    loss = np.array([[0.5, 0, 0.8], [0, 0, 0], [0, 0, 0], [0, 0.4, 0]])
    members = np.array([[1, 1, 0], [0, 0, 1], [0, 0, 0], [0, 1, 0]], bool)
    quantiles = np.broadcast_to([0.3, 0.5, 0.6], (4, 3, 3))
    nodes = (loss > 0).any(axis=1, keepdims=True)
    scores = score(Findings(nodes * 1.0, nodes, members * 1.0, members, quantiles), Labels(nodes, loss))
    expected = precision_recall_fscore_support(loss.ravel() > 0, members.ravel(), average="binary")[:3]
    assert [scores[f"member_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx(expected)
    assert scores["interval_coverage"] == pytest.approx(2 / 3)
    assert scores["mean_loss_error"] == pytest.approx(0.4 / 3)
    assert (scores["sound_passages"], scores["false_alarm_rate"]) == (2, 0.5)  # a member alone raises an alarm
