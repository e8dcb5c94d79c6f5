"""The modes of many structures, on the host in float64, with sparse and banded matrices.

This is the fast counterpart of `sim.modes`, which is dense so that JAX can differentiate it. Stiffness is linear in the
members' factors, so one sparse product assembles it, and the massless rotations couple only to their neighbours, so
condensing them costs little beside the eigensolve.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Self

import numpy as np
import scipy.linalg
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from sim.model import IDLE_FREQUENCY, Model

_SMALLEST_BLOCK = 28  # rows; below this, Python's overhead outweighs the arithmetic saved


@dataclass(frozen=True)
class _Block:
    """The entries of one block of the stiffness matrix, row by row."""

    rows: Int[np.ndarray, " entry"]
    columns: Int[np.ndarray, " entry"]
    terms: sparse.csr_array  # entry × (member + 1): what each member adds, and last the springs

    @classmethod
    def of(cls, model: Model, rows: Int[np.ndarray, " row"], columns: Int[np.ndarray, " column"]) -> Self:
        """The block that joins the degrees of freedom `rows` to `columns`."""
        row_of, column_of = np.full((2, model.node_dofs.size), -1)
        row_of[rows], column_of[columns] = np.arange(len(rows)), np.arange(len(columns))
        row, column, value, owner = model.entries(model.member_stiffness, model.node_stiffness)
        row, column = row_of[row], column_of[column]
        inside = (row >= 0) & (column >= 0)
        places, entry = np.unique(row[inside] * len(columns) + column[inside], return_inverse=True)
        terms = sparse.csr_array((value[inside], (entry, owner[inside])), (len(places), len(model.ends) + 1))
        return cls(*np.divmod(places, len(columns) or 1), terms)


class ModeSolver:
    """All that the structures of one bridge share."""

    def __init__(self, model: Model) -> None:
        size, massless = len(model.dynamic), model.massless
        if len(massless):
            coupled = model.assemble(model.member_stiffness, model.node_stiffness)[size:, size:]
            massless = massless[reverse_cuthill_mckee(coupled, symmetric_mode=True)]
        self._dofs, self._dynamic, self._massless = model.node_dofs.size, model.dynamic, massless
        self._direct = _Block.of(model, model.dynamic, model.dynamic)
        self._coupling = _Block.of(model, model.dynamic, massless)
        self._row_starts = np.searchsorted(self._coupling.rows, np.arange(size + 1))
        self._turning = _Block.of(model, massless, massless)
        self._bandwidth = int(np.max(self._turning.rows - self._turning.columns, initial=0))

        # M = S L Lᵀ S, where the diagonal S takes the nodes' factors and L has a unit diagonal or is the identity.
        mass = model.assemble(model.member_mass, model.node_mass)[:size, :size]
        self._mass = mass.diagonal()
        self._unmix = None  # L⁻¹
        if model.bridge.mass == "consistent":
            root = np.linalg.cholesky(mass.toarray() / np.sqrt(np.outer(self._mass, self._mass)))
            self._unmix = scipy.linalg.solve_triangular(root, np.eye(size), lower=True)

    def solve(
        self, stiffness: Float[np.ndarray, " member"], mass: Float[np.ndarray, " node"], count: int | None = None
    ) -> tuple[Float[np.ndarray, " mode"], Float[np.ndarray, "dynamic mode"]]:
        """ω² and shapes of unit modal mass under these factors: all of them, or the lowest `count`."""
        scale = (self._mass * mass[self._dynamic // 6]) ** -0.5
        matrix = self._condensed(np.append(stiffness, 1.0), scale)
        if self._unmix is not None:
            matrix = self._unmix @ matrix @ self._unmix.T
        if count is None or count >= len(matrix):
            values, vectors = np.linalg.eigh(matrix)  # NumPy's, since it lets other threads run
        else:
            values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(0, count - 1))
        if self._unmix is not None:
            vectors = self._unmix.T @ vectors
        vectors *= scale[:, None]
        return values, vectors

    def expand(
        self, stiffness: Float[np.ndarray, " member"], shapes: Float[np.ndarray, "dynamic mode"]
    ) -> Float[np.ndarray, "dof mode"]:
        """The shapes at every degree of freedom, with the massless ones following."""
        factors = np.append(stiffness, 1.0)
        whole = np.zeros((self._dofs, shapes.shape[1]))
        whole[self._dynamic] = shapes
        if len(self._massless):
            whole[self._massless] = self._turn(factors, -self._across(factors, np.ones(len(shapes))).T @ shapes)
        return whole

    def _condensed(
        self, factors: Float[np.ndarray, " owner"], scale: Float[np.ndarray, " n"]
    ) -> Float[np.ndarray, "n n"]:
        """Kdd − Kdm Kmm⁻¹ Kmd, with rows and columns times `scale`."""
        if len(self._massless):
            across = self._across(factors, scale)
            matrix = across @ self._turn(factors, across.toarray(order="F").T)
            matrix *= -1
        else:
            matrix = np.zeros((len(scale), len(scale)))
        direct = self._direct
        matrix[direct.rows, direct.columns] += direct.terms @ factors * scale[direct.rows] * scale[direct.columns]
        return matrix

    def _across(self, factors: Float[np.ndarray, " owner"], scale: Float[np.ndarray, " n"]) -> sparse.csr_array:
        """Kdm, with its rows times `scale`."""
        values = self._coupling.terms @ factors * scale[self._coupling.rows]
        return sparse.csr_array((values, self._coupling.columns, self._row_starts), (len(scale), len(self._massless)))

    def _turn(
        self, factors: Float[np.ndarray, " owner"], moments: Float[np.ndarray, "massless case"]
    ) -> Float[np.ndarray, "massless case"]:
        """Kmm⁻¹ times `moments`, which it overwrites."""
        matrix = np.zeros((len(moments), len(moments)))
        matrix[self._turning.rows, self._turning.columns] = self._turning.terms @ factors
        return _solve_banded(matrix, max(self._bandwidth, _SMALLEST_BLOCK), moments)


def _solve_banded(
    matrix: Float[np.ndarray, "n n"], width: int, right: Float[np.ndarray, "n case"]
) -> Float[np.ndarray, "n case"]:
    """Block-tridiagonal elimination of a positive definite matrix, in place. LAPACK's takes one case at a time."""
    blocks = [slice(start, start + width) for start in range(0, len(matrix), width)]
    for block, after in pairwise([*blocks, slice(0)]):
        inverse = np.linalg.inv(matrix[block, block])
        right[block], matrix[block, after] = inverse @ right[block], inverse @ matrix[block, after]
        matrix[after, after] -= matrix[after, block] @ matrix[block, after]
        right[after] -= matrix[after, block] @ right[block]
    for after, block in pairwise(reversed(blocks)):
        right[block] -= matrix[block, after] @ right[after]
    return right


mode_solver = lru_cache(maxsize=4)(ModeSolver)


def lowest_modes(model: Model, count: int) -> tuple[Float[np.ndarray, " mode"], Float[np.ndarray, "node 3 mode"]]:
    """The frequencies (Hz) of the bridge as designed, and its nodes' translations in each mode."""
    solver, stiffness = mode_solver(model), np.ones(len(model.members))
    values, shapes = solver.solve(stiffness, np.ones(len(model.nodes)), count)
    real = ~np.isclose(values, IDLE_FREQUENCY**2, rtol=1e-9)
    return np.sqrt(values[real]) / (2 * np.pi), solver.expand(stiffness, shapes[:, real])[model.node_dofs[:, :3]]
