import pytest

from trident_jax import Run, make_recipe
from trident_jax.fitting.structure import structure_of


@pytest.fixture(scope="session")
def recipe():
    return make_recipe(seed=77)  # not the seed that the shipped run was trained on


@pytest.fixture(scope="session")
def structure(recipe):
    return structure_of(recipe.model, recipe.samples, recipe.rate)


@pytest.fixture(scope="session")
def reference():
    return Run.open("reference")
