"""`trident demo`."""

from pathlib import Path
from typing import Annotated

import typer

from trident_jax.cli.options import Overwrite

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="Where the data, the run, the picture and the reports go.")] = Path(
        "out/demo"
    ),
    overwrite: Overwrite = False,
) -> None:
    """Simulate, train, restore and diagnose on the reference truss, then classify trucks. It takes a few minutes."""
    from trident_jax.devices import keep_compilations
    from trident_jax.tour import demo

    keep_compilations()
    print(demo(out, overwrite=overwrite))
