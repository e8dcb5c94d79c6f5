"""Table 3's training step lowers for accelerators, on a machine without any."""

import jax
import numpy as np
import pytest
from flax import nnx

from trident_jax.datasets.recipe import make_recipe
from trident_jax.networks.interface import Labels
from trident_jax.networks.paper import PaperDesign
from trident_jax.training.batches import Batch
from trident_jax.training.hyperparameters import Hyperparameters
from trident_jax.training.steps import Coefficients, initial_state, take_apart, training_steps


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_the_training_step_lowers(platform):
    recipe = make_recipe(conditions="paper")
    structure, weights = take_apart(nnx.eval_shape(lambda: PaperDesign().build(recipe, nnx.Rngs(0))))

    def stack(dtype, *shape):
        return jax.ShapeDtypeStruct((jax.local_device_count(), 2, 64, *shape), dtype)

    labels = Labels(stack(bool, 36), stack(np.float32, len(recipe.bridge.members)))
    batches = Batch({"mel": stack(np.float32, 9, 2, 2, 3, 15, 16)}, labels, stack(np.float32), stack(np.int32))
    arguments = jax.eval_shape(initial_state, weights), batches, Coefficients.at(Hyperparameters(), [0, 1]), np.int32(2)
    step = jax.jit(lambda *arguments: training_steps(structure, *arguments))
    exported = jax.export.export(step, platforms=[platform])(*arguments)
    assert exported.platforms == (platform,)
    assert "stablehlo.all_reduce" in exported.mlir_module()
    assert "xf64>" not in exported.mlir_module()  # which TPUs lack


def test_the_learning_rate_warms_up_and_decays_in_steps():
    settings = Hyperparameters(learning_rate=1, warmup_steps=3, decay=0.5, decay_steps=10)
    np.testing.assert_allclose(settings.rate_at([0, 1, 3, 9, 10, 19, 20]), [0.25, 0.5, 1, 1, 0.5, 0.5, 0.25])
