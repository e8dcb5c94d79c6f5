"""New files, read as the files that a site was calibrated on."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from sim.errors import InputError
from trident_jax.tables import DateOrder
from trident_jax.traffic.inputs.strain import StrainFiles
from trident_jax.traffic.inputs.wim import Wim, read_wim
from trident_jax.traffic.site.stored import Site
from trident_jax.traffic.trucks import axle_offsets


class Reading(NamedTuple):
    """`columns` and `dates` are for what differs from the calibration's files."""

    site: Site
    columns: Mapping[str, str] | None = None
    dates: DateOrder | None = None

    @property
    def names(self) -> dict[str, str]:
        return {**self.site.columns, **(self.columns or {})}

    def wim(self, path: str | Path) -> Wim:
        table = read_wim(path, self.names, self.dates or self.site.dates)
        lanes = self.site.scale.lanes
        if "lane" in table.lacks and len(lanes) > 1:
            raise _needed(path, "lane", f"the site has lanes {', '.join(lanes)}")
        if "length" in self.site.lacks:  # the tree knows the wheelbase by that name
            return table._replace(trucks=table.trucks.assign(length=axle_offsets(table.trucks)[:, -1]))
        return table

    def wim_alone(self, path: str | Path) -> Wim:
        """A WIM table whose trucks the tree is to classify."""
        table, framework = self.wim(path), self.site.framework
        splits = {node.feature for _, node in framework.tree.splits()} if framework else set()
        if "length" in splits & set(table.lacks) - set(self.site.lacks):
            raise _needed(path, f"length_{self.site.units.length}", "the site's tree splits on length")
        return table

    def strain(self, path: str | Path) -> StrainFiles:
        return StrainFiles(Path(path), self.names, self.dates or self.site.dates)

    def require_same_origin(self, table: Wim, path: str | Path) -> None:
        """For a table that is to be counted with the site's own trucks."""
        if table.simulated and not self.site.simulated:
            raise InputError(f"{path}: is simulated, and {self.site.folder} is measured. Keep them in separate sites.")


def _needed(path: str | Path, column: str, why: str) -> InputError:
    return InputError(f"{path}: no column {column}, and {why}. Add it, or name yours with --column 'YOURS={column}'.")
