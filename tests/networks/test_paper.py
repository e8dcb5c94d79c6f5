"""The tuned network against a plain transcription of the paper's Eq. 1-6 and Table 3."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from trident_jax.features.grid import Grid
from trident_jax.networks.convlstm import Gates, last_hidden_state
from trident_jax.networks.convolution import convolve
from trident_jax.networks.interface import DEVICES
from trident_jax.networks.paper import PaperDesign, Trident


def conv3d(values, kernel):
    return jax.lax.conv_general_dilated(
        values, kernel, (1, 1, 1), "SAME", dimension_numbers=("NXYZC", "XYZIO", "NXYZC")
    )


def plain_kernel(stored):
    return stored.reshape(3, 3, stored.shape[2], 3, -1).transpose(3, 0, 1, 4, 2)


def plain_convlstm(branch, frames):
    _, batch, *grid, filters = frames.shape
    kernels = jnp.split(branch["kernel"].transpose(1, 2, 0)[:, None, None], 4, axis=-1)
    wxi, wxf, wxc, wxo = (kernel[..., :filters, :] for kernel in kernels)
    whi, whf, whc, who = (kernel[..., filters:, :] for kernel in kernels)
    wci, wcf, wco = branch["peepholes"].mT.reshape(3, *grid, -1)
    bi, bf, bc, bo = jnp.split(branch["bias"], 4)

    def step(state, x):
        h, c = state
        i = jax.nn.sigmoid(conv3d(x, wxi) + conv3d(h, whi) + wci * c + bi)  # Eq. 1
        f = jax.nn.sigmoid(conv3d(x, wxf) + conv3d(h, whf) + wcf * c + bf)  # Eq. 2
        g = jnp.tanh(conv3d(x, wxc) + conv3d(h, whc) + bc)  # Eq. 3
        c = f * c + i * g  # Eq. 4
        o = jax.nn.sigmoid(conv3d(x, wxo) + conv3d(h, who) + wco * c + bo)  # Eq. 5
        return (o * jnp.tanh(c), c), None  # Eq. 6

    zero = jnp.zeros((batch, *wci.shape))
    return jax.lax.scan(step, (zero, zero), frames)[0][0]


def plain_network(parameters, mel, cells):
    states = [
        plain_convlstm(parameters["branches"][axis], jnp.moveaxis(mel[..., axis, :, :], 4, 0)) for axis in range(3)
    ]
    values = jnp.concatenate(states, axis=-1)
    for block in parameters["blocks"].values():
        values = conv3d(values, plain_kernel(block["kernel"]))
        values = (values - values.mean((0, 1, 2, 3))) / jnp.sqrt(values.var((0, 1, 2, 3)) + 1e-5)
        values = jax.nn.relu(values * block["norm"]["scale"] + block["norm"]["bias"])
    logits = conv3d(values, plain_kernel(parameters["kernel"]))[..., 0] + parameters["bias"]
    return logits[:, *cells.T]


def errors(grid, design, frames, batch, dtype):
    """The relative error of the outputs, and the worst of the gradients'."""
    random = np.random.default_rng(0)
    network = nnx.eval_shape(lambda: Trident(grid, 4, design.hidden, design.widths, design.products, nnx.Rngs(0)))
    structure, parameters, others = nnx.split(network, nnx.Param, ...)
    # Peepholes and biases start at zero or one, where a fault could hide; so every parameter is drawn.
    parameters = jax.tree.map(lambda p: (random.normal(size=p.shape) / p.shape[-1] ** 0.5).astype(dtype), parameters)
    others = jax.tree.map(lambda other: jnp.ones(other.shape, dtype), others)
    mel = random.normal(size=(batch, *grid.shape, 3, frames, 4)).astype(dtype)
    slope = random.normal(size=(batch, len(grid.cells))).astype(dtype)

    def tuned(parameters):
        def on_device(inputs):
            return nnx.merge(structure, parameters, others, copy=True)({"mel": inputs}, jnp.ones(batch)).node_logits

        return jax.vmap(on_device, axis_name=DEVICES)(mel[None] + 1)[0]  # the input's offset is 1

    def plain(parameters):
        return plain_network(nnx.to_pure_dict(parameters), mel, grid.cells)

    def with_gradient(function):
        def both(parameters):
            output, back = jax.vjp(function, parameters)
            return output, back(slope)

        return jax.tree.leaves(jax.device_get(jax.jit(both)(parameters)))

    pairs = zip(with_gradient(tuned), with_gradient(plain), strict=True)
    output, *gradients = (np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) for ours, theirs in pairs)
    return output, max(gradients)


def full_grid(*shape):
    return Grid(shape, np.argwhere(np.ones(shape)))


def test_table_3_equals_its_transcription_at_full_width():
    output, gradient = errors(full_grid(9, 2, 2), PaperDesign(products="float32"), 3, 2, np.float32)
    assert output < 1e-5  # float32 sums of thousands of terms
    assert gradient < 1e-4


def test_equal_to_rounding_on_a_grid_with_empty_cells():
    grid = Grid((4, 3, 2), np.random.default_rng(1).permutation(full_grid(4, 3, 2).cells)[:19])
    with jax.enable_x64():
        assert max(errors(grid, PaperDesign(hidden=5, widths=(6, 7), products="float32"), 5, 3, np.float64)) < 1e-11


@pytest.mark.parametrize(
    ("layer", "shapes"),
    [
        (lambda p, dtype: convolve(*p, dtype), [(2, 2, 9, 4, 8), (3, 3, 8, 24)]),
        (
            lambda p, dtype: last_hidden_state(Gates(*p[:3]), jax.lax.stop_gradient(p[3]), 4, dtype),
            [(32, 3, 12), (32,), (3, 8, 36), (15, 4, 36, 4)],
        ),
    ],
    ids=["convolution", "convlstm"],
)
def test_bfloat16_factors_only_round(layer, shapes):
    random = np.random.default_rng(3)
    arguments = [0.2 * random.normal(size=shape).astype("f") for shape in shapes]

    def results(dtype):
        output, back = jax.vjp(lambda p: layer(p, dtype), arguments)
        return output, *back(output)[0][:3]

    for rounded, exact in zip(
        *(jax.jit(results, static_argnums=0)(t) for t in (jnp.bfloat16, jnp.float32)), strict=True
    ):
        assert 0 < np.linalg.norm(rounded - exact) < 0.01 * np.linalg.norm(exact)  # a factor moves by 0.4% at most


@pytest.mark.parametrize("shape", [(5, 1, 1), (1, 2, 1), (2, 1, 2), (3, 2, 4), (2, 5, 3)])
def test_convolution_on_any_cross_section(shape):
    random = np.random.default_rng(2)
    values, kernel = random.normal(size=(2, *shape, 3)).astype("f"), random.normal(size=(3, 3, 4, 9)).astype("f")
    ours = jax.jit(convolve, static_argnums=2)(values.transpose(2, 3, 1, 0, 4), kernel, jnp.float32)
    np.testing.assert_allclose(np.transpose(ours, (3, 2, 0, 1, 4)), conv3d(values, plain_kernel(kernel)), atol=2e-5)


def test_default_sizes_are_table_3():
    design = PaperDesign()
    network = nnx.eval_shape(
        lambda: Trident(full_grid(9, 2, 2), 16, design.hidden, design.widths, "float32", nnx.Rngs(0))
    )
    convlstm = 4 * 125 * (3 * (16 + 125) + 1) + 3 * 125 * 36
    head = 27 * (375 * 512 + 512 * 512 + 512 * 256 + 256 * 256 + 256) + 2 * (512 + 512 + 256 + 256) + 1
    assert sum(p.size for p in jax.tree.leaves(nnx.state(network, nnx.Param))) == 3 * convlstm + head
