"""Loggers' files as named, evenly sampled columns, whatever they measure."""

import os
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from sim.errors import InputError
from trident_jax.records.loggers.logger import Block, Logger
from trident_jax.tables import DateOrder

__all__ = ["Block", "Logger", "logger_files", "open_logger"]

_READERS = {".npz": "npz", ".tdms": "tdms", ".uff": "uff", ".unv": "uff", ".uf": "uff", ".uff58": "uff"}
_TEXT = (".csv", ".txt", ".tsv", ".dat", ".asc", ".lvm")
_NOT_TEXT = (".xlsx", ".xls", ".ods", ".mat", ".h5", ".npy", ".zip", ".gz", ".parquet")


def open_logger(
    path: str | Path, dates: DateOrder | None = None, rate: float | None = None, time: str | None = None
) -> Logger:
    """Open a file by its suffix. `rate` (Hz) serves a file that has no times of its own.

    `time` is a vendor's name for the column of times.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.suffix.lower() in _NOT_TEXT:
        raise InputError(f"{path}: Trident does not read {path.suffix} files. Save it as CSV, TDMS, UFF 58 or npz.")
    reader = import_module(f"{__name__}.{_READERS.get(path.suffix.lower(), 'text')}")  # some are slow to import
    return Logger(path, reader.open_source(path, dates, time), rate)


def logger_files(paths: Iterable[str | Path]) -> list[Path]:
    """The files in the order given. A folder stands for the loggers' files in it and below it, by name."""
    files = []
    for path in map(Path, paths):
        found = _records_in(path) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: holds no record. Records end in {', '.join((*_TEXT, *_READERS))}.")
        files += found
    return files


def _records_in(folder: Path) -> list[Path]:
    suffixes, found = (*_TEXT, *_READERS), []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        shown, here = (name for name in sorted(names) if not name.startswith((".", "~$"))), Path(parent)
        found += [here / name for name in shown if name.lower().endswith(suffixes)]
    return found
