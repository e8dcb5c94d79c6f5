"""`trident bridge` and `trident respond`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from trident_jax.cli.options import BridgeFile, Json, Overwrite, print_json

app = typer.Typer()


@app.command()
def bridge(
    bridge: BridgeFile = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the bridge and four modes, as .png, .svg or .pdf.")
    ] = None,
    modes: Annotated[int, typer.Option(min=1, help="How many frequencies to list.")] = 12,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Check a bridge file, and give its mass and lowest natural frequencies."""
    from trident_jax.mechanics.summary import describe_bridge

    summary = describe_bridge(bridge, plot, modes, overwrite)
    if json:
        return print_json(asdict(summary))
    print(f"{summary.name}: {summary.nodes:,} nodes, {summary.members:,} members, {summary.mass_kg:,.0f} kg")
    print("Mode  Frequency (Hz)")
    for mode, hz in enumerate(summary.frequencies_hz, 1):
        print(f"{mode:4}  {hz:14.3f}")


@app.command()
def respond(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="[BRIDGE] PASSAGE", help="A bridge file (by default the reference truss), then a passage file."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="RECORD", help="The record to write, as .csv or .npz.")],
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Solve one passage, and write what the bridge's sensors read."""
    if len(files) > 2:
        raise typer.BadParameter("give one bridge file and one passage file")
    from trident_jax.mechanics.histories import respond
    from trident_jax.progress import say

    histories = respond(files[0] if len(files) == 2 else None, files[-1], out, overwrite)
    time = histories.pop("time")
    say(f"Wrote {out}: {len(time):,} rows of {len(histories):,} channels.")
    if json:
        print_json({"rows": len(time), "peaks": {name: float(abs(values).max()) for name, values in histories.items()}})
