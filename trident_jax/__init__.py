"""Trident tells a bridge's owner where it is damaged and what crosses it.

Each name is imported on first use, so that the command line starts without JAX.
"""

from importlib import import_module
from typing import Any

_NAMES = {
    "sim.bridge": ["Bridge"],
    "sim.errors": ["InputError", "SolverError"],
    ".mechanics.drawing": ["draw_bridge"],
    ".mechanics.files": ["open_model", "write_bridge"],
    ".mechanics.histories": ["respond"],
    ".mechanics.passage": ["Passage"],
    ".mechanics.summary": ["describe_bridge"],
    ".planning.sensors": ["propose_sensors"],
    ".planning.update": ["update"],
    ".datasets.dataset": ["Dataset"],
    ".datasets.recipe": ["make_recipe"],
    ".datasets.simulate": ["simulate"],
    ".training.evaluation": ["evaluate"],
    ".training.run": ["Run"],
    ".training.train": ["train"],
    ".tuning.study": ["Study"],
    ".tuning.tune": ["tune"],
    ".records.channels": ["ChannelMap"],
    ".records.loggers": ["open_logger"],
    ".records.record": ["Record"],
    ".diagnosis.diagnose": ["diagnose", "diagnose_each"],
    ".diagnosis.result": ["Diagnosis"],
    ".tour": ["demo"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = ["traffic"]
__all__ += sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "traffic":
        return import_module(".traffic", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
