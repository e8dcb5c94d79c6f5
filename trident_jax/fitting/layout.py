"""Products of complex arrays laid out (row, band, column), so that real mode shapes act on all bands in one product."""

import numpy as np
from jaxtyping import Complex, Float


def as_real(motion: Complex[np.ndarray, "row ..."]) -> Float[np.ndarray, "row part"]:
    """Each row's real and imaginary parts, side by side."""
    return np.ascontiguousarray(motion).reshape(len(motion), -1).view(np.float32)


def rotate(matrix: Float[np.ndarray, "a b"], motion: Complex[np.ndarray, "b ..."]) -> Complex[np.ndarray, "a ..."]:
    return (matrix @ as_real(motion)).view(np.complex64).reshape(len(matrix), *motion.shape[1:])


def by_band(motion: np.ndarray) -> np.ndarray:
    """A view with the bands first, or back."""
    return motion.swapaxes(0, 1)


def times(
    motion: Complex[np.ndarray, "row band a"], matrices: Complex[np.ndarray, "band a b"]
) -> Complex[np.ndarray, "row band b"]:
    product = np.empty((*motion.shape[:2], matrices.shape[2]), np.complex64)
    np.matmul(by_band(motion), matrices, out=by_band(product))
    return product


def inner(
    left: Complex[np.ndarray, "row band a"], right: Complex[np.ndarray, "row band b"]
) -> Complex[np.ndarray, "band a b"]:
    """leftᴴ right"""
    return by_band(left.conj()).mT @ by_band(right)


def dot(
    left: Complex[np.ndarray, "row band a"], right: Complex[np.ndarray, "row band a"]
) -> Float[np.ndarray, "row band"]:
    """Re Σ conj(left) · right"""
    return np.einsum("rba,rba->rb", left.view(np.float32), right.view(np.float32))


def trace(matrices: Complex[np.ndarray, "band a a"]) -> Float[np.ndarray, " band"]:
    return np.einsum("bii->b", matrices).real.astype(float)
