"""A bridge's nodes on a compact 3D grid, for the convolutions: each in its own cell, in their order in space."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from jaxtyping import Bool, Float, Int

from sim.model import Model

_SAME = 1e-3  # m: coordinates this close are on one grid line
_ROOM = 1.5  # the most cells for each node
_ORDERS = ((1, 0, 2), (0, 1, 2))  # across the deck first suits a skew, and along it first a curve


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, int, int]
    cells: Int[np.ndarray, "node 3"]

    @property
    def flat(self) -> Int[np.ndarray, " node"]:
        """Each node's place among the cells in C order."""
        return np.ravel_multi_index(tuple(self.cells.T), self.shape)

    @property
    def mask(self) -> Bool[np.ndarray, "x y z"]:
        """True where a cell holds a node."""
        return np.isin(np.arange(math.prod(self.shape)), self.flat).reshape(self.shape)


@lru_cache(maxsize=16)
def grid_of(model: Model) -> Grid:
    return lay_grid(np.array(list(model.bridge.nodes.values())), model.ends)


def lay_grid(points: Float[np.ndarray, "node 3"], ends: Int[np.ndarray, "member 2"]) -> Grid:
    """The bridge's own grid lines where they are compact; otherwise the small grid that keeps members shortest."""
    lines = np.stack([_lines(axis) for axis in points.T], axis=1)
    own = _trimmed(lines)
    if math.prod(own.shape) <= _ROOM * len(points) and len(set(own.flat)) == len(points):
        return own
    fitted = (_deal(lines, shape, order) for shape in _shapes(len(points), own.shape) for order in _ORDERS)
    return min(fitted, key=lambda grid: _stretch(grid, ends))


def _lines(coordinates: Float[np.ndarray, " node"]) -> Int[np.ndarray, " node"]:
    values, place = np.unique(coordinates, return_inverse=True)
    return np.concatenate([[0], np.cumsum(np.diff(values) > _SAME)])[place]


def _shapes(nodes: int, lines: tuple[int, ...]) -> list[tuple[int, int, int]]:
    """Every cross-section that the bridge could have, each with just enough length."""
    sections = product(range(1, min(lines[1], 12) + 1), range(1, min(lines[2], 12) + 1))
    return [(math.ceil(nodes / (ny * nz)), ny, nz) for ny, nz in sections if ny * nz <= nodes]


def _deal(lines: Int[np.ndarray, "node 3"], shape: tuple[int, int, int], order: tuple[int, ...]) -> Grid:
    """Cut the nodes into equal slabs along the first axis of `order`, each slab along the second, and so on."""
    cells = np.zeros_like(lines)
    groups = [np.arange(len(lines))]
    for axis in order:
        parts = []
        for group in groups:
            ranked = group[np.lexsort((*lines[group].T[::-1], lines[group, axis]))]
            for place, part in enumerate(np.array_split(ranked, shape[axis])):
                cells[part, axis] = place
                parts.append(part)
        groups = [part for part in parts if len(part) > 1]
    return _trimmed(cells)


def _trimmed(cells: Int[np.ndarray, "node 3"]) -> Grid:
    nx, ny, nz = (cells.max(axis=0) + 1).tolist()
    return Grid((nx, ny, nz), cells)


def _stretch(grid: Grid, ends: Int[np.ndarray, "member 2"]) -> float:
    """The members' mean squared length in cells, weighted by the number of cells."""
    return float(np.square(grid.cells[ends[:, 0]] - grid.cells[ends[:, 1]]).sum(axis=1).mean() * math.prod(grid.shape))
