"""Each experiment's figures, kept as JSON beside the hardware and versions that gave them.

Figures and pictures go to `out/figures`. Only under TRIDENT_PUBLISH=1 do they replace those that the docs quote.
"""

import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax

from trident_jax.progress import say
from trident_jax.storage import write_json

_ROOT = Path(__file__).parents[1]
_PUBLISHED = {".json": _ROOT / "experiments" / "figures", ".png": _ROOT / "docs" / "images"}


def figure_path(name: str) -> Path:
    """Where the figures (`.json`) or the picture (`.png`) of this name go."""
    publishing = os.environ.get("TRIDENT_PUBLISH") == "1"
    return (_PUBLISHED[Path(name).suffix] if publishing else Path("out", "figures")) / name


def save_figures(name: str, figures: dict[str, Any]) -> None:
    machine = {
        "processor": platform.machine(),
        "cores": os.cpu_count(),
        "devices": [device.device_kind for device in jax.devices()],
        "python": platform.python_version(),
        "jax": version("jax"),
    }
    write_json(path := figure_path(f"{name}.json"), {"machine": machine, **figures})
    say(f"Wrote {path}")
