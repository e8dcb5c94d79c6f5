"""Trees of arrays in Orbax checkpoints. They hold plain named arrays, so they restore on any number of devices."""

import logging
import shutil
import zlib
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp

from sim.errors import InputError
from trident_jax.datasets.rows import system_errors
from trident_jax.storage import read_json, require_space, write_json

Tree = TypeVar("Tree")

_CHECKSUMS = "checksums.json"  # Orbax would restore some damaged files as other weights
_REMEDY = "Restore the run from a copy, or train it again with --overwrite."
_OVERHEAD = 1_000_000  # bytes of Orbax's own files, at most

# Each of Orbax's threads logs the traceback of a failed write, which is then raised as well.
logging.getLogger("absl").addFilter(lambda record: "_SignalingThread.run() raised" not in record.getMessage())


def save_arrays(folder: Path, tree: Any) -> None:
    """Write `tree` from this host alone. Its checksums come last, so that a part cannot be read as the whole."""
    arrays = _by_name(jax.device_get(tree))
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(exist_ok=True)
    require_space(folder.parent, _OVERHEAD + sum(array.nbytes for array in arrays.values()))
    with system_errors(folder):
        _checkpointer().save(folder.resolve(), arrays)
    (folder / "commit_success.txt").write_text("Committed.\n")  # Orbax's names the local path, and runs are passed on
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    write_json(folder / _CHECKSUMS, {file.relative_to(folder).as_posix(): _checksum(file) for file in files})


def require_whole(folder: Path) -> None:
    for name, checksum in read_json(folder / _CHECKSUMS).items():
        if not (folder / name).is_file() or _checksum(folder / name) != checksum:
            raise InputError(f"{folder / name}: missing or damaged. {_REMEDY}")


def restore_arrays(folder: Path, like: Tree) -> Tree:
    """The NumPy arrays in `folder`, in the structure of `like`, whose leaves need only have shapes."""
    require_whole(folder)
    stored = _checkpointer().restore(folder.resolve())
    wanted = _by_name(like)
    for name, leaf in wanted.items():
        if name not in stored or np.shape(stored[name]) != leaf.shape:
            raise InputError(f"{folder}: holds no {name} of shape {leaf.shape}, which this network needs. {_REMEDY}")
    return jax.tree.unflatten(jax.tree.structure(like), [np.asarray(stored[name]) for name in wanted])


def _by_name(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value"): x for path, x in leaves}


def _checkpointer() -> ocp.Checkpointer:
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def _checksum(file: Path) -> int:
    return zlib.crc32(file.read_bytes())
