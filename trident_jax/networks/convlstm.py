"""The ConvLSTM of the Trident paper's Eq. 1-6 (Shi et al. 2015), with a kernel of three cells along x.

    i = σ(Wᵢ * [X, H] + Pᵢ ⊙ c + bᵢ)      g = tanh(W_g * [X, H] + b_g)      c′ = f ⊙ c + i ⊙ g
    f = σ(W_f * [X, H] + P_f ⊙ c + b_f)    o = σ(Wₒ * [X, H] + Pₒ ⊙ c′ + bₒ)   H′ = o ⊙ tanh(c′)

Features come first and (cell, batch) last. A step along x is then a shift of columns, each gate is a block of rows,
and no product, forward or backward, needs an activation transposed.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from trident_jax.networks.convolution import shift
from trident_jax.networks.products import contract, transposed

Frames = Float[Array, "frame filter cell batch"]
Kernel = Float[Array, "4*hidden 3 filter+hidden"]
Bias = Float[Array, "4 hidden"]
Peepholes = Float[Array, "3 hidden cell"]
Hidden = Float[Array, "hidden cell batch"]


@partial(jax.custom_vjp, nondiff_argnums=(4, 5))
def last_hidden_state(frames, kernel, bias, peepholes, stride, dtype):
    return _forward(frames, kernel, bias, peepholes, stride, dtype)[0]


def _neighbourhood(frame, hidden, stride, dtype):
    both = jnp.concatenate([frame.astype(dtype), hidden.astype(dtype)])
    return jnp.concatenate([shift(both, stride, 1), both, shift(both, -stride, 1)]).reshape(3 * len(both), -1)


def _sigmoid(x):
    return 0.5 * jnp.tanh(0.5 * x) + 0.5


def _cell(sums, cell, bias, peepholes):
    i, f, g, o = sums.reshape(4, *cell.shape) + bias[:, :, None, None]
    pi, pf, po = peepholes[..., None]
    cell = _sigmoid(f + pf * cell) * cell + _sigmoid(i + pi * cell) * jnp.tanh(g)
    return _sigmoid(o + po * cell) * jnp.tanh(cell), cell


def _forward(frames, kernel, bias, peepholes, stride, dtype):
    matrix = kernel.reshape(len(kernel), -1).astype(dtype)

    def step(state, frame):
        hidden, cell = state
        around = _neighbourhood(frame, hidden, stride, dtype)
        sums = contract("gk,kn->gn", matrix, around, dtype)
        return _cell(sums, cell, bias, peepholes), (frame, hidden, sums, cell)

    zero = jnp.zeros((bias.shape[1], *frames.shape[2:]), frames.dtype)
    (hidden, _), tape = jax.lax.scan(step, (zero, zero), frames)
    return hidden, (tape, kernel, bias, peepholes)


def _backward(stride, dtype, saved, slope):
    tape, kernel, bias, peepholes = saved
    back = transposed(kernel[:, :, -len(slope) :].reshape(len(kernel), -1)).astype(dtype)

    def step(carry, taped):
        state, totals = carry
        frame, hidden, sums, cell = taped
        around = _neighbourhood(frame, hidden, stride, dtype)
        d_sums, d_cell, d_bias, d_peep = jax.vjp(_cell, sums, cell, bias, peepholes)[1](state)
        left, middle, right = contract("kg,gn->kn", back, d_sums, dtype).reshape(3, *cell.shape)
        d_hidden = shift(left, -stride, 1) + middle + shift(right, stride, 1)
        d_kernel = contract("gn,kn->gk", d_sums, around, dtype).reshape(kernel.shape)
        return ((d_hidden, d_cell), jax.tree.map(jnp.add, totals, (d_kernel, d_bias, d_peep))), None

    zeros = jax.tree.map(jnp.zeros_like, (kernel, bias, peepholes))
    (_, totals), _ = jax.lax.scan(step, ((slope, jnp.zeros_like(slope)), zeros), tape, reverse=True)
    return None, *totals


last_hidden_state.defvjp(_forward, _backward)
