"""Stands in for a logger on the pony truss, so that the tutorial has files to read: `python pony_logger.py FOLDER`.

The records are simulated. The bridge behind them differs from pony.toml as a real one would, and by May one diagonal
has lost 40% of its stiffness.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from trident_jax import make_recipe
from trident_jax.datasets.draws import draw_passages
from trident_jax.datasets.solve import accelerations

NODES = ["BR1", "BL2", "TR2", "BR3", "TL3", "BL4", "TR5", "BR5", "TL1", "TL6"]
SECTIONS = {"top_chord": 0.93, "bottom_chord": 1.12, "diagonal": 0.9}  # stiffness, against the drawings
DAMAGE = {"BR2-TR3": 0.6}  # share of stiffness left
VEHICLES, HEADWAY = 6, 12.0  # in a file; s


def write_day(path: Path, start: str, damage: dict[str, float], first: int) -> None:
    recipe = make_recipe(Path(__file__).with_name("pony.toml"), duration=HEADWAY)
    members = recipe.bridge.members
    draws = draw_passages(recipe, 0, first + np.arange(VEHICLES), sound=True)
    left = [SECTIONS.get(member.section, 1.0) * damage.get(name, 1.0) for name, member in members.items()]
    draws = draws._replace(left=draws.left * left, lead_in=np.full(VEHICLES, 1.0))
    record = pd.DataFrame(np.concatenate(accelerations(recipe, draws)), columns=recipe.model.accelerometers.names)
    table = record[[f"{node}.{axis}" for node in NODES for axis in "xyz"]] / 9.80665 + np.tile([0, 0, 1], len(NODES))
    table.columns = [f"ch{number}" for number in range(1, table.shape[1] + 1)]
    table.index = pd.date_range(start, periods=len(table), freq="1ms", name="time")
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, float_format="%.6f")


if __name__ == "__main__":
    site = Path(sys.argv[1])
    write_day(site / "march" / "0301.csv", "2026-03-01 09:00", {}, first=0)
    write_day(site / "may" / "0504.csv", "2026-05-04 09:00", DAMAGE, first=VEHICLES)
    write_day(site / "may" / "0505.csv", "2026-05-05 09:00", DAMAGE, first=2 * VEHICLES)
    wires = (f'ch{3 * i + j + 1} = "{node}.{axis}"' for i, node in enumerate(NODES) for j, axis in enumerate("xyz"))
    (site / "channels.toml").write_text("\n".join(['unit = "g"', "[channels]", *wires, ""]))
