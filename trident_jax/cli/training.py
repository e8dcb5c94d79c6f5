"""`trident train` and `trident evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sim.errors import InputError
from trident_jax.cli.options import Gpu, Json, Overwrite, Tpu, print_json

app = typer.Typer()

DatasetFolder = Annotated[Path, typer.Argument(metavar="DATASET", help="A folder made by `trident simulate`.")]
Model = Annotated[str, typer.Option(metavar="paper|plus", help="The network.")]
Hidden = Annotated[int | None, typer.Option(help="The paper's network: each ConvLSTM's units, 125 by default.")]
Widths = Annotated[str | None, typer.Option(help="The paper's network: the head's, 512,512,256,256 by default.")]
Cases = Annotated[int | None, typer.Option(help="Trident+: the most training cases to simulate and fit.")]
Epochs = Annotated[int | None, typer.Option(help="The most epochs of a network.")]
Minutes = Annotated[float | None, typer.Option(help="Stop a network's training after this long, at its best epoch.")]
Batch = Annotated[int | None, typer.Option(help="Examples a step, over all devices.")]
Seed = Annotated[int | None, typer.Option(help="The same seed gives the same result.")]

_MODEL_OF = {"hidden": "paper", "widths": "paper", "cases": "plus"}
_LABELS = {
    "passages": "Passages",
    "nagma": "NAGMA",
    "mean_node_accuracy_damaged": "Mean node accuracy, damaged (%)",
    "mean_node_accuracy_undamaged": "Mean node accuracy, undamaged (%)",
    "global_accuracy_damaged": "Global accuracy, damaged (%)",
    "global_accuracy_undamaged": "Global accuracy, undamaged (%)",
    "member_precision": "Member precision",
    "member_recall": "Member recall",
    "member_f1": "Member F1",
    "interval_coverage": "Losses inside their 90% interval",
    "mean_loss_error": "Mean error of the loss",
    "sound_passages": "Passages without damage",
    "false_alarm_rate": "Share of those with an alarm",
}


@app.command()
def train(
    dataset: DatasetFolder,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder for the trained network.")],
    model: Model = "plus",
    hidden: Hidden = None,
    widths: Widths = None,
    cases: Cases = None,
    epochs: Epochs = None,
    minutes: Minutes = None,
    batch: Batch = None,
    seed: Seed = None,
    patience: Annotated[int | None, typer.Option(help="Stop after this many epochs without a gain.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="Adam's learning rate.")] = None,
    decay: Annotated[float | None, typer.Option(help="The learning rate's factor at each decay.")] = None,
    decay_steps: Annotated[int | None, typer.Option(help="Steps between decays.")] = None,
    alpha: Annotated[float | None, typer.Option(help="The focal loss's weight on damage.")] = None,
    gamma: Annotated[float | None, typer.Option(help="The focal loss's exponent.")] = None,
    l2: Annotated[float | None, typer.Option(help="The L2 coefficient.")] = None,
    checkpoint_seconds: Annotated[float, typer.Option(min=0, help="Time between checkpoints.")] = 60,
    gpu: Gpu = False,
    tpu: Tpu = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a network on a data set. Settings left out take the network's defaults. Repeat the command to resume."""
    design = model_settings(model, hidden, widths, cases)

    from trident_jax.devices import use_devices

    use_devices(gpu=gpu, tpu=tpu)

    from trident_jax.progress import say
    from trident_jax.training.train import train

    run = train(
        dataset,
        out,
        design,
        overwrite=overwrite,
        checkpoint_seconds=checkpoint_seconds,
        epochs=epochs,
        minutes=minutes,
        patience=patience,
        batch=batch,
        learning_rate=learning_rate,
        decay=decay,
        decay_steps=decay_steps,
        alpha=alpha,
        gamma=gamma,
        l2=l2,
        seed=seed,
    )
    say(f"{out} holds epoch {run.best_epoch} of {len(run.history)}; stopped by {run.stopped_by}")


def model_settings(model: str, hidden: int | None, widths: str | None, cases: int | None) -> dict[str, Any]:
    options = {"hidden": hidden, "cases": cases, "widths": None if widths is None else widths.split(",")}
    given = {option: value for option, value in options.items() if value is not None}
    for option in given:
        if model in _MODEL_OF.values() and model != _MODEL_OF[option]:
            raise InputError(f"--{option}: the {model} network has none. Add --model {_MODEL_OF[option]}, or drop it.")
    return {"name": model, **given}


@app.command()
def evaluate(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A folder made by `trident train`, or `reference`.")],
    dataset: DatasetFolder,
    split: Annotated[list[str] | None, typer.Option(help="Only train, validation or test; may be repeated.")] = None,
    gpu: Gpu = False,
    tpu: Tpu = False,
    json: Json = False,
) -> None:
    """Score a run on each split of a data set."""
    from trident_jax.devices import use_devices

    use_devices(gpu=gpu, tpu=tpu)

    from trident_jax.training.evaluation import SPLITS, evaluate

    scores = evaluate(run, dataset, split or SPLITS)
    print_json(scores) if json else print_scores(scores)


def print_scores(scores: dict[str, dict[str, Any]]) -> None:
    print(f"{'':34}" + "".join(f"{split:>12}" for split in scores))
    for key, label in _LABELS.items():
        if any(key in column for column in scores.values()):
            print(f"{label:34}" + "".join(f"{_cell(column.get(key)):>12}" for column in scores.values()))


def _cell(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}" if value <= 1 else f"{value:.2f}"
