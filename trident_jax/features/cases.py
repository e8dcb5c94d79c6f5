"""Simulated diagnoses: one structure in one state, seen through some passages, a baseline and a set of sensors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from trident_jax.datasets.dataset import Dataset
from trident_jax.datasets.draws import Draws, draw_damage, draw_passages, labels_of, split_of
from trident_jax.datasets.recipe import Recipe
from trident_jax.datasets.rows import Arrays, concatenated
from trident_jax.datasets.solve import records
from trident_jax.datasets.streams import stream_keys, uniform
from trident_jax.features.cache import FeatureCache
from trident_jax.features.fitted import VERSION, Fitted, room_to_fit
from trident_jax.networks.interface import Inputs, Labels
from trident_jax.records.record import Record

MOST_PASSAGES = 20  # pooled in training
_BLOCK, _BLOCK_MEMBERS = 4, 600  # a stored block is a few cases, or one on a large bridge: seconds of work


class Case(NamedTuple):
    """The structure that the data set's passage of that number crosses, with `left` of each member's stiffness."""

    structure: int
    left: Float[np.ndarray, " member"]
    passages: int = 1
    baseline: int = 0
    sensors: Bool[np.ndarray, " channel"] | None = None  # all by default

    def records(self, recipe: Recipe) -> tuple[list[Record], list[Record]]:
        """The passages and the baseline."""
        sound = np.arange(self.passages + self.baseline) >= self.passages
        draws = draw_passages(recipe, self.structure, np.r_[: self.passages, : self.baseline], sound)
        draws = draws._replace(left=np.where(sound[:, None], 1, self.left))
        made = [self._sensed(record) for record in self.solve(recipe, draws)]
        return made[: self.passages], made[self.passages :]

    def solve(self, recipe: Recipe, draws: Draws) -> list[Record]:
        return records(recipe, draws)

    def _sensed(self, record: Record) -> Record:
        if self.sensors is None:
            return record
        channels = tuple(np.array(record.channels)[self.sensors].tolist())
        return replace(record, channels=channels, values=record.values[:, self.sensors])


def plain_case(recipe: Recipe, index: int) -> Case:
    """The data set's own passage, alone, with every sensor."""
    return Case(index, draw_damage(recipe, np.array([index]))[0])


def varied_case(recipe: Recipe, index: int) -> Case:
    """The same structure as users may bring it: pooled or not, with some sensors, and at times lighter damage."""
    case, model = plain_case(recipe, index), recipe.model
    keys = {
        purpose: stream_keys(f"case {purpose}", recipe.seed, index) for purpose in ("kind", "nodes", "axes", "left")
    }
    pooled, count, based, few, share, uniaxial, light = uniform(keys["kind"], 7)
    if pooled < 0.4:
        passages = min(MOST_PASSAGES, int(2 * MOST_PASSAGES**count))
        case = case._replace(passages=passages, baseline=passages * int(based < 0.75))
    elif pooled < 0.44:
        case = case._replace(baseline=int(MOST_PASSAGES**count))
    if few < 0.55:
        node = model.accelerometers.dofs[:, 0] // 6
        luck = uniform(keys["nodes"], len(model.nodes))[node] / (0.1 + 0.8 * share**1.5)
        if uniaxial < 0.3:
            luck += uniform(keys["axes"], len(node)) < 0.5
        case = case._replace(sensors=luck <= max(1, luck[~model.accelerometers.restrained].min()))
    if light < 0.25 and recipe.conditions == "field":
        case = case._replace(left=np.where(case.left < 1, 0.3 + 0.62 * uniform(keys["left"], len(case.left)), 1))
    return case


def structures(recipe: Recipe, split: str, count: int) -> Int[np.ndarray, " index"]:
    """The split's first `count` passages, going on past the data set's end if need be."""
    turns = np.flatnonzero(split_of(recipe, np.arange(len(recipe.fleet))) == split)
    lap, turn = np.divmod(np.arange(count), len(turns))
    return lap * len(recipe.fleet) + turns[turn]


@dataclass(frozen=True)
class CaseExamples:
    """Cases' features and truth, cached in the data set's folder."""

    recipe: Recipe
    cache: FeatureCache

    @classmethod
    def of(
        cls, dataset: Dataset, name: str, count: int, case: Callable[[int], Case], believed: Recipe | None = None
    ) -> "CaseExamples":
        """`case` makes each of `count` rows. They are fitted with the bridge of `believed`, by default the true one."""
        recipe, believed = dataset.recipe, believed or dataset.recipe

        def row_of(one: Case) -> Arrays:
            return Fitted(believed, *one.records(recipe)).features() | {"left": one.left[None]}

        def compute(rows: Int[np.ndarray, " row"]) -> Arrays:
            with room_to_fit(believed.model):
                return concatenated(*(row_of(case(row)) for row in rows.tolist()))

        settings: dict[str, Any] = {
            "version": VERSION,
            "recipe": recipe.digest,
            **believed.model_dump(mode="json", include={"bridge", "conditions"}),
        }
        block = int(np.clip(_BLOCK_MEMBERS // len(recipe.bridge.members), 1, _BLOCK))
        return cls(recipe, FeatureCache(dataset.folder, f"plus-{name}", settings, count, compute, block).fill())

    def __len__(self) -> int:
        return len(self.cache)

    def read(self, rows: Int[np.ndarray, " batch"]) -> tuple[Inputs, Labels]:
        inputs = self.cache.read(rows)
        return inputs, Labels(*labels_of(self.recipe.model, inputs.pop("left")))  # type: ignore[arg-type]
