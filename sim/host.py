"""The modes of many structures, on the host in float64, with SciPy's sparse and banded routines.

This is the fast counterpart of `sim.modes`, which is dense so that JAX can differentiate it. Stiffness is linear in the
members' factors, so one sparse product assembles it, and the massless rotations couple only to their neighbours, so
condensing them costs little beside the eigensolve.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Self

import numpy as np
import scipy.linalg
from jaxtyping import Float, Int
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from threadpoolctl import ThreadpoolController

from sim.model import IDLE_FREQUENCY, Model

_all_cores = threading.Lock()  # BLAS's thread count is one setting for the whole process
_thread_pools = cache(ThreadpoolController)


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
        self.nodes = model.dynamic // 6
        size, massless = len(model.dynamic), model.massless
        if len(massless):
            coupled = model.assemble(model.member_stiffness, model.node_stiffness)[size:, size:]
            massless = massless[reverse_cuthill_mckee(coupled, symmetric_mode=True)]
        self._direct = _Block.of(model, model.dynamic, model.dynamic)
        self._coupling = _Block.of(model, model.dynamic, massless)
        self._row_starts = np.searchsorted(self._coupling.rows, np.arange(size + 1))
        self._turning = _Block.of(model, massless, massless)
        self._band_shape = 1 + np.max(self._turning.rows - self._turning.columns, initial=0), len(massless)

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
        scale = (self._mass * mass[self.nodes]) ** -0.5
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

    def _condensed(
        self, factors: Float[np.ndarray, " owner"], scale: Float[np.ndarray, " n"]
    ) -> Float[np.ndarray, "n n"]:
        """Kdd − Kdm Kmm⁻¹ Kmd, with rows and columns times `scale`."""
        direct, coupling, turning = self._direct, self._coupling, self._turning
        if len(coupling.rows):
            band = np.zeros((2 * self._band_shape[0] - 1, self._band_shape[1]))  # the upper half wraps to the end
            band[turning.rows - turning.columns, turning.columns] = turning.terms @ factors
            values = coupling.terms @ factors * scale[coupling.rows]
            across = sparse.csr_array((values, coupling.columns, self._row_starts), (len(scale), band.shape[1]))
            follow = scipy.linalg.solveh_banded(
                band[: self._band_shape[0]], -across.toarray().T, lower=True, overwrite_b=True, check_finite=False
            )
            matrix = across @ follow
        else:
            matrix = np.zeros((len(scale), len(scale)))
        matrix[direct.rows, direct.columns] += direct.terms @ factors * scale[direct.rows] * scale[direct.columns]
        return matrix


mode_solver = lru_cache(maxsize=4)(ModeSolver)


def lowest_modes(model: Model, count: int) -> tuple[Float[np.ndarray, " mode"], Float[np.ndarray, "node 3 mode"]]:
    """The frequencies (Hz) of the bridge as designed, and its nodes' translations in each mode."""
    values, vectors = mode_solver(model).solve(np.ones(len(model.members)), np.ones(len(model.nodes)), count)
    shapes = np.zeros((model.node_dofs.size, len(values)))
    shapes[model.dynamic] = vectors
    real = ~np.isclose(values, IDLE_FREQUENCY**2, rtol=1e-9)
    return np.sqrt(values[real]) / (2 * np.pi), shapes[model.node_dofs[:, :3]][..., real]


def for_each(work: Callable[[int], None], count: int) -> None:
    """Run `work(0)` to `work(count - 1)`, one to a core: an eigensolve gains little from BLAS's own threads."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with _all_cores, _thread_pools().limit(limits=1, user_api="blas"), ThreadPoolExecutor(cores) as pool:
        list(pool.map(work, range(count)))
