"""Folders of strain files that Trident writes, simulated or predicted. They hold too many files to sync one by one."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from jaxtyping import Float

from sim.errors import InputError
from trident_jax.storage import MANIFEST, Format, read_json, write_json
from trident_jax.tables import write_table

STANDIN = Format("simulated stand-in", 1, "trident traffic simulate")
WAVEFORMS = Format("folder of waveforms", 1, "trident traffic waveform")
_SIZES = "sizes.json"


@contextmanager
def exporting(kind: Format, folder: Path, settings: dict[str, Any], overwrite: bool) -> Iterator[bool]:
    """As `Format.create`, but a finished folder is accepted only while each file has the size that it was given."""
    with kind.create(folder, settings, overwrite) as unfinished:
        try:
            yield unfinished
        except OSError as error:
            error.filename = error.filename or str(folder)
            raise
        if unfinished:
            write_json(folder / _SIZES, _sizes(folder))
            return
        found = _sizes(folder)
        for name, size in read_json(folder / _SIZES).items():
            if found.get(name) != size:
                raise InputError(
                    f"{folder / name}: missing, cut short or edited since it was written. "
                    f"Pass --overwrite to write the {kind.kind} again."
                )


def require_finished(path: Path) -> None:
    """Refuse an input that is, or lies in, an export that was interrupted."""
    for folder in (path, *path.absolute().parents[:2]):
        manifest = read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else None
        for kind in (STANDIN, WAVEFORMS):
            if isinstance(manifest, dict) and manifest.get("kind") == kind.kind:
                kind.open(folder)


def write_records(
    paths: Sequence[Path],
    time: Float[np.ndarray, " time"],
    gauges: Iterable[str],
    strain: Float[np.ndarray, "truck time gauge"],
    decimals: int,
) -> None:
    """A strain file for each truck. All are formatted as one table, which is then cut."""
    names = ["time", *gauges]
    write_table(paths[0], dict.fromkeys(names, ()))
    header, sink = paths[0].read_bytes(), pa.BufferOutputStream()
    values = strain.reshape(-1, strain.shape[-1]).astype(float).round(decimals) + 0.0  # the sum turns -0 into 0
    table = pa.table([np.tile(time.round(6), len(strain)), *values.T], names)
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False))
    text = sink.getvalue().to_pybytes()
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))[len(time) - 1 :: len(time)] + 1
    for path, start, end in zip(paths, np.r_[0, ends[:-1]], ends, strict=True):
        path.write_bytes(header + text[start:end])


def _sizes(folder: Path) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for parent, _, names in os.walk(folder):
        within = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        ours = (name for name in names if not name.startswith(".") and name not in (MANIFEST, _SIZES))
        sizes |= {within + name: Path(parent, name).stat().st_size for name in ours}
    return dict(sorted(sizes.items()))
