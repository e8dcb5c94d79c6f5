"""`trident traffic report`: from a site and new data to the page and its tables on disk."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from trident_jax.storage import locked, replacing, require_new
from trident_jax.tables import DateOrder, write_table
from trident_jax.traffic.checks.fatigue import Detail
from trident_jax.traffic.inputs.wim import is_wim
from trident_jax.traffic.report import tables
from trident_jax.traffic.report.findings import SHEETS, assess
from trident_jax.traffic.report.page import render
from trident_jax.traffic.site.estimates import observed, predicted, weighed
from trident_jax.traffic.site.reading import Reading
from trident_jax.traffic.site.stored import Site

_UNFINISHED = ".unfinished"  # marks tables that an interrupted report left, and that may be replaced


def write_report(
    site: str | Path | Site,
    out: str | Path,
    wim: str | Path | None = None,
    strain: str | Path | None = None,
    *,
    detail: Detail | None = None,
    compare: Sequence[str] = (),
    against: int | None = None,
    columns: Mapping[str, str] | None = None,
    dates: DateOrder | None = None,
    clock_offset: float | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Report on a site's history, and on new data from either system or both, which leave the site as it is.

    `compare` names two months or years whose trees are compared, and `against` another count of clusters.
    """
    site, out, detail = Site.open(site), Path(out), detail or Detail()
    require_new(out, overwrite)
    folder = out.with_name(f"{out.stem}-tables")
    history = site.ledger().assign(source=tables.BOTH)
    new = _new_data(Reading(site, columns, dates), wim, strain, clock_offset)
    findings = assess(site, history, new, detail, compare, against)
    sheets = {
        name: sheet.assign(data="simulated") if site.simulated else sheet for name, sheet in findings.sheets.items()
    }
    _write(out, render(site, findings, detail, folder.name), folder, sheets, overwrite)
    return {"report": str(out), "tables": str(folder), "alerts": findings.alerts, "simulated": site.simulated}


def _new_data(
    reading: Reading, wim: str | Path | None, strain: str | Path | None, clock_offset: float | None
) -> pd.DataFrame | None:
    """The command cannot tell which input a lone path is, so `wim` may be strain."""
    if wim and strain:
        return observed(reading, wim, strain, clock_offset).assign(source=tables.BOTH)
    if wim and is_wim(Path(wim), reading.names):
        table = reading.wim_alone(wim)
        reading.require_same_origin(table, wim)
        return predicted(reading.site, table).assign(source=tables.WIM_ALONE)
    if alone := wim or strain:
        return weighed(reading.site, reading.strain(alone)).assign(source=tables.STRAIN_ALONE)
    return None


def _write(out: Path, page: str, folder: Path, sheets: dict[str, pd.DataFrame], overwrite: bool) -> None:
    """An old report stays until all of the new one is on disk. Its page goes first, and the new page comes last."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        require_new(out, overwrite)
        for name in SHEETS:
            require_new(folder / f"{name}.csv", overwrite or (folder / _UNFINISHED).exists())
        with ExitStack() as staged:  # it replaces the files in reverse order
            staged.enter_context(replacing(out)).write_text(page, encoding="utf-8", errors="replace")
            for name, sheet in sheets.items():
                scratch = staged.enter_context(replacing(folder / f"{name}.csv"))
                write_table(scratch, {column: values.tolist() for column, values in sheet.items()})
            (folder / _UNFINISHED).touch()
            out.unlink(missing_ok=True)
            for name in SHEETS - sheets.keys():
                (folder / f"{name}.csv").unlink(missing_ok=True)
        (folder / _UNFINISHED).unlink()
