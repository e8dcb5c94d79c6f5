"""The `trident` command. Each command is a thin shell that imports its public function only when it runs."""

import typer

from trident_jax.cli import datasets, demo, diagnosis, mechanics, planning, traffic, training, tuning
from trident_jax.cli.endings import explained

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
    with explained():
        app(arguments, prog_name="trident")
