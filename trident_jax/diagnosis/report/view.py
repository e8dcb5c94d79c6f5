"""The bridge in parallel projection, as the page first shows and prints it. `turn.js` draws the other angles."""

import math
from typing import NamedTuple

import numpy as np

from sim.bridge import Bridge

WIDTH, MARGIN = 1000, 45
_ROOMY = 70  # the drawn length of a member that has room for the pen's full width
TURN, TILT = -0.45, 0.42  # rad, about z and then towards the viewer


class Point(NamedTuple):
    place: str  # "x,y,z" about the bridge's centre
    x: float
    y: float
    sensor: bool


class View(NamedTuple):
    points: dict[str, Point]
    width: int
    height: int
    margin: int
    turn: float
    tilt: float
    pen: float  # share of the full width of lines and dots


def draw(bridge: Bridge, sensors: set[str]) -> View:
    places = np.array(list(bridge.nodes.values()))
    places -= (places.min(axis=0) + places.max(axis=0)) / 2
    x, y, z = places.T
    depth = x * np.sin(TURN) + y * np.cos(TURN)
    flat = np.stack([x * np.cos(TURN) - y * np.sin(TURN), -(z * np.cos(TILT) + depth * np.sin(TILT))], axis=1)
    reach = np.maximum(np.abs(flat).max(axis=0), 1e-9)
    height = int(np.clip((WIDTH - 2 * MARGIN) * reach[1] / reach[0] + 2 * MARGIN, 300, 560))
    half = np.array([WIDTH, height]) / 2
    scale = ((half - MARGIN) / reach).min()
    flat = np.round(half + flat * scale, 1)
    length = np.median([math.dist(*(bridge.nodes[node] for node in m.nodes)) for m in bridge.members.values()])
    points = {
        name: Point(",".join(f"{value:.5g}" for value in place), float(at[0]), float(at[1]), name in sensors)
        for name, place, at in zip(bridge.nodes, places, flat, strict=True)
    }
    return View(points, WIDTH, height, MARGIN, TURN, TILT, round(float(np.clip(scale * length / _ROOMY, 0.2, 1)), 2))
