"""Trees of arrays in Orbax checkpoints. They hold plain named arrays, so they restore on any number of devices."""

import shutil
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp

from sim.errors import InputError
from trident_jax.storage import require_space

Tree = TypeVar("Tree")


def save_arrays(folder: Path, tree: Any) -> None:
    """Write `tree` from this host alone. `folder` appears only once it is whole."""
    arrays = _by_name(jax.device_get(tree))
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(exist_ok=True)
    require_space(folder.parent, sum(array.nbytes for array in arrays.values()))
    try:
        _checkpointer().save(folder.resolve(), arrays)
    except ValueError as error:  # how TensorStore reports a failed write
        raise OSError(f"{folder}: could not be written ({_cause(error)}). Repeat the command to resume.") from None


def restore_arrays(folder: Path, like: Tree) -> Tree:
    """The NumPy arrays in `folder`, in the structure of `like`, whose leaves need only have shapes."""
    remedy = "Restore the run from a copy, or train it again with --overwrite."
    try:
        stored = _checkpointer().restore(folder.resolve())
    except Exception as error:  # Orbax raises the bare class for a failed read
        raise InputError(f"{folder}: missing or damaged ({_cause(error)}). {remedy}") from None
    wanted = _by_name(like)
    for name, leaf in wanted.items():
        if name not in stored or np.shape(stored[name]) != leaf.shape:
            raise InputError(f"{folder}: holds no {name} of shape {leaf.shape}, which this network needs. {remedy}")
    return jax.tree.unflatten(jax.tree.structure(like), [np.asarray(stored[name]) for name in wanted])


def _by_name(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value"): x for path, x in leaves}


def _checkpointer() -> ocp.Checkpointer:
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def _cause(error: Exception) -> str:
    return str(error.__cause__ or error).split(" [")[0][:300]
