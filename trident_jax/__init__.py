"""Trident tells a bridge's owner where it is damaged and what crosses it.

Each name is imported on first use, so that the command line starts without JAX.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Bridge": "sim.bridge",
    "InputError": "sim.errors",
    "SolverError": "sim.errors",
    "Record": "trident_jax.records.record",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
