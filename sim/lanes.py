"""Lanes as triangles in x: the share of an axle that each deck node carries."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from sim.bridge import Bridge


@dataclass(frozen=True, eq=False)
class Lanes:
    """The `deck` axis runs over every node of any lane. Distances (m) start at each lane's first ramp foot."""

    names: tuple[str, ...]
    nodes: Int[np.ndarray, " deck"]
    share: Float[np.ndarray, "lane deck"]  # the triangle's height; 0 off the lane
    peak: Float[np.ndarray, "lane deck"]  # where the node stands
    rise: Float[np.ndarray, "lane deck"]  # the triangle's width before the node
    fall: Float[np.ndarray, "lane deck"]  # and after it
    length: Float[np.ndarray, " lane"]  # to the lane's last node

    @property
    def dofs(self) -> Int[np.ndarray, " deck"]:
        """The vertical degrees of freedom that traffic loads."""
        return 6 * self.nodes + 2

    def crossing_time(self, lane: int, wheelbase: float, speed: float) -> float:
        """Seconds until the last axle, `wheelbase` m behind the first, reaches the lane's last node."""
        return (float(self.length[lane]) + wheelbase) / speed


def lay_lanes(bridge: Bridge) -> Lanes:
    loaded = {node for lane in bridge.lanes.values() for line in lane.lines for node in line}
    deck = {node: i for i, node in enumerate(node for node in bridge.nodes if node in loaded)}
    share, peak = np.zeros((2, len(bridge.lanes), len(deck)))
    rise, fall = np.ones((2, len(bridge.lanes), len(deck)))
    length = np.zeros(len(bridge.lanes))
    for row, lane in enumerate(bridge.lanes.values()):
        weights = np.array(lane.weights or [1.0] * len(lane.lines))
        stations = [np.array([bridge.nodes[node][0] for node in line]) for line in lane.lines]
        start = min(2 * x[0] - x[1] for x in stations)
        length[row] = max(x[-1] for x in stations) - start
        for line, x, weight in zip(lane.lines, stations, weights / weights.sum(), strict=True):
            at = row, [deck[node] for node in line]
            panels = np.pad(np.diff(x), 1, mode="edge")  # an end node's triangle is mirrored outward
            share[at], peak[at], rise[at], fall[at] = weight, x - start, panels[:-1], panels[1:]
    nodes = np.flatnonzero([node in loaded for node in bridge.nodes])
    return Lanes(tuple(bridge.lanes), nodes, share, peak, rise, fall, length)
