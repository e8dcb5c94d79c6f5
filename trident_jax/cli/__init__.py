"""The `trident` command. Each command is a thin shell that imports its public function only when it runs."""

import sys

import typer

from sim.errors import InputError, SolverError
from trident_jax.cli import datasets, demo, diagnosis, mechanics, planning, traffic, training, tuning

app = typer.Typer(
    help="Trident tells a bridge's owner where it is damaged and what crosses it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (demo, mechanics, planning, datasets, training, tuning, diagnosis):
    app.add_typer(group.app)
app.add_typer(traffic.app, name="traffic")


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake ends in one message and a non-zero exit, without a traceback."""
    try:
        app(arguments, prog_name="trident")
    except (InputError, SolverError) as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
