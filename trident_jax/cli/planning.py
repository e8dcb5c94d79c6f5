"""`trident sensors` and `trident update`."""

from pathlib import Path
from typing import Annotated

import typer

from trident_jax.cli.options import BridgeFile, Dates, Json, Overwrite, print_json

app = typer.Typer()

Rate = Annotated[float, typer.Option(help="The sample rate (Hz) of the run to be trained.")]


@app.command()
def sensors(
    count: Annotated[int, typer.Option(help="How many accelerometers.")],
    bridge: BridgeFile = None,
    single_axis: Annotated[
        bool, typer.Option("--single-axis", help="Place single axes, not triaxial sensors.")
    ] = False,
    rate: Rate = 1000,
    as_json: Json = False,
) -> None:
    """Propose where to put the sensors, and say which members they would not see."""
    from trident_jax.devices import keep_compilations
    from trident_jax.planning.sensors import propose_sensors

    keep_compilations()
    proposal = propose_sensors(bridge, count, single_axis=single_axis, rate=rate)
    print_json(proposal.as_json()) if as_json else print(proposal)


@app.command()
def update(
    bridge: Annotated[Path, typer.Argument(help="A bridge file.")],
    records: Annotated[
        list[Path], typer.Argument(metavar="RECORD...", help="Records of the sound bridge, or folders.")
    ],
    out: Annotated[Path, typer.Option(help="The new bridge file.")],
    total_mass: Annotated[float | None, typer.Option(help="The bridge's mass (kg); the file's by default.")] = None,
    channels: Annotated[Path | None, typer.Option(metavar="MAP", help="A channel map (TOML).")] = None,
    dates: Dates = None,
    rate: Rate = 1000,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fit a bridge file's stiffness, mass and damping to records of the sound bridge."""
    from trident_jax.devices import keep_compilations
    from trident_jax.planning import update as functions
    from trident_jax.progress import say

    keep_compilations()
    result = functions.update(
        bridge,
        records,
        out,
        total_mass=total_mass,
        channels=channels,
        dates=dates,
        rate=rate,
        overwrite=overwrite,
    )
    if result.left_out:
        say(f"{len(result.left_out):,} item(s) were left out; --json lists them. The first: {result.left_out[0]}")
    print_json(result.as_json()) if as_json else print(result)
    say(f"Wrote {out}")
