"""Draws become records: modes on the host, then loads, motion and sensors in one vmapped function on the devices."""

import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sim.assembly import Properties
from sim.converged import converged_accelerations, load_times
from sim.loads import roughness, vehicle_loads
from sim.model import Model
from sim.passages import ModalSystem, modal_systems, newmark_accelerations
from sim.units import GRAVITY
from trident_jax.datasets.draws import ROUGHNESS_INTERVAL, Draws
from trident_jax.datasets.recipe import Recipe
from trident_jax.datasets.streams import Keys, uniform
from trident_jax.records.record import Record

Reduce = Callable[[Float[Array, "time channel"]], Any]

_ACCELERATOR_BATCH = 64
_ACCELERATOR_VALUES = 100_000_000  # samples times modes, in one batch
_turns = itertools.count()


class Setting(NamedTuple):
    """The part of a recipe that is compiled in."""

    model: Model
    conditions: str
    samples: int
    rate: float

    @classmethod
    def of(cls, recipe: Recipe) -> "Setting":
        return cls(recipe.model, recipe.conditions, recipe.samples, recipe.rate)

    @property
    def load_times(self) -> Float[np.ndarray, " fine"]:
        """The instants (s) at which the integrator takes the loads."""
        return (
            load_times(self.samples, self.rate) if self.conditions == "field" else np.arange(self.samples) / self.rate
        )


def accelerations(recipe: Recipe, draws: Draws) -> Float[np.ndarray, "batch time channel"]:
    """What the accelerometers read (m/s², float32), in the order of `recipe.model.accelerometers.names`."""
    return solve(recipe, draws)


def records(recipe: Recipe, draws: Draws) -> list[Record]:
    channels = recipe.model.accelerometers.names
    return [
        Record(
            f"{'baseline' if state < 0 else 'passage'} {index}{f'.{repeat}' * bool(repeat)}",
            channels,
            values,
            recipe.rate,
        )
        for values, state, index, repeat in zip(
            accelerations(recipe, draws), draws.state, draws.passage, draws.repeat, strict=True
        )
    ]


def deck_loads(recipe: Recipe, draws: Draws) -> Float[np.ndarray, "batch time deck"]:
    """Downward force (N) on `recipe.model.lanes.nodes`, at the record's rate."""
    setting = Setting.of(recipe)
    return _in_batches(setting, draws, lambda batch: _sampled_loads(setting, batch))


def solve(recipe: Recipe, draws: Draws, reduce: Reduce | None = None, batch_size: int | None = None) -> Any:
    """Each passage's accelerations, or the arrays that the JAX function `reduce` makes of them on the device.

    `reduce` is compiled in, so it must hash alike from call to call. Any thread may call this.
    """
    setting = Setting.of(recipe)
    solved: dict[bytes, ModalSystem] = {}
    uses = Counter(key for key, _ in _structures(draws))

    def run(batch: Draws) -> Any:
        for key in [key for key in solved if uses[key] <= 0]:  # a large bridge's modes take megabytes
            del solved[key]
        systems = []
        for key, structure in _structures(batch):
            if key not in solved:
                solved[key] = modal_systems(setting.model, structure)
            uses[key] -= 1
            systems.append(solved[key])
        return read_sensors(setting, reduce, jax.tree.map(lambda *leaves: np.concatenate(leaves), *systems), batch)

    return _in_batches(setting, draws, run, batch_size)


def _structures(draws: Draws) -> Iterator[tuple[bytes, Properties]]:
    """Each passage's properties as a batch of one, with a key that equal ones share."""
    for leaves in zip(*(np.asarray(leaf)[:, None] for leaf in draws.properties), strict=True):
        yield b"".join(leaf.tobytes() for leaf in leaves), Properties(*leaves)


# On the CPU each core has its own passage. A threaded FFT waits on XLA's pool from inside it, and in jax 0.11 a
# passage on every core then deadlocks.
@jax.jit(static_argnums=(0, 1), compiler_options={"xla_cpu_multi_thread_eigen": False})
def read_sensors(setting: Setting, reduce: Reduce | None, systems: ModalSystem, draws: Draws) -> Any:
    """The devices' share of `solve`, for one batch."""

    def one(system: ModalSystem, draw: Draws) -> Any:
        loads = loads_at(setting, draw, setting.load_times)
        system = system.stiffened(draw.temperature)
        system = system._replace(outputs=system.outputs * draw.gains)
        if setting.conditions == "paper":
            values = newmark_accelerations(system, loads, 1 / setting.rate)
        else:
            values = converged_accelerations(system, loads, setting.samples, setting.rate)
            deviation = draw.noise * 1e-6 * GRAVITY * (setting.rate / 2) ** 0.5
            values += deviation * ~setting.model.accelerometers.restrained * _normal(draw.noise_key, values.shape)
        return values if reduce is None else reduce(values)

    return jax.vmap(one)(systems, draws)


def loads_at(setting: Setting, draw: Draws, time: Float[np.ndarray, " time"]) -> Float[Array, "time deck"]:
    """One passage's downward loads (N)."""
    lanes, instants = setting.model.lanes, jnp.asarray(time)
    smooth = vehicle_loads(lanes, draw.lane, draw.axles, draw.offsets, draw.speed * (instants - draw.lead_in))
    knots = _normal(draw.roughness_key, (int(time[-1] / ROUGHNESS_INTERVAL[0]) + 2, len(lanes.nodes)))
    return smooth * roughness(draw.roughness * knots, draw.roughness_interval, instants)


@jax.jit(static_argnums=0)
def _sampled_loads(setting: Setting, draws: Draws) -> Float[Array, "batch time deck"]:
    return jax.vmap(lambda draw: loads_at(setting, draw, np.arange(setting.samples) / setting.rate))(draws)


def _normal(key: Keys, shape: tuple[int, ...]) -> Float[Array, "row column"]:
    return 2**0.5 * jax.lax.erf_inv(2 * uniform(key, shape[0] * shape[1], jnp) - 1).reshape(shape)


def _in_batches(setting: Setting, draws: Draws, run: Callable[[Draws], Any], size: int | None = None) -> Any:
    """Run batches of one size, so that one compilation serves, on the local devices in turn."""
    if not draws.size:
        raise ValueError("there are no passages to solve")
    devices, size = jax.local_devices(), size or default_batch_size(setting)
    running: deque[tuple[int, Any]] = deque()
    results = None

    def collect(start: int, batch: Any) -> None:
        for whole, part in zip(jax.tree.leaves(results), jax.tree.leaves(batch), strict=True):
            whole[start : start + size] = np.asarray(part)[: draws.size - start]

    for start in range(0, draws.size, size):
        with jax.enable_x64(False), jax.default_device(devices[next(_turns) % len(devices)]):
            batch = run(draws.take(np.minimum(np.arange(start, start + size), draws.size - 1)))
        if results is None:
            results = jax.tree.map(lambda part: np.empty((draws.size, *part.shape[1:]), part.dtype), batch)
        running.append((start, batch))
        if len(running) > len(devices):  # each device has a batch to work on while the host prepares the next
            collect(*running.popleft())
    for start, batch in running:
        collect(start, batch)
    return results


def default_batch_size(setting: Setting) -> int:
    if jax.default_backend() == "cpu":
        return 1  # a single passage stays in a core's cache
    return int(np.clip(_ACCELERATOR_VALUES // (setting.samples * len(setting.model.dynamic)), 1, _ACCELERATOR_BATCH))
