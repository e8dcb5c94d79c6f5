"""`trident simulate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from trident_jax.cli.options import BridgeFile, Gpu, Json, Overwrite, Tpu, print_json

app = typer.Typer()


class Conditions(StrEnum):
    paper = "paper"
    field = "field"


@app.command()
def simulate(
    out: Annotated[Path, typer.Option(metavar="DATASET", help="The folder to make, or to resume.")],
    bridge: BridgeFile = None,
    passages: Annotated[int, typer.Option(help="How many, over all three splits.")] = 52_800,
    duration: Annotated[float | None, typer.Option(help="Seconds a record. [default: the slowest crossing]")] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same passages.")] = 0,
    vehicles: Annotated[
        Path | None, typer.Option(metavar="CSV", help="A table of vehicles. [default: the bridge's, or synthetic cars]")
    ] = None,
    conditions: Annotated[
        Conditions, typer.Option(help="Real structures and sensors, or the paper's ideal ones.")
    ] = Conditions.field,
    rate: Annotated[float, typer.Option(help="Samples a second, as your logger records them.")] = 1000,
    mel: Annotated[
        bool | None, typer.Option(help="Make the paper network's features now. [default: under paper conditions]")
    ] = None,
    overwrite: Overwrite = False,
    gpu: Gpu = False,
    tpu: Tpu = False,
    json: Json = False,
) -> None:
    """Simulate vehicles crossing a bridge with random damage, as a data set to train on."""
    from trident_jax.datasets.fleet import SPLITS
    from trident_jax.datasets.simulate import simulate
    from trident_jax.devices import use_hardware
    from trident_jax.progress import say

    use_hardware(gpu, tpu)
    dataset = simulate(
        bridge,
        out=out,
        conditions=conditions.value,
        passages=passages,
        duration=duration,
        seed=seed,
        vehicles=vehicles,
        rate=rate,
        mel=mel,
        overwrite=overwrite,
    )
    counts = {split: len(dataset.indices(split)) for split in SPLITS}
    say(f"{out} is ready: " + ", ".join(f"{count:,} {split}" for split, count in counts.items()) + ".")
    if json:
        print_json(counts | {"duration_s": dataset.recipe.duration, "rate_hz": dataset.recipe.rate})
