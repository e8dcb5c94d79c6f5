"""The stand-in bridge, a grillage, and the strain that trucks cause in it.

The paper gives the length, the five girders, the skew, the lanes and the gauges. Spans and sections are ours, chosen
so that a logging truck gives the paper's peak of about 95 µε.
"""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sim.assembly import as_designed
from sim.bridge import Bridge
from sim.loads import vehicle_loads
from sim.model import build_model
from sim.modes import natural_modes
from sim.newmark import newmark
from sim.response import deflect

GAUGES = ("G1", "G2", "G3", "G4", "G5")
RATE = 100.0  # Hz
SAMPLES = 501
LANE_CENTRES = {"1": 4.0, "2": 7.65}  # m from girder 1, which lies under the wide shoulder

_GIRDER_SPACING = 2.6  # m
_SKEW = np.radians(30.0)
_PANEL = 37.0 / 40  # m
_BEARINGS = (0, 12, 28, 40)  # in panels: spans of 11.1, 14.8 and 11.1 m
_TRACK = 1.8  # m between an axle's wheels
_SUBSTEPS = 2
_HIGHEST_MODE = 40.0  # Hz; stiffer modes follow the load statically
_TABLE_STEP = _PANEL / 20  # m
_TABLE_LENGTH = 46.0  # m, beyond the end of the last girder's ramp


def standin_bridge() -> Bridge:
    """Composite girders (in steel units) joined by strips of slab. Each girder is a lane, to be loaded by wheels."""
    stations = range(_BEARINGS[-1] + 1)
    shift = _GIRDER_SPACING * np.tan(_SKEW)
    nodes = {
        f"{name}_{i}": (i * _PANEL + j * shift, j * _GIRDER_SPACING, 0.0)
        for j, name in enumerate(GAUGES)
        for i in stations
    }
    girders = {(f"{name}_{i}", f"{name}_{i + 1}"): "girder" for name in GAUGES for i in stations[:-1]}
    strips = {(f"{GAUGES[j]}_{i}", f"{GAUGES[j + 1]}_{i}"): "slab" for j in range(len(GAUGES) - 1) for i in stations}
    content = {
        "name": "Simulated stand-in for the Hurley bridge",
        "damping": {"ratio": 0.025, "frequencies": (10.0, 30.0)},
        "materials": {"steel": {"E": 200e9, "density": 7850}, "concrete": {"E": 28e9, "nu": 0.2, "density": 0}},
        "sections": {
            "girder": {"material": "steel", "A": 0.2, "Iy": 0.007, "Iz": 0.04, "J": 0.0005},
            "slab": {"material": "concrete", "A": 0.18, "Iy": 0.0009, "Iz": 0.01, "J": 0.0012},
        },
        "nodes": nodes,
        "members": {
            "-".join(ends): {"nodes": ends, "section": section, "type": "frame"}
            for ends, section in (girders | strips).items()
        },
        "supports": {node: ("x", "y", "rz", *"z" * (int(node[3:]) in _BEARINGS)) for node in nodes},
        "lanes": {name: {"lines": [[f"{name}_{i}" for i in stations]]} for name in GAUGES},
        "sensors": {
            "accelerometers": (),
            "gauges": {name: {"member": f"{name}_20-{name}_21", "position": 0.0, "z": -0.62} for name in GAUGES},
        },
    }
    return Bridge.parse(content, "the stand-in")


class Passages(NamedTuple):
    """Trucks on the road. An axle's force is its load times 1 + Σ amplitude·sin(2π·frequency·t + phase)."""

    loads: Float[np.ndarray, "truck axle"]  # kN; zero pads
    offsets: Float[np.ndarray, "truck axle"]  # m behind the front axle
    speed: Float[np.ndarray, " truck"]  # m/s
    arrival: Float[np.ndarray, " truck"]  # s from the record's start until the front axle is at girder 1's ramp
    centre: Float[np.ndarray, " truck"]  # m from girder 1
    amplitude: Float[np.ndarray, "truck bounce"]
    frequency: Float[np.ndarray, "truck bounce"]  # Hz
    phase: Float[np.ndarray, "truck axle bounce"]

    def take(self, rows: np.ndarray) -> "Passages":
        return Passages(*(field[rows] for field in self))


class _Deck(NamedTuple):
    effects: Float[np.ndarray, "girder place output"]  # of 1 kN: static µε at each gauge, then each mode's force
    eigenvalues: Float[np.ndarray, " mode"]
    damping: Float[np.ndarray, " mode"]
    strains: Float[np.ndarray, "mode gauge"]  # µε


def strain_histories(passages: Passages) -> Float[np.ndarray, "truck time gauge"]:
    """Noiseless µε at the five gauges, sampled at `RATE`."""
    return np.array(_histories(_deck(), passages, girder_shares(passages.centre)))


def girder_shares(centre: Float[np.ndarray, " truck"]) -> Float[np.ndarray, "truck girder"]:
    """The lever rule: each wheel loads the two girders beside it."""
    wheels = (centre[:, None, None] + np.array([[-_TRACK / 2], [_TRACK / 2]])) / _GIRDER_SPACING
    return np.maximum(0, 1 - np.abs(wheels - np.arange(len(GAUGES)))).mean(axis=1)


@cache
def _deck() -> _Deck:
    model = build_model(standin_bridge())
    lanes, properties = model.lanes, as_designed(model)
    unit_loads = np.zeros((model.node_dofs.size, len(lanes.dofs)))
    unit_loads[lanes.dofs, np.arange(len(lanes.dofs))] = -1.0
    places = np.arange(0, _TABLE_LENGTH, _TABLE_STEP) - np.c_[range(len(GAUGES))] * _GIRDER_SPACING * np.tan(_SKEW)
    with jax.enable_x64(True), jax.default_device(jax.local_devices(backend="cpu")[0]):
        modes = jax.tree.map(np.asarray, natural_modes(model, properties))
        static = np.asarray(jax.jit(lambda: model.gauges.read(deflect(model, properties, unit_loads)))())
        under_1_kN = jax.jit(jax.vmap(lambda lane, x: vehicle_loads(lanes, lane, np.array([1e3]), np.zeros(1), x)))
        nodal = np.asarray(under_1_kN(np.arange(len(GAUGES)), places))
    low = modes.eigenvalues < (2 * np.pi * _HIGHEST_MODE) ** 2
    shapes = modes.shapes[:, low]
    effects = nodal @ np.hstack([1e6 * static.T, -shapes[lanes.dofs]])
    return _Deck(effects, modes.eigenvalues[low], modes.damping[low], 1e6 * np.asarray(model.gauges.read(shapes)).T)


@jax.jit
@jax.default_matmul_precision("highest")
def _histories(deck: _Deck, passages: Passages, shares: Float[Array, "truck girder"]) -> Array:
    dt = 1 / (RATE * _SUBSTEPS)
    time = jnp.arange(SAMPLES * _SUBSTEPS) * dt

    def history(truck: Passages, share: Float[Array, " girder"]) -> Float[Array, "time gauge"]:
        table = jnp.tensordot(share, deck.effects, 1)
        place = (truck.speed * (time[:, None] - truck.arrival) - truck.offsets) / _TABLE_STEP
        nearest = jnp.clip(jnp.round(place).astype(jnp.int32), 0, len(table) - 1)  # within 2.3 cm
        swing = truck.amplitude * jnp.sin(2 * jnp.pi * truck.frequency * time[:, None, None] + truck.phase)
        effects = jnp.einsum("ta,tao->to", truck.loads * (1 + swing.sum(axis=-1)), table[nearest])
        static, forces = effects[:, : len(GAUGES)], effects[:, len(GAUGES) :]
        motion = newmark(jnp.asarray(deck.eigenvalues), jnp.asarray(deck.damping), forces, dt)
        return (static + (motion.displacement - forces / deck.eigenvalues) @ deck.strains)[::_SUBSTEPS]

    return jax.lax.map(lambda pair: history(*pair), (passages, shares), batch_size=8)
