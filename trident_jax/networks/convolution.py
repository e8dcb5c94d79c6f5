"""A 3 x 3 x 3 convolution with zero padding, as one batch of matrix products that skips the padding where it can.

A bridge's grid is long in x and thin in y and z. Across one cell only the middle tap meets data. Across two,

    out₀ = w₁v₀ + w₂v₁ = w₁(v₀ + v₁) + (w₂ − w₁)v₁
    out₁ = w₀v₀ + w₁v₁ = w₁(v₀ + v₁) + (w₀ − w₁)v₀

takes three products in place of six (Karatsuba's trick), so a 2 x 2 cross-section takes 9 in place of 36.
"""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from trident_jax.networks.products import linear


def convolve(
    values: Float[Array, "y z x batch before"], kernel: Float[Array, "3 3 after 3*before"], dtype: DTypeLike
) -> Float[Array, "y z x batch after"]:
    """The kernel's axes are its taps in y and z, its outputs, and its taps in x by its inputs."""
    ny, nz, nx, batch, before = values.shape
    terms = _terms(_terms(values.reshape(ny, nz, nx * batch, before), axis=-3), axis=-4)  # y term and z term in front
    taps = _taps(_taps(kernel, ny, axis=0), nz, axis=1)
    rows = jnp.concatenate([shift(terms, batch, -2), terms, shift(terms, -batch, -2)], axis=-1)
    taps = taps.reshape(-1, *taps.shape[2:])
    products = linear(rows.reshape(len(taps), -1, rows.shape[-1]), taps, dtype).reshape(*terms.shape[:-1], -1)
    return _combine(_combine(products, ny, axis=-4), nz, axis=-3).reshape(ny, nz, nx, batch, -1)


def _terms(values: Array, axis: int) -> Array:
    """What each of an axis's products takes, stacked in front."""
    if values.shape[axis] == 1:
        return values[None]
    if values.shape[axis] == 2:
        first, second = jnp.split(values, 2, axis)
        return jnp.stack([first, first + second, second])
    return jnp.stack([shift(values, 1, axis), values, shift(values, -1, axis)])


def _taps(kernel: Array, cells: int, axis: int) -> Array:
    """What each of those terms is multiplied by."""
    middle = jax.lax.index_in_dim(kernel, 1, axis)
    if cells == 1:
        return middle
    outer = jax.lax.broadcasted_iota(int, kernel.shape, axis) != 1
    return kernel - jnp.where(outer, middle, 0) if cells == 2 else kernel


def _combine(products: Array, cells: int, axis: int) -> Array:
    """The outputs along `axis`, from the products stacked in front."""
    if cells == 2:
        from_first, shared, from_second = jnp.unstack(products)
        return jnp.concatenate([shared + from_second, shared + from_first], axis)
    return products.sum(axis=0)


def shift(values: Array, by: int, axis: int) -> Array:
    """`values` moved `by` places up `axis`, with zeros moving in."""
    padding = [(0, 0, 0)] * values.ndim
    padding[axis] = (by, -by, 0)
    return jax.lax.pad(values, jnp.zeros((), values.dtype), padding)
