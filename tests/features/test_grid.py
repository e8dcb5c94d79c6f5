import numpy as np
import pytest

from trident_jax.datasets.recipe import make_recipe
from trident_jax.features.grid import grid_of, lay_grid


def box_truss(stations):
    """Nodes of a box of two by two lines, with members between neighbours."""
    index = np.arange(4 * stations).reshape(stations, 2, 2)
    pairs = [(index[:-1], index[1:]), (index[:, 0], index[:, 1]), (index[:, :, 0], index[:, :, 1])]
    ends = np.concatenate([np.stack([a.ravel(), b.ravel()], axis=1) for a, b in pairs])
    return np.argwhere(index >= 0), ends


def test_the_reference_truss_is_9_by_2_by_2():
    model = make_recipe().model
    grid = grid_of(model)
    assert grid.shape == (9, 2, 2) and grid.mask.all()
    assert grid.cells[model.nodes.index("TL5")].tolist() == [5, 1, 1]


@pytest.mark.parametrize(
    "distort",
    [
        lambda x, y, z: (x, y, z * (1 + np.sin(np.pi * x / 55)) + 0.2 * np.sin(np.pi * x / 55)),  # arched
        lambda x, y, z: (x + 1.7 * y, y, z),  # skewed by more than a panel
        lambda x, y, z: (x, y, z + 0.2 * x),  # on a grade
        lambda x, y, z: (x, y + 0.01 * (x - 27) ** 2, z),  # curved in plan
        lambda x, y, z: np.random.default_rng(0).normal((x, y, z), 0.03),  # as surveyed
    ],
)
def test_a_distorted_truss_keeps_its_neighbours(distort):
    cells, ends = box_truss(12)
    grid = lay_grid(np.stack(distort(*(cells * [5.0, 4.0, 3.0]).T), axis=1), ends)
    assert len(set(grid.flat)) == len(cells) == grid.mask.sum()
    assert grid.mask.mean() >= 2 / 3
    assert np.abs(grid.cells[ends[:, 0]] - grid.cells[ends[:, 1]]).max() == 1


@pytest.mark.parametrize("seed", range(20))
def test_any_nodes_get_a_cell_each_on_a_compact_grid(seed):
    random = np.random.default_rng(seed)
    count = random.integers(2, 120)
    points = np.round(random.random((count, 3)) * random.choice([0, 2, 40], 3), random.integers(0, 3))
    grid = lay_grid(points, random.integers(0, count, (2 * count, 2)))
    assert len(set(grid.flat)) == count == grid.mask.sum()
    assert grid.mask.mean() >= 0.5
