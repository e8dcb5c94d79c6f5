"""Imports run one way."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def imports_of(file):
    """Every name that `file` imports, inside functions too."""
    package = ".".join(file.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def reached_from(folder):
    """Every name that the modules in `folder` import, directly or through the project's other modules."""
    names, files = set(), list((ROOT / folder).rglob("*.py"))
    for file in files:
        for name in set(imports_of(file)) - names:
            names.add(name)
            parts = name.split(".")
            for stem in (ROOT.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1)):
                files += [path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()]
    return names


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("sim", ("trident_jax", "experiments")),
        ("trident_jax", ("experiments", "openseespy", "torch")),
        ("trident_jax/traffic", ("trident_jax.networks", "trident_jax.training", "flax", "optax", "orbax")),
    ],
)
def test_a_layer_imports_nothing_above_it(folder, forbidden):
    names = reached_from(folder)
    assert "sim.errors.InputError" in names
    assert [name for name in names if f"{name}.".startswith(tuple(f"{layer}." for layer in forbidden))] == []
