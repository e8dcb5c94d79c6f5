"""A stored data set: its recipe, and a table of each passage's ids, parameters and damage."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import ArrayLike, Bool, Float, Int

from sim.errors import InputError
from trident_jax.datasets.draws import MOST_DAMAGED, draw_damage, draw_passages, labels_of, split_of
from trident_jax.datasets.fleet import SPLITS
from trident_jax.datasets.recipe import Recipe
from trident_jax.datasets.rows import Arrays, DamagedRows, Rows
from trident_jax.datasets.solve import records
from trident_jax.hardware import on_every_core
from trident_jax.progress import progress
from trident_jax.records.record import Record
from trident_jax.storage import MANIFEST, Format, require_space

DATASET = Format("data set", 1, "trident simulate")

_TABLE = "passages"
_TABLE_BLOCK = 4096
_DRAWN = (
    *("structure", "state", "passage", "vehicle", "axles", "lane", "speed"),
    *("lead_in", "temperature", "roughness", "roughness_interval"),
)
_COLUMNS = [*_DRAWN, "split", "damaged_members", "stiffness_left"]


@dataclass(frozen=True)
class Dataset:
    """Records are not stored: `record` makes any of them again."""

    folder: Path
    recipe: Recipe

    @classmethod
    def open(cls, folder: "str | Path | Dataset") -> "Dataset":
        if isinstance(folder, Dataset):
            return folder
        return cls(Path(folder), Recipe.parse(DATASET.open(folder), Path(folder) / MANIFEST))

    def indices(self, split: str) -> Int[np.ndarray, " passage"]:
        if split not in SPLITS:
            raise InputError(f"{self.folder}: has no split {split!r}. Choose among {', '.join(SPLITS)}.")
        turns = split_of(self.recipe, np.arange(len(self.recipe.fleet))) == split
        return np.flatnonzero(np.resize(turns, self.recipe.passages))

    def labels(
        self, indices: Int[ArrayLike, " batch"]
    ) -> tuple[Bool[np.ndarray, "batch node"], Float[np.ndarray, "batch member"]]:
        """Which nodes a damaged member touches, and each member's share of stiffness lost."""
        return labels_of(self.recipe.model, draw_damage(self.recipe, np.atleast_1d(np.asarray(indices, int))))

    def record(self, index: int) -> Record:
        return records(self.recipe, draw_passages(self.recipe, index))[0]

    def table(self) -> Arrays:
        """The stored table, by column."""
        return Rows(self.folder / _TABLE, _COLUMNS).read()

    def fill_table(self) -> None:
        """Write the blocks of the table that are missing or damaged."""
        try:
            table = Rows(self.folder / _TABLE, _COLUMNS)
        except DamagedRows:
            table = Rows.create(self.folder / _TABLE, self.recipe.passages, _TABLE_BLOCK, self._describe(np.arange(1)))

        def write(block: int) -> int:
            rows = table.rows_of(block)
            parts = [self._describe(part) for part in np.array_split(rows, 8) if len(part)]
            table.write(block, {name: np.concatenate([part[name] for part in parts]) for name in _COLUMNS})
            return len(rows)

        missing = [block for block in table.blocks if not table.is_whole(block)]
        left = sum(len(table.rows_of(block)) for block in missing)
        require_space(self.folder, left * table.row_bytes)
        with progress("Drawing passages", table.count, table.count - left) as advance:
            for count in on_every_core(write, missing):
                advance(count)

    def _describe(self, indices: Int[np.ndarray, " batch"]) -> Arrays:
        draws = draw_passages(self.recipe, indices)
        worst = np.argsort(draws.left, axis=1, kind="stable")[:, :MOST_DAMAGED]
        left = np.take_along_axis(draws.left, worst, axis=1)
        return {name: getattr(draws, name) for name in _DRAWN} | {
            "split": (split_of(self.recipe, indices)[:, None] == SPLITS).argmax(axis=1).astype(np.int8),
            "damaged_members": np.where(left < 1, worst, -1).astype(np.int32),
            "stiffness_left": left,
        }
