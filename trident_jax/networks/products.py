"""Matrix products of rounded factors, in the forms that XLA's CPU back end runs fastest.

It keeps a product in bfloat16 only if the result is float32, the left factor is summed along its rows, and neither
factor comes straight from a transposition. Automatic differentiation breaks these rules, so gradients are written out.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float


def contract(axes: str, left: Array, right: Array, dtype: DTypeLike) -> Array:
    """`einsum` of the factors rounded to `dtype`, summed in at least float32."""
    wide = jnp.promote_types(dtype, jnp.float32)
    precision = jax.lax.Precision.HIGHEST if wide == dtype else None
    return jnp.einsum(axes, left.astype(dtype), right.astype(dtype), precision=precision, preferred_element_type=wide)


def transposed(matrix: Float[Array, "*group m n"]) -> Float[Array, "*group n m"]:
    """A transposition that is carried out, and not folded into the product that follows."""
    return jax.lax.optimization_barrier(matrix.mT[None])[0]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def linear(
    values: Float[Array, "*group row before"], weights: Float[Array, "*group after before"], dtype: DTypeLike
) -> Float[Array, "*group row after"]:
    return contract("...rb,...ab->...ra", values, weights, dtype)


def _forward(values: Array, weights: Array, dtype: DTypeLike) -> tuple[Array, tuple[Array, Array]]:
    return linear(values, weights, dtype), (values, weights)


def _backward(dtype: DTypeLike, factors: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    values, weights = factors
    d_values = contract("...ra,...ab->...rb", slope, weights, dtype)
    return d_values, contract("...ar,...rb->...ab", transposed(slope), values, dtype)


linear.defvjp(_forward, _backward)
