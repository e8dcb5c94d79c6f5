"""Features kept in a data set's folder, keyed by their settings. Any part of a cache may be deleted at any time."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np
from filelock import FileLock, Timeout
from jaxtyping import Int

from trident_jax.datasets.rows import Arrays, DamagedRows, Rows, concatenated
from trident_jax.hardware import on_every_core
from trident_jax.progress import progress, say
from trident_jax.storage import require_space, write_json

Compute = Callable[[Int[np.ndarray, " row"]], Arrays]

DISK_BYTES = 9_500_000_000  # rows past this are computed whenever they are read
MEMORY_BYTES = 1_000_000_000  # a smaller cache is read into memory
_BLOCK_BYTES = 16_000_000


class FeatureCache:
    """`count` rows of the arrays that `compute` returns. It is called from several threads, with any rows.

    Processes and hosts that share the folder share the work. A row that is not on disk is computed, never invented.
    """

    def __init__(
        self, dataset: Path, name: str, settings: dict[str, Any], count: int, compute: Compute, block: int = 64
    ) -> None:
        key = {"name": name, "settings": settings, "rows": count}
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:12]
        self.folder = Path(dataset) / "features" / f"{name}-{digest}"
        self._name, self._count, self._compute = name, count, compute
        self._memory: Arrays | None = None
        self._first: Arrays | None = None  # row 0, if it was computed to lay the arrays out
        self._rows = self._open() or self._create(key, block)

    def __len__(self) -> int:
        return self._count

    def fill(self) -> "FeatureCache":
        """Compute and store what is missing."""
        rows = self._rows
        if rows.count < self._count:
            say(
                f"{self._name} features: {DISK_BYTES / 1e9:g} GB holds {rows.count:,} of the {self._count:,}. "
                "The rest are computed whenever they are read, which is slower."
            )
        if not (missing := [block for block in rows.blocks if not rows.has(block)]):
            return self
        left = sum(len(rows.rows_of(block)) for block in missing)
        require_space(self.folder, left * rows.row_bytes)
        # Each host starts on its own share, then helps with whatever nobody has claimed.
        host, hosts = jax.process_index(), jax.process_count()
        missing.sort(key=lambda block: (block - host) % hosts)
        with progress(f"{self._name} features", rows.count, rows.count - left) as advance:
            for wait in (0, -1):
                made = on_every_core(lambda block, wait=wait: self._make(block, wait), tuple(missing))  # type: ignore[misc]
                for block in made:
                    if block is not None:
                        missing.remove(block)
                        advance(len(rows.rows_of(block)))
        return self

    def read(self, rows: Int[np.ndarray, " batch"]) -> Arrays:
        """Any rows, in any order."""
        rows = np.asarray(rows, dtype=np.int64)
        if self._count * self._rows.row_bytes <= MEMORY_BYTES and self._count == self._rows.count:
            if self._memory is None:
                self._memory = self._stored(np.arange(self._count), slice(None))
            return {name: array[rows] for name, array in self._memory.items()}
        stored = rows < self._rows.count
        if stored.all():
            return self._stored(rows, rows)
        joined = concatenated(self._stored(rows[stored], rows[stored]), self._compute(rows[~stored]))
        order = np.argsort(np.argsort(~stored, kind="stable"))
        return {name: array[order] for name, array in joined.items()}

    def _stored(self, rows: Int[np.ndarray, " batch"], selection: np.ndarray | slice) -> Arrays:
        with suppress(DamagedRows):
            return self._rows.read(selection)
        for block in np.unique(rows // self._rows.block).tolist():
            if not self._rows.is_whole(block):
                say(f"{self.folder}: block {block} is missing or damaged, and is computed again.")
                with self._claim(block, -1):
                    self._store(block)
        return self._rows.read(selection)

    def _make(self, block: int, wait: float) -> int | None:
        """The block once it is stored, or None if another process is at it."""
        with suppress(Timeout), self._claim(block, wait):
            if not self._rows.has(block):
                self._store(block)
            return block
        return None

    def _store(self, block: int) -> None:
        rows = self._rows.rows_of(block)
        if block == 0 and self._first is not None:
            values = concatenated(self._first, self._compute(rows[1:])) if len(rows) > 1 else self._first
        else:
            values = self._compute(rows)
        self._rows.write(block, values)

    def _claim(self, part: int | str, wait: float) -> FileLock:
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "locks" / str(part), timeout=wait)

    def _open(self) -> Rows | None:
        with suppress(FileNotFoundError, ValueError, DamagedRows):
            return Rows(self.folder, json.loads((self.folder / "cache.json").read_bytes())["arrays"])
        return None

    def _create(self, key: dict[str, Any], block: int) -> Rows:
        with self._claim("layout", -1):
            if rows := self._open():  # another process was first
                return rows
            say(f"{self._name} features: computing the first of {self._count:,}.")
            (like,) = on_every_core(self._compute, [np.arange(1)])  # with one BLAS thread, as the rest
            self._first = like
            row_bytes = sum(array.nbytes for array in like.values())
            count = min(self._count, max(1, DISK_BYTES // row_bytes))
            rows = Rows.create(self.folder, count, max(1, min(block, _BLOCK_BYTES // row_bytes)), like)
            write_json(self.folder / "cache.json", {**key, "arrays": list(like)})
            return rows
