"""The ConvLSTM of the Trident paper's Eq. 1-6 (Shi et al. 2015), with a kernel of three cells along x.

    i = σ(Wi * [X, H] + Pi ⊙ c + bi)      g = tanh(Wg * [X, H] + bg)            c′ = f ⊙ c + i ⊙ g
    f = σ(Wf * [X, H] + Pf ⊙ c + bf)      o = σ(Wo * [X, H] + Po ⊙ c′ + bo)     H′ = o ⊙ tanh(c′)

Features come first and (cell, batch) last. A step along x is then a shift of columns, each gate is a block of rows,
and no product, forward or backward, needs an activation transposed. The backward pass is written out so that it keeps
only the gates' sums and the states, and recomputes the rest while it is in cache.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from trident_jax.networks.convolution import shift
from trident_jax.networks.products import contract, transposed

Field = Float[Array, "hidden cell batch"]


class Gates(NamedTuple):
    """The parameters, with the gates in the order i, f, g, o."""

    kernel: Float[Array, "4*hidden 3 filter+hidden"]
    bias: Float[Array, " 4*hidden"]
    peepholes: Float[Array, "3 hidden cell"]


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def last_hidden_state(
    gates: Gates, frames: Float[Array, "frame filter cell batch"], stride: int, dtype: DTypeLike
) -> Field:
    """H after the last frame. Neighbours along x are `stride` cells apart, and factors are rounded to `dtype`.

    The frames are data: no gradient flows to them.
    """
    return _forward(gates, frames, stride, dtype)[0]


def _forward(gates: Gates, frames: Array, stride: int, dtype: DTypeLike) -> tuple[Field, Any]:
    on_ones = jnp.pad(gates.bias[:, None, None], ((0, 0), (1, 1), (0, 0)))  # the bias is the middle tap of a constant
    matrix = jnp.concatenate([on_ones, gates.kernel], axis=2).reshape(len(gates.bias), -1).astype(dtype)

    def step(state: tuple[Field, Field], frame: Array) -> tuple[tuple[Field, Field], Any]:
        hidden, cell = state
        sums = contract("gk,kn->gn", matrix, _neighbourhood(frame, hidden, stride), dtype)
        *_, o, new = _gates(sums, cell, gates.peepholes)
        return (o * jnp.tanh(new), new), (frame, _pack(hidden, dtype), _pack(sums, dtype), cell)

    zero = jnp.zeros((gates.peepholes.shape[1], *frames.shape[2:]), frames.dtype)
    (hidden, _), tape = jax.lax.scan(step, (zero, zero), frames)
    return hidden, (gates, tape)


def _pack(values: Array, dtype: DTypeLike) -> Array:
    """As integers, because XLA's CPU back end would widen a whole bfloat16 tape to write one frame of it."""
    return values.astype(dtype).view(f"uint{8 * jnp.dtype(dtype).itemsize}")


def _neighbourhood(frame: Array, hidden: Field, stride: int) -> Float[Array, "3*(1+filter+hidden) cell*batch"]:
    """[1, X, H] behind, at and ahead of each cell."""
    here = jnp.concatenate([jnp.ones_like(frame[:1]), frame, hidden]).reshape(-1, frame[0].size)
    columns = stride * frame.shape[-1]
    return jnp.concatenate([shift(here, columns, 1), here, shift(here, -columns, 1)])


def _gates(sums: Array, cell: Field, peepholes: Array) -> tuple[Field, Field, Field, Field, Field]:
    """i, f, g, o and c′."""
    i, f, g, o = sums.reshape(4, *cell.shape)
    to_i, to_f, to_o = peepholes[..., None]
    i, f, g = _sigmoid(i + to_i * cell), _sigmoid(f + to_f * cell), jnp.tanh(g)
    new = f * cell + i * g
    return i, f, g, _sigmoid(o + to_o * new), new


def _sigmoid(x: Array) -> Array:
    return 0.5 * jnp.tanh(0.5 * x) + 0.5  # without a division


def _update_back(
    sums: Array, cell: Field, peepholes: Array, d_hidden: Field, d_new: Field
) -> tuple[Array, Field, Array]:
    """The slopes of the loss in the sums, c and the peepholes, given those in H′ and c′."""
    i, f, g, o, new = _gates(sums, cell, peepholes)
    to_i, to_f, to_o = peepholes[..., None]
    squashed = jnp.tanh(new)
    d_o = d_hidden * squashed * o * (1 - o)
    d_new = d_new + d_hidden * o * (1 - squashed**2) + d_o * to_o
    d_i, d_f, d_g = d_new * g * i * (1 - i), d_new * cell * f * (1 - f), d_new * i * (1 - g**2)
    d_peepholes = jnp.stack([(d_i * cell).sum(-1), (d_f * cell).sum(-1), (d_o * new).sum(-1)])
    return jnp.concatenate([d_i, d_f, d_g, d_o]).reshape(sums.shape), d_new * f + d_i * to_i + d_f * to_f, d_peepholes


def _backward(stride: int, dtype: DTypeLike, saved: Any, slope: Field) -> tuple[Gates, None]:
    gates, tape = saved
    back = transposed(gates.kernel[:, :, -len(slope) :].reshape(len(gates.bias), -1)).astype(dtype)

    def step(carry: Any, taped: Any) -> tuple[Any, None]:
        (d_hidden, d_cell), d_matrix, d_peepholes = carry
        frame, hidden, sums, cell = taped
        hidden, sums = (packed.view(dtype).astype(cell.dtype) for packed in (hidden, sums))
        d_sums, d_cell, more = _update_back(sums, cell, gates.peepholes, d_hidden, d_cell)
        behind, here, ahead = contract("kg,gn->kn", back, d_sums, dtype).reshape(3, *cell.shape)
        d_hidden = shift(behind, -stride, 1) + here + shift(ahead, stride, 1)
        d_matrix += contract("gn,kn->gk", d_sums, _neighbourhood(frame, hidden, stride), dtype)
        return ((d_hidden, d_cell), d_matrix, d_peepholes + more), None

    d_matrix = jnp.zeros((len(gates.bias), gates.kernel[0].size + 3), slope.dtype)
    start = (slope, jnp.zeros_like(slope)), d_matrix, jnp.zeros_like(gates.peepholes)
    (_, d_matrix, d_peepholes), _ = jax.lax.scan(step, start, tape, reverse=True)
    d_taps = d_matrix.reshape(len(gates.bias), 3, -1)
    return Gates(d_taps[:, :, 1:], d_taps[:, 1, 0], d_peepholes), None


last_hidden_state.defvjp(_forward, _backward)
