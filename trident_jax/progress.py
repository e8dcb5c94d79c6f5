"""Messages and progress, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_LOG_EVERY = 15.0  # s between lines when standard error is not a terminal


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished items, and show the count and the time left."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    hidden = not console.is_terminal
    with Progress(*columns, console=console, transient=True, disable=hidden, speed_estimate_period=3600) as bar:
        task = bar.add_task(label, total=total, completed=done)
        logged = time.monotonic()

        def advance(count: int) -> None:
            nonlocal logged
            bar.advance(task, count)
            state = bar.tasks[task]
            if hidden and state.time_remaining and time.monotonic() - logged > _LOG_EVERY:
                logged = time.monotonic()
                say(f"{label}: {state.completed:,.0f} of {total:,}, {timedelta(seconds=state.time_remaining)} left")

        yield advance
