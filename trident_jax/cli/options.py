"""Options and output that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

BridgeFile = Annotated[Path | None, typer.Argument(help="A bridge file. [default: the reference truss]")]
Dates = Annotated[
    Literal["day-first", "month-first"] | None, typer.Option(help="How to read a date such as 01/02/2024.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")]
Gpu = Annotated[bool, typer.Option("--gpu", help="Run on the GPUs, or stop if there are none.")]
Tpu = Annotated[bool, typer.Option("--tpu", help="Run on the TPUs, or stop if there are none.")]


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=1, allow_nan=False))
