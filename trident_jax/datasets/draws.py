"""The random choices behind passages, at three levels: the structure, its damage state, and the passage."""

from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import ArrayLike, Bool, Float, Int

from sim.assembly import Properties
from sim.model import Model
from trident_jax.datasets.fleet import SPLITS
from trident_jax.datasets.recipe import Recipe
from trident_jax.datasets.streams import Keys, between, normal, stream_keys, uniform

# The paper's Table 2
MOST_DAMAGED = 10  # members
AXLE_FACTOR = (0.8, 1.2)
ROUGHNESS = (0.02, 0.05)  # standard deviation of the load intensity
ROUGHNESS_INTERVAL = (0.01, 0.02)  # s


class Scatter(NamedTuple):
    """How a set of conditions departs from the bridge file."""

    left: tuple[float, float]  # share of stiffness in a damaged member
    as_built: float = 0.0  # standard deviation of members' stiffness and nodes' mass
    damping: tuple[float, float] | None = None
    temperature: tuple[float, float] = (1.0, 1.0)  # factor on all stiffness
    gain: float = 0.0  # standard deviation


SCATTER = {
    "paper": Scatter(left=(0.01, 0.01)),
    "field": Scatter(left=(0.01, 0.70), as_built=0.03, damping=(0.01, 0.03), temperature=(0.95, 1.05), gain=0.02),
}


class Draws(NamedTuple):
    """A batch of passages. Any field may be changed with `_replace`, for instance `left` to choose the damage."""

    structure: Int[np.ndarray, " batch"]  # id
    built: Properties
    gains: Float[np.ndarray, "batch channel"]

    state: Int[np.ndarray, " batch"]  # id; -1 for a baseline
    left: Float[np.ndarray, "batch member"]  # share of the as-built stiffness; 1 in a sound member

    passage: Int[np.ndarray, " batch"]  # id, with `repeat`
    repeat: Int[np.ndarray, " batch"]
    vehicle: Int[np.ndarray, " batch"]  # place in the recipe's fleet
    axles: Float[np.ndarray, "batch axle"]  # N; zero pads
    offsets: Float[np.ndarray, "batch axle"]  # m behind the front axle
    lane: Int[np.ndarray, " batch"]
    speed: Float[np.ndarray, " batch"]  # m/s
    lead_in: Float[np.ndarray, " batch"]  # s before the front axle reaches the ramp
    temperature: Float[np.ndarray, " batch"]  # factor on all stiffness
    roughness: Float[np.ndarray, " batch"]
    roughness_interval: Float[np.ndarray, " batch"]  # s
    roughness_key: Keys
    noise: Float[np.ndarray, " batch"]  # of the sensors, in µg/√Hz
    noise_key: Keys

    @property
    def size(self) -> int:
        return len(self.passage)

    @property
    def properties(self) -> Properties:
        """As built and damaged, before temperature."""
        return self.built._replace(stiffness=np.asarray(self.built.stiffness) * self.left)

    def take(self, rows: Int[np.ndarray, " row"] | slice) -> Self:
        return jax.tree.map(lambda leaf: leaf[rows], self)


def split_of(recipe: Recipe, indices: Int[ArrayLike, "*batch"]) -> np.ndarray:
    """The name of each passage's split, also beyond the data set's size."""
    return np.array([vehicle.split for vehicle in recipe.fleet])[np.asarray(indices, int) % len(recipe.fleet)]


def draw_passages(
    recipe: Recipe,
    index: Int[ArrayLike, "..."],
    repeat: Int[ArrayLike, "..."] = 0,
    sound: Bool[ArrayLike, "..."] = False,
) -> Draws:
    """The arguments broadcast together and are flattened, in C order, into the batch.

    (i, 0, False) is the data set's passage i. (i, k, False) is another passage over its structure and damage state,
    and (i, k, True) is an independent passage over that structure when it was sound.
    """
    index, repeat, sound = (np.ravel(array).astype(np.int64) for array in np.broadcast_arrays(index, repeat, sound))
    model, scatter, seed = recipe.model, SCATTER[recipe.conditions], recipe.seed
    split_at = np.array([SPLITS.index(vehicle.split) for vehicle in recipe.fleet])
    structure = index if recipe.conditions == "field" else split_at[index % len(split_at)]

    def around_one(purpose: str, deviation: float, count: int) -> np.ndarray:
        return 1 + deviation * normal(stream_keys(purpose, seed, structure), count)

    damping = between(scatter.damping or (model.bridge.damping.ratio,) * 2, _one("damping", seed, structure))
    ids = seed, index, repeat, sound
    vehicle = _choose_vehicles(split_at, index, (repeat == 0) & (sound == 0), _one("vehicle", *ids))
    axles, offsets = _axles(recipe, vehicle)
    lane = (_one("lane", *ids) * len(model.lanes.names)).astype(int)
    speed = between(model.bridge.traffic.speed, _one("speed", *ids))
    spare = np.maximum(0, recipe.duration - (model.lanes.length[lane] + offsets.max(axis=1)) / speed)
    field = recipe.conditions == "field"
    return Draws(
        structure=structure,
        built=Properties(
            around_one("stiffness", scatter.as_built, len(model.members)),
            around_one("mass", scatter.as_built, len(model.nodes)),
            damping,
        ),
        gains=around_one("gains", scatter.gain, len(model.accelerometers.names)),
        state=np.where(sound, -1, index),
        left=np.where(sound[:, None], 1.0, draw_damage(recipe, index)),
        passage=index,
        repeat=repeat,
        vehicle=vehicle,
        axles=axles * between(AXLE_FACTOR, uniform(stream_keys("axles", *ids), axles.shape[1])),
        offsets=offsets,
        lane=lane,
        speed=speed,
        lead_in=field * spare * _one("lead-in", *ids),
        temperature=between(scatter.temperature, _one("temperature", *ids)),
        roughness=between(ROUGHNESS, _one("roughness", *ids)),
        roughness_interval=between(ROUGHNESS_INTERVAL, _one("interval", *ids)),
        roughness_key=stream_keys("road", *ids),
        noise=np.full(len(index), field * model.bridge.sensors.noise),
        noise_key=stream_keys("noise", *ids),
    )


def draw_damage(recipe: Recipe, state: Int[np.ndarray, " batch"]) -> Float[np.ndarray, "batch member"]:
    """The share of stiffness left in each member."""
    members = len(recipe.bridge.members)
    most = min(MOST_DAMAGED, members)
    count = (_one("count", recipe.seed, state) * (most + 1)).astype(int)
    chosen = np.argsort(uniform(stream_keys("members", recipe.seed, state), members), axis=1, kind="stable")[:, :most]
    shares = between(SCATTER[recipe.conditions].left, uniform(stream_keys("left", recipe.seed, state), most))
    left = np.ones((len(state), members))
    np.put_along_axis(left, chosen, np.where(np.arange(most) < count[:, None], shares, 1.0), axis=1)
    return left


def labels_of(
    model: Model, left: Float[np.ndarray, "batch member"]
) -> tuple[Bool[np.ndarray, "batch node"], Float[np.ndarray, "batch member"]]:
    """Which nodes a damaged member touches, and each member's share of stiffness lost."""
    nodes = np.zeros((len(left), len(model.nodes)), dtype=bool)
    row, member = np.nonzero(left < 1)
    nodes[row[:, None], model.ends[member]] = True
    return nodes, (1 - left).astype(np.float32)


def _one(purpose: str, *numbers: Int[ArrayLike, "..."]) -> Float[np.ndarray, " batch"]:
    return uniform(stream_keys(purpose, *numbers), 1)[:, 0]


def _choose_vehicles(split_at: np.ndarray, index: np.ndarray, stored: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """A stored passage takes its turn in the fleet; a further one takes any vehicle of the same split."""
    turn = index % len(split_at)
    split, sizes = split_at[turn], np.bincount(split_at)
    other = np.argsort(split_at, kind="stable")[(sizes.cumsum() - sizes)[split] + (luck * sizes[split]).astype(int)]
    return np.where(stored, turn, other)


def _axles(recipe: Recipe, vehicles: Int[np.ndarray, " batch"]) -> Float[np.ndarray, "2 batch axle"]:
    """Loads (N) and offsets (m) at the bridge's scale, padded to the fleet's most axles."""
    table = np.zeros((2, len(vehicles), max(len(vehicle.axles) for vehicle in recipe.fleet)))
    for row, vehicle in enumerate(recipe.fleet[place] for place in vehicles):
        table[:, row, : len(vehicle.axles)] = vehicle.axles, (0, *vehicle.spacings)
    table[1] = table[1].cumsum(axis=1)
    return recipe.bridge.traffic.scale * table
