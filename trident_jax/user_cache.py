"""The user's cache folder, for what is kept only to save time. Any of it may be deleted or damaged at any moment."""

import hashlib
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from trident_jax.storage import replacing


def cache_folder(name: str) -> Path | None:
    """A private folder, or None where none can be made."""
    with suppress(OSError, RuntimeError):
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trident"
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        (root / name).mkdir(exist_ok=True)
        return root / name if os.access(root / name, os.W_OK) else None
    return None


def cached_arrays(name: str, key: str, compute: Callable[[], dict[str, Any]]) -> dict[str, np.ndarray]:
    """The arrays that `compute` returns. `key` must hold all that they depend on."""
    if not (folder := cache_folder(name)):
        return compute()
    path = folder / hashlib.sha256(key.encode()).hexdigest()[:24]
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        return dict(stored)
    arrays = compute()
    with suppress(OSError), replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)
    return arrays
