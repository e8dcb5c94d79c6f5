"""Trident+: fits the bridge's model to the records, then names the damaged members and their losses."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from flax import nnx
from pydantic import Field
from scipy.special import expit

from sim.errors import InputError
from trident_jax.datasets.dataset import Dataset
from trident_jax.datasets.recipe import Recipe
from trident_jax.features.cases import Case, CaseExamples, plain_case, structures, varied_case
from trident_jax.features.fitted import OBSERVABLE_LOSS, Fitted, room_to_fit
from trident_jax.fitting.damage import MANY, flagged, too_many
from trident_jax.fitting.fit import most_misfit
from trident_jax.hardware import one_blas_thread
from trident_jax.networks.alarms import alarm_threshold, platt
from trident_jax.networks.interface import Design, Examples, Findings, Inputs, Labels, Prediction, WrongGains
from trident_jax.networks.member_graph import MemberGraph
from trident_jax.records.record import Record

_USUAL_CASES, _USUAL_MEMBERS = 1200, 200
_FEWEST_CASES, _FEWEST_CALIBRATED = 40, 60  # by default
_RULED_OUT = 0.01  # probability of damage, below which a member may be called sound
_SERIOUS = 0.3  # share of stiffness lost
_STIFFNESS_RANGE = (0.8, 1.25)  # of the whole bridge, against its model


class PlusDesign(Design):
    """Training takes the first `cases` structures of its split, and the scores of a split take a quarter as many.

    By default a large bridge gets fewer, since each has more members to learn from and takes far longer to fit.
    """

    name: Literal["plus"] = "plus"
    cases: Annotated[int, Field(ge=4)] | None = None
    width: Annotated[int, Field(ge=1, le=1024)] = 32
    rounds: Annotated[int, Field(ge=1, le=8)] = 2

    def training_defaults(self) -> dict[str, float]:
        """With α = 1/2 and γ = 0 the focal loss is the log score, which rewards honest probabilities."""
        return {
            "alpha": 0.5,
            "gamma": 0.0,
            "learning_rate": 3e-3,
            "l2": 1e-4,
            "batch": 16,
            "decay_steps": 300,
            "patience": 15,
        }

    def build(self, recipe: Recipe, rngs: nnx.Rngs) -> MemberGraph:
        return MemberGraph(recipe.model.ends, len(recipe.bridge.nodes), self.width, self.rounds, rngs)

    def examples(self, dataset: Dataset, split: str, believed: Recipe | None = None) -> Examples:
        indices = dataset.indices(split)[: self._cases(dataset) // 4]
        return CaseExamples.of(
            dataset, split, len(indices), lambda row: plain_case(dataset.recipe, indices[row]), believed
        )

    def training_examples(self, dataset: Dataset, epoch: int) -> Examples:
        indices = dataset.indices("train")[: self._cases(dataset)]
        return CaseExamples.of(dataset, "varied", len(indices), lambda row: varied_case(dataset.recipe, indices[row]))

    def calibration_examples(self, dataset: Dataset) -> Examples:
        """Varied cases of the validation split, three in four of them sound."""
        recipe, available = dataset.recipe, len(dataset.indices("train"))
        fewest = 2 if self.cases else min(_FEWEST_CALIBRATED, available)
        indices = structures(recipe, "validation", max(fewest, min(available, self._cases(dataset)) // 2))

        def case(row: int) -> Case:
            varied = varied_case(recipe, indices[row])
            return varied._replace(left=np.ones_like(varied.left)) if row % 4 else varied

        return CaseExamples.of(dataset, "calibration", len(indices), case)

    def _cases(self, dataset: Dataset) -> int:
        share = min(1, _USUAL_MEMBERS / len(dataset.recipe.bridge.members)) ** 2
        return self.cases or max(_FEWEST_CASES, round(share * _USUAL_CASES))

    @one_blas_thread()
    def features(self, recipe: Recipe, passages: Sequence[Record], baseline: Sequence[Record]) -> Inputs:
        with room_to_fit(recipe.model):
            fitted = Fitted(recipe, passages, baseline)
            inputs, gains = fitted.features(), fitted.wrong_gains()
        _refuse_another_bridge(recipe, inputs, passages, baseline)
        if gains:
            raise WrongGains(passages[0].name, gains)
        return inputs

    def calibrate(self, recipe: Recipe, prediction: Prediction, labels: Labels) -> dict[str, float]:
        members, nodes = np.asarray(prediction.member_logits), np.asarray(prediction.node_logits)
        damaged = np.asarray(labels.nodes).any(axis=1)
        scale, shift = platt(members[damaged], np.asarray(labels.loss)[damaged] > 0)
        node_scale, node_shift = platt(nodes[damaged], np.asarray(labels.nodes)[damaged])
        alarm = alarm_threshold(scale * members[~damaged].max(axis=1) + shift)
        return {
            "scale": scale,
            "shift": shift,
            "node_scale": node_scale,
            "node_shift": node_shift,
            "alarm": float(alarm),
        }

    def decide(self, recipe: Recipe, prediction: Prediction, calibration: dict[str, float]) -> Findings:
        """Once the likeliest member raises the alarm, all that is more likely damaged than not is named."""
        logits = calibration["scale"] * np.asarray(prediction.member_logits) + calibration["shift"]
        node_logits = calibration["node_scale"] * np.asarray(prediction.node_logits) + calibration["node_shift"]
        alarm = logits.max(axis=1, keepdims=True) > calibration["alarm"]
        members, nodes = alarm & (logits > 0), alarm & (node_logits > 0)
        case, member = np.nonzero(members)
        nodes[case[:, None], recipe.model.ends[member]] = True
        visible = np.asarray(prediction.visible_loss)
        # Trained on few cases, the network's intervals stray, so each also spans the fit's own standard deviation.
        low, median, high = np.moveaxis(np.asarray(prediction.loss), -1, 0)
        below, above = np.moveaxis(np.asarray(prediction.least_interval), -1, 0)
        loss = np.stack([np.minimum(low, below), median, np.maximum(high, above)], axis=-1).clip(0, 1)
        # With few sensors the fit overrates what it can see, so the network must rule serious damage out as well.
        ruled_out = (expit(logits) < _RULED_OUT) | (logits <= 0) & (loss[..., 2] < _SERIOUS)
        observable = members | (visible <= OBSERVABLE_LOSS) & ruled_out
        return Findings(expit(node_logits), nodes, expit(logits), members, loss, visible, observable)


def _refuse_another_bridge(
    recipe: Recipe, inputs: Inputs, passages: Sequence[Record], baseline: Sequence[Record]
) -> None:
    limit = most_misfit(recipe.model, len(passages[0].channels))
    (misfit, baseline_misfit), stiffness, logits = inputs["misfit"][0], inputs["stiffness"][0], inputs["logit"][0]
    remedy = "Check the channels' nodes and axes, and match the bridge file to sound records with `trident update`."
    if baseline_misfit > limit:
        raise InputError(f"{baseline[0].name}: the baseline does not vibrate as the run's sound bridge does. {remedy}")
    if misfit > (0.4 * limit if flagged(logits) > MANY else limit) or too_many(logits):
        raise InputError(
            f"{passages[0].name}: no damage to a few members of the run's bridge explains these vibrations. They come "
            f"from another bridge, swapped axes, or damage beyond this method's range, so do not take it as sound. "
            f"{remedy}"
        )
    if not _STIFFNESS_RANGE[0] < stiffness < _STIFFNESS_RANGE[1]:
        raise InputError(
            f"{passages[0].name}: the whole bridge is {stiffness:.2f} times as stiff, for its mass, as the run's. "
            f"That is another bridge, a wrong sample rate, or a change to the whole structure. {remedy}"
        )
