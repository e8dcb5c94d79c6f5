"""A bridge in 3D, with a colour for each member and node."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from jaxtyping import Float
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.markers import CARETUP
from matplotlib.typing import ColorType
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from sim.bridge import Bridge
from sim.errors import InputError

_PLAIN, _LANE, _MODE = "#a3abb3", "#e08a1e", "#1f6fb2"
_MOST_LABELS = 60  # nodes; more names than this hide the bridge
_ELEVATION, _AZIMUTH = 20, -68  # degrees


def draw_bridge(
    axes: Axes3D,
    bridge: Bridge,
    member_colours: Mapping[str, ColorType] | None = None,
    node_colours: Mapping[str, ColorType] | None = None,
    title: str = "",
    *,
    labels: bool = False,
    displaced: Float[np.ndarray, "node 3"] | None = None,
) -> None:
    """Draw to scale, filling `axes` (made with `projection="3d"`). Items given no colour are thin and grey.

    `labels` names the nodes, and `displaced` (m) moves them.
    """
    member_colours, node_colours = member_colours or {}, node_colours or {}
    rest = np.array(list(bridge.nodes.values()))
    place = dict(zip(bridge.nodes, rest if displaced is None else rest + displaced, strict=True))
    members = sorted(bridge.members, key=member_colours.__contains__)  # the coloured ones on top
    axes.computed_zorder = False
    axes.add_collection3d(
        Line3DCollection(
            [[place[node] for node in bridge.members[name].nodes] for name in members],
            colors=[member_colours.get(name, _PLAIN) for name in members],
            linewidths=[2.2 if name in member_colours and displaced is None else 0.9 for name in members],
            clip_on=False,
        )
    )
    supports = dict.fromkeys((*bridge.supports, *bridge.springs) if displaced is None else (), "black")
    for colours, marker, size in ((supports, CARETUP, 70), (node_colours, "o", 28)):
        if colours:
            points = np.array([place[node] for node in colours]).T
            axes.scatter(
                *points, c=list(colours.values()), marker=marker, s=size, depthshade=False, clip_on=False, zorder=3
            )
    for node in place if labels else ():
        axes.text(*place[node], f" {node}", fontsize=7, va="bottom", parse_math=False)
    axes.text2D(0.5, 1.0, title, transform=axes.transAxes, ha="center", va="top", parse_math=False)
    _frame(axes, rest)


def plot_modes(
    bridge: Bridge, frequencies: Float[np.ndarray, " mode"], shapes: Float[np.ndarray, "node 3 mode"]
) -> Figure:
    """The bridge with its lanes and supports, above its lowest four modes."""
    figure = Figure(figsize=(11, 9), dpi=110)
    grid = figure.add_gridspec(3, 2, height_ratios=(2, 1, 1), left=0, right=1, bottom=0, top=0.98, wspace=0, hspace=0)
    deck = {node: _LANE for lane in bridge.lanes.values() for line in lane.lines for node in line}
    title = f"{bridge.name}\nsupports in black, lanes' nodes in orange"
    whole = figure.add_subplot(grid[0, :], projection="3d")
    draw_bridge(whole, bridge, None, deck, title, labels=len(bridge.nodes) <= _MOST_LABELS)
    size = np.ptp(list(bridge.nodes.values()), axis=0).max()
    for mode, hz in enumerate(frequencies[:4]):
        axes = figure.add_subplot(grid[1 + mode // 2, mode % 2], projection="3d")
        shape = shapes[:, :, mode] * 0.05 * size / (np.abs(shapes[:, :, mode]).max() or 1.0)
        draw_bridge(axes, bridge)
        draw_bridge(
            axes, bridge, dict.fromkeys(bridge.members, _MODE), None, f"Mode {mode + 1}: {hz:.2f} Hz", displaced=shape
        )
    return figure


def require_picture(path: Path) -> None:
    """Refuse a file name that names no format of picture."""
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"}:
        raise InputError(f"{path}: not the name of a picture. End it in .png, .svg or .pdf.")


def _frame(axes: Axes3D, points: Float[np.ndarray, "node 3"]) -> None:
    """Scale the view so that `points` fill the axes' cell of its figure, which 3D axes would shrink to a square."""
    up, turn = np.radians([_ELEVATION, _AZIMUTH])
    screen = [[-np.sin(turn), np.cos(turn), 0], [-np.sin(up) * np.cos(turn), -np.sin(up) * np.sin(turn), np.cos(up)]]
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    extent = 2 * np.abs((points - centre) @ np.transpose(screen)).max(axis=0) + 1e-9
    cell = axes.get_position(original=True).size * axes.figure.bbox.size
    half = 0.36 * cell.min() * (extent / cell).max()
    axes.set(**{f"{axis}lim": (middle - half, middle + half) for axis, middle in zip("xyz", centre, strict=True)})
    axes.set_box_aspect((1, 1, 1))
    axes.set_proj_type("ortho")
    axes.view_init(_ELEVATION, _AZIMUTH)
    axes.set_axis_off()
    axes.patch.set_visible(False)
