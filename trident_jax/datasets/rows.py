"""Named Zarr v3 arrays that share a leading row axis, written a block of rows at a time.

A block is one shard: a file that appears whole or not at all. Within it each piece has its own checksum and is read
alone, so shuffled reads fetch only the rows that they want.
"""

import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tensorstore as ts
from jaxtyping import Int

from sim.errors import InputError

Arrays = dict[str, np.ndarray]

_PIECE_BYTES = 4096  # rows smaller than this are checksummed and read several together


class DamagedRows(InputError):
    """Stored rows are missing, cut short or corrupt."""


def concatenated(*parts: Arrays) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class Rows:
    """`Rows.create` lays the arrays out, and `Rows(folder, names)` opens them."""

    def __init__(self, folder: Path, names: list[str]) -> None:
        self.folder = folder
        with self._reading():
            self._arrays = {name: ts.open(_spec(folder / name)).result() for name in names}
        first = self._arrays[names[0]]
        self.count: int = first.shape[0]
        self.block: int = first.chunk_layout.write_chunk.shape[0]  # type: ignore[index, assignment]
        self.row_bytes: int = sum(map(_row_bytes, self._arrays.values()))

    @classmethod
    def create(cls, folder: Path, count: int, block: int, like: Mapping[str, np.ndarray]) -> "Rows":
        """Arrays of `count` rows each, otherwise of the shapes and types in `like`. Stored blocks are kept."""
        for name, array in like.items():
            shape = array.shape[1:]
            piece = math.gcd(block, 2 ** int(math.log2(max(1, _PIECE_BYTES // array[:1].nbytes))))
            codecs = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]
            metadata = {
                "shape": [count, *shape],
                "data_type": array.dtype.name,
                "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [block, *shape]}},
                "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
                "codecs": [
                    {"name": "sharding_indexed", "configuration": {"chunk_shape": [piece, *shape], "codecs": codecs}}
                ],
            }
            with system_errors(folder):
                (folder / name / "zarr.json").unlink(missing_ok=True)
                ts.open({**_spec(folder / name), "metadata": metadata}, create=True).result()
        return cls(folder, list(like))

    @property
    def blocks(self) -> range:
        return range(math.ceil(self.count / self.block))

    def rows_of(self, block: int) -> Int[np.ndarray, " row"]:
        return np.arange(block * self.block, min((block + 1) * self.block, self.count))

    def has(self, block: int) -> bool:
        """Whether the block's files are there, and long enough to hold it."""
        rows = len(self.rows_of(block))
        try:
            return all(
                self._file(name, block).stat().st_size > rows * _row_bytes(array)
                for name, array in self._arrays.items()
            )
        except FileNotFoundError:
            return False

    def is_whole(self, block: int) -> bool:
        """Whether the block reads, checksums and all."""
        rows = self.rows_of(block)
        try:
            self.read(slice(rows[0], rows[-1] + 1))
        except DamagedRows:
            return False
        return True

    def write(self, block: int, values: Mapping[str, np.ndarray]) -> None:
        """Write a whole block, in place of whatever it held."""
        rows = self.rows_of(block)
        with system_errors(self.folder):
            for name in self._arrays:
                self._file(name, block).unlink(missing_ok=True)
            with ts.Transaction() as transaction:
                for name, array in self._arrays.items():
                    array.with_transaction(transaction)[rows[0] : rows[-1] + 1].write(values[name]).result()

    def read(self, rows: Int[np.ndarray, " row"] | slice = slice(None)) -> Arrays:
        with self._reading():
            with ts.Batch() as batch:
                pending = {name: array[rows].read(batch=batch) for name, array in self._arrays.items()}
            return {name: future.result() for name, future in pending.items()}

    def _file(self, name: str, block: int) -> Path:
        return self.folder / name / f"c.{block}{'.0' * (self._arrays[name].ndim - 1)}"

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise DamagedRows(
                f"{self.folder}: a file here is missing, cut short or corrupt. "
                "Repeat the data set's `trident simulate` to make it again."
            ) from error


def _row_bytes(array: ts.TensorStore) -> int:
    return math.prod(array.shape[1:]) * array.dtype.numpy_dtype.itemsize


def _spec(path: Path) -> dict[str, object]:
    return {
        "driver": "zarr3",
        "kvstore": {"driver": "file", "path": f"{path.resolve()}/"},
        "fill_missing_data_reads": False,  # or unwritten rows would read as zeros
        "store_data_equal_to_fill_value": True,
    }


@contextmanager
def system_errors(folder: Path) -> Iterator[None]:
    """TensorStore reports the system's errors, a full disk among them, as text in a ValueError."""
    try:
        yield
    except ValueError as error:
        if (found := re.search(r"os_error_code='(\d+)'", str(error))) is None:
            raise
        raise OSError(int(found[1]), os.strerror(int(found[1])), str(folder)) from error
