"""Sensors as linear readings of the bridge's degrees of freedom."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from sim.bridge import AXES, Bridge
from sim.elements import Element


@dataclass(frozen=True, eq=False)
class Probes:
    """Channel i reads Σⱼ weights[i, j] · motion[dofs[i, j]]."""

    names: tuple[str, ...]
    dofs: Int[np.ndarray, "channel term"]
    weights: Float[np.ndarray, "channel term"]

    @property
    def restrained(self) -> Bool[np.ndarray, " channel"]:
        """Channels that a support holds still. They read zero, and are masked rather than dead."""
        return np.count_nonzero(self.weights, axis=1) == 0

    def read(self, motion: Float[Any, "dof column"]) -> Any:
        """A row for each channel, as the same kind of array as `motion`. Naming JAX's would import it."""
        return (motion[self.dofs] * self.weights[:, :, None].astype(motion.dtype)).sum(axis=1)


def place_accelerometers(bridge: Bridge, restrained: Bool[np.ndarray, "node 6"]) -> Probes:
    return _at_nodes(bridge, bridge.accelerometers, "", restrained)


def place_displacement_sensors(bridge: Bridge, restrained: Bool[np.ndarray, "node 6"]) -> Probes:
    return _at_nodes(bridge, bridge.displacement_sensors, "u", restrained)


def place_gauges(bridge: Bridge, elements: dict[str, Element], member_dofs: Int[np.ndarray, "member 12"]) -> Probes:
    gauges = bridge.sensors.gauges
    index = {member: i for i, member in enumerate(elements)}
    weights = np.array([elements[gauge.member].strain(gauge) for gauge in gauges.values()]).reshape(-1, 12)
    return Probes(tuple(gauges), member_dofs[[index[gauge.member] for gauge in gauges.values()]], weights)


def _at_nodes(bridge: Bridge, channels: list[tuple[str, str]], prefix: str, restrained: np.ndarray) -> Probes:
    index = {node: i for i, node in enumerate(bridge.nodes)}
    dofs = np.array([6 * index[node] + AXES.index(axis) for node, axis in channels], dtype=int).reshape(-1, 1)
    names = tuple(f"{node}.{prefix}{axis}" for node, axis in channels)
    return Probes(names, dofs, 1.0 - restrained.ravel()[dofs])
