"""An experiment's command line."""

from collections.abc import Callable

import typer

from trident_jax.cli.endings import explained


def run_experiment(main: Callable[..., None]) -> None:
    """Call `main` with the command line's options. A user's mistake ends in one message, without a traceback."""
    with explained():
        typer.run(main)
