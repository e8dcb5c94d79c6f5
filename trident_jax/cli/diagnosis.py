"""`trident diagnose`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from trident_jax.cli.options import Dates, Json, Overwrite, print_json

app = typer.Typer()
_SHOWN = 12  # lines about what was left out


@contextmanager
def _uncollected() -> Iterator[None]:
    """Imports make no garbage, and looking for it in them, then and at exit, is a sixth of one record's diagnosis."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@app.command()
def diagnose(
    run: Annotated[str, typer.Argument(help="A trained run's folder, or `reference`.")],
    records: Annotated[list[Path], typer.Argument(metavar="RECORD...", help="Loggers' files, or folders of them.")],
    baseline: Annotated[
        list[Path] | None, typer.Option(metavar="FOLDER", help="Records from when the bridge was sound.")
    ] = None,
    channels: Annotated[Path | None, typer.Option(metavar="MAP", help="A channel map (TOML).")] = None,
    dates: Dates = None,
    each: Annotated[bool, typer.Option("--each", help="Diagnose each record apart, instead of pooling them.")] = False,
    report: Annotated[Path | None, typer.Option(metavar="HTML", help="Write a report that opens offline.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Find damage from records of vehicles crossing."""
    with _uncollected():
        from trident_jax.devices import keep_compilations
        from trident_jax.diagnosis import diagnose as functions
        from trident_jax.diagnosis.result import Diagnosis
        from trident_jax.progress import say

    keep_compilations()
    options: dict[str, Any] = {"channels": channels, "dates": dates, "report": report, "overwrite": overwrite}
    arguments = run, records, baseline or ()
    results = functions.diagnose_each(*arguments, **options) if each else [functions.diagnose(*arguments, **options)]
    diagnoses = [result for result in results if isinstance(result, Diagnosis)]
    left_out = list(dict.fromkeys(str(omission) for diagnosis in diagnoses for omission in diagnosis.left_out))
    for line in left_out[:_SHOWN]:
        say(line)
    if len(left_out) > _SHOWN:
        say(f"{len(left_out) - _SHOWN:,} more items were left out; --json and --report list them.")
    if as_json:
        print_json([result.as_json() for result in results] if each else results[0].as_json())
    else:
        print("\n\n".join(f"{r.records[0]}\n{r}" if each and isinstance(r, Diagnosis) else str(r) for r in results))
    if report:
        say(f"Wrote {report}")
    if refused := len(results) - len(diagnoses):
        say(f"error: {refused} of {len(results)} records were refused; the output says why.")
        raise typer.Exit(1)
