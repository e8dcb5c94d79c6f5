"""`trident tune`."""

from pathlib import Path
from typing import Annotated

import typer

from trident_jax.cli.options import Gpu, Json, Overwrite, Tpu, print_json
from trident_jax.cli.training import Cases, DatasetFolder, Hidden, Widths, model_settings

app = typer.Typer()


@app.command()
def tune(
    dataset: DatasetFolder,
    out: Annotated[Path, typer.Option(metavar="STUDY", help="The folder for the trials; the best run is STUDY/best.")],
    model: Annotated[str, typer.Option(metavar="paper|plus", help="The network.")] = "plus",
    hidden: Hidden = None,
    widths: Widths = None,
    cases: Cases = None,
    trials: Annotated[int, typer.Option(help="How many networks to train.")] = 25,
    address: Annotated[
        str | None, typer.Option(metavar="RAY", help="A Ray cluster's HOST:PORT. [default: a private Ray here]")
    ] = None,
    parallel: Annotated[int | None, typer.Option(help="Trials at once. [default: one an accelerator or node]")] = None,
    epochs: Annotated[int | None, typer.Option(help="The most epochs of a trial.")] = None,
    minutes: Annotated[float | None, typer.Option(help="The longest that a trial trains.")] = None,
    batch: Annotated[int | None, typer.Option(help="Examples a step.")] = None,
    seed: Annotated[int | None, typer.Option(help="For the search, and for each trial's training.")] = None,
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
