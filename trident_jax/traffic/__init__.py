"""What crosses a bridge: trucks classified and weighed from strain, and strain predicted from a WIM table.

`inputs` reads, joins and screens the files. `twostep` is the algorithm of Mete, Corr, Wilbur and Chen, and `weighing`
adds influence lines. `calibration` makes a `site` of both, which `estimates` and `report` then use.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Detail": "fatigue",
    "Limits": "inputs.screening",
    "Site": "site",
    "add": "calibration",
    "calibrate": "calibration",
    "demo": "standin.showcase",
    "simulate": "standin.export",
    "summary": "calibration",
    "truck": "estimates",
    "waveform": "estimates",
    "write_report": "report.page",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
