"""Complex arrays whose columns each belong to a band, so that real mode shapes act on all bands in one product."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from jaxtyping import Complex, Float, Int
from scipy import sparse

_TURNS = np.array([1, 1j, -1, -1j], np.complex64)


@dataclass(frozen=True)
class Columns:
    """How many columns each band has. They stand in the order of the bands."""

    counts: Int[np.ndarray, " band"]

    @cached_property
    def band(self) -> Int[np.ndarray, " column"]:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def _runs(self) -> list[tuple[slice, slice, int]]:
        """Neighbouring bands of one count take one batched product: their places, their columns, and that count."""
        starts = np.concatenate([[0], self.counts.cumsum()])
        edges = [*np.flatnonzero(np.diff(self.counts, prepend=-1)), len(self.counts)]
        runs = [(slice(a, b), slice(starts[a], starts[b]), self.counts[a]) for a, b in pairwise(edges)]
        return [run for run in runs if run[2]]

    def times(
        self, matrices: Complex[np.ndarray, "band a b"], columns: Complex[np.ndarray, "b column"]
    ) -> Complex[np.ndarray, "a column"]:
        """Each column multiplied by its band's matrix."""
        product = np.empty((matrices.shape[1], len(self.band)), np.result_type(matrices, columns))
        for bands, part, count in self._runs:
            np.matmul(matrices[bands], _stacked(columns[:, part], count), out=_stacked(product[:, part], count))
        return product

    def adjoint_times(
        self, matrices: Complex[np.ndarray, "band a b"], columns: Complex[np.ndarray, "a column"]
    ) -> Complex[np.ndarray, "b column"]:
        return self.times(matrices.mT, columns.conj()).conj()

    def outer(
        self, left: Complex[np.ndarray, "a column"], right: Complex[np.ndarray, "b column"]
    ) -> Complex[np.ndarray, "band a b"]:
        """Σ left rightᴴ over each band's columns."""
        total = np.zeros((len(self.counts), len(left), len(right)), np.result_type(left, right))
        right = right.conj()
        for bands, part, count in self._runs:
            np.matmul(_stacked(left[:, part], count), _stacked(right[:, part], count).mT, out=total[bands])
        return total

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over each band's columns, which are the last axis."""
        summed, held = np.zeros((*values.shape[:-1], len(self.counts)), values.dtype), self.counts > 0
        summed[..., held] = np.add.reduceat(values, (self.counts.cumsum() - self.counts)[held], axis=-1)
        return summed

    def split(self, columns: np.ndarray) -> list[np.ndarray]:
        return [columns[:, end - count : end] for count, end in zip(self.counts, self.counts.cumsum(), strict=True)]


def joined(blocks: list[Complex[np.ndarray, "row _"]]) -> tuple[Columns, Complex[np.ndarray, "row column"]]:
    """One block a band, side by side."""
    counts = np.array([block.shape[1] for block in blocks])
    return Columns(counts), np.concatenate(blocks, axis=1, out=np.empty((len(blocks[0]), counts.sum()), np.complex64))


def _stacked(columns: np.ndarray, count: int) -> np.ndarray:
    return columns.reshape(len(columns), -1, count).swapaxes(0, 1)


def as_real(columns: Complex[np.ndarray, "row column"]) -> Float[np.ndarray, "row part"]:
    """Each row's real and imaginary parts, side by side."""
    return np.ascontiguousarray(columns, np.complex64).view(np.float32)


def rotate(
    matrix: Float[np.ndarray, "a b"] | sparse.csr_array, columns: Complex[np.ndarray, "b column"]
) -> Complex[np.ndarray, "a column"]:
    return (matrix @ as_real(columns)).view(np.complex64)


def power(columns: Complex[np.ndarray, "row column"]) -> Float[np.ndarray, " column"]:
    parts = as_real(columns)
    return np.einsum("rc,rc->c", parts, parts).reshape(-1, 2).sum(axis=1, dtype=float)


def trace(matrices: Complex[np.ndarray, "band a a"]) -> Float[np.ndarray, " band"]:
    return np.einsum("bii->b", matrices).real.astype(float)


def turns(generator: np.random.Generator, *shape: int) -> Complex[np.ndarray, "..."]:
    """Draws of unit variance that vary less than Gaussian ones."""
    return _TURNS[generator.integers(4, size=shape, dtype=np.uint8)]
