"""A 3 x 3 x 3 convolution with zero padding, as matrix products that skip the padding where they can.

A bridge's grid is long and thin. Along an axis of one cell only the middle tap meets data. Along an axis of two,

    y₀ = w₁x₀ + w₂x₁ = w₁(x₀ + x₁) + (w₂ − w₁)x₁
    y₁ = w₀x₀ + w₁x₁ = w₁(x₀ + x₁) + (w₀ − w₁)x₀

takes three products in place of six (Karatsuba's trick), so a 2 x 2 cross-section takes 9 in place of 36.
"""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from trident_jax.networks.products import linear


def convolve(
    values: Float[Array, "x y z batch before"], kernel: Float[Array, "after 3 3 3 before"], dtype: DTypeLike
) -> Float[Array, "x y z batch after"]:
    return _along(2, values, kernel, dtype)


def _along(axis: int, values: Array, kernel: Array, dtype: DTypeLike) -> Array:
    """Convolve over the grid's axes up to `axis`, for which the kernel still has taps."""
    if axis < 0:
        flat = linear(values.reshape(-1, values.shape[-1]), kernel, dtype)
        return flat.reshape(*values.shape[:-1], -1)
    taps = jnp.unstack(kernel, axis=1 + axis)
    if values.shape[axis] == 1:
        return _along(axis - 1, values, taps[1], dtype)
    if values.shape[axis] == 2:
        first, second = jnp.split(values, 2, axis)
        shared = _along(axis - 1, first + second, taps[1], dtype)
        from_second = _along(axis - 1, second, taps[2] - taps[1], dtype)
        from_first = _along(axis - 1, first, taps[0] - taps[1], dtype)
        return jnp.concatenate([shared + from_second, shared + from_first], axis)
    neighbours = jnp.concatenate([shift(values, 1, axis), values, shift(values, -1, axis)], axis=-1)
    return _along(axis - 1, neighbours, kernel.reshape(*kernel.shape[: 1 + axis], -1), dtype)


def shift(values: Array, by: int, axis: int) -> Array:
    """`values` moved `by` places up `axis`, with zeros moving in."""
    padding = [(by, -by, 0) if i == axis else (0, 0, 0) for i in range(values.ndim)]
    return jax.lax.pad(values, jnp.zeros((), values.dtype), padding)
