"""What crosses a bridge: trucks classified and weighed from strain, and strain predicted from a WIM table.

The data flows through the folders in this order:

    standin      simulates the files, where there are no measured ones
    inputs       reads WIM tables and strain records
    crossings    zeroes, aligns and reduces the records
    ledger       pairs them with the WIM's rows, and screens the pairs
    twostep      clusters the waveforms and grows the tree, after Mete, Corr, Wilbur and Chen
    weighing     fits influence lines, and inverts them
    site         calibrates and stores both, and answers for new data
    checks       overweight, fatigue and drift
    report       the page and its tables
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Detail": "checks.fatigue",
    "Limits": "ledger.screening",
    "Site": "site.stored",
    "add": "site.calibration",
    "calibrate": "site.calibration",
    "demo": "standin.showcase",
    "simulate": "standin.simulation",
    "summary": "site.calibration",
    "truck": "site.answers",
    "waveform": "site.answers",
    "write_report": "report.writing",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
