"""The networks by name. Stored runs hold only these names, never a Python module's."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from sim.errors import InputError
from trident_jax.networks.interface import Design

DEFAULT_MODEL = "plus"
_DESIGNS = {
    "paper": "trident_jax.networks.paper:PaperDesign",
    "plus": "trident_jax.networks.plus:PlusDesign",
}


def design_of(model: str | Mapping[str, Any] | Design, source: object = "--model") -> Design:
    """The design that a name, or a design's stored JSON, stands for. `source` is named in errors."""
    if isinstance(model, Design):
        return model
    settings = {"name": model} if isinstance(model, str) else model
    name = settings.get("name")
    if name not in _DESIGNS:
        raise InputError(f"{source}: no network is called {name!r}. Choose {' or '.join(_DESIGNS)}.")
    return resolve_name(_DESIGNS[name]).parse(settings, source)
