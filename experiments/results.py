"""Each experiment's figures, kept as JSON beside the hardware and versions that gave them."""

import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax

from trident_jax.progress import say
from trident_jax.storage import write_json

FIGURES = Path(__file__).parent / "figures"


def save_figures(name: str, figures: dict[str, Any]) -> None:
    machine = {
        "processor": platform.machine(),
        "cores": os.cpu_count(),
        "devices": [device.device_kind for device in jax.devices()],
        "python": platform.python_version(),
        "jax": version("jax"),
    }
    write_json(FIGURES / f"{name}.json", {"machine": machine, **figures})
    say(f"Wrote {FIGURES / name}.json")
