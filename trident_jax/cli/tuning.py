"""`trident tune`."""

from pathlib import Path
from typing import Annotated

import typer

from trident_jax.cli.options import Gpu, Json, Overwrite, Tpu, print_json
from trident_jax.cli.training import (
    Batch,
    Cases,
    DatasetFolder,
    Epochs,
    Hidden,
    Minutes,
    Model,
    Seed,
    Widths,
    model_settings,
)

app = typer.Typer()


@app.command()
def tune(
    dataset: DatasetFolder,
    out: Annotated[Path, typer.Option(metavar="STUDY", help="The folder for the trials; the best run is STUDY/best.")],
    model: Model = "plus",
    hidden: Hidden = None,
    widths: Widths = None,
    cases: Cases = None,
    trials: Annotated[int, typer.Option(help="How many networks to train.")] = 25,
    address: Annotated[
        str | None, typer.Option(metavar="RAY", help="A Ray cluster's HOST:PORT. [default: a private Ray here]")
    ] = None,
    parallel: Annotated[int | None, typer.Option(help="Trials at once. [default: one an accelerator or node]")] = None,
    epochs: Epochs = None,
    minutes: Minutes = None,
    batch: Batch = None,
    seed: Seed = None,
    dashboard: Annotated[bool, typer.Option(help="Serve the private Ray's dashboard, on loopback.")] = True,
    gpu: Gpu = False,
    tpu: Tpu = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Search for the training settings with the best validation NAGMA. Repeat the command to resume."""
    from trident_jax.progress import say
    from trident_jax.tuning.tune import tune

    study = tune(
        dataset,
        out,
        model_settings(model, hidden, widths, cases),
        trials=trials,
        address=address,
        parallel=parallel,
        gpu=gpu,
        tpu=tpu,
        dashboard=dashboard,
        overwrite=overwrite,
        epochs=epochs,
        minutes=minutes,
        batch=batch,
        seed=seed,
    )
    say(f"The best run is {out / study.best_run.name}. {study.best}")
    if json:
        print_json(study.summary())
