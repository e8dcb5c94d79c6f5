import pytest

from trident_jax.datasets.recipe import make_recipe


@pytest.fixture(scope="session")
def field():
    return make_recipe()


@pytest.fixture(scope="session")
def paper():
    return make_recipe(conditions="paper")
