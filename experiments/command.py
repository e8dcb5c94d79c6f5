"""An experiment's command line."""

import sys
from collections.abc import Callable

import typer

from sim.errors import InputError


def run_experiment(main: Callable[..., None]) -> None:
    """Call `main` with the command line's options. A user's mistake ends in one message, without a traceback."""
    try:
        typer.run(main)
    except InputError as error:
        sys.exit(f"error: {error}")
