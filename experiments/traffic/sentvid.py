"""Leave-one-out gross weights of the nine single-vehicle events measured at Šentvid, through the commands.

    python -m experiments.traffic.sentvid "$TRIDENT_DATA/sentvid"

The events are Jan Kalin's (JanKalin/BrAId). The reference is the commercial SiWIM system's estimate, not a scale's.
"""

import io
import json
import shutil
from contextlib import redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from experiments.command import run_experiment
from experiments.results import save_figures
from trident_jax.cli import app


def command(*arguments: object) -> Any:
    """What `trident traffic … --json` prints."""
    with redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
        app(["traffic", *map(str, arguments), "--json"])
    return json.loads(printed.getvalue())


def single_vehicles(data: Path) -> pd.DataFrame:
    """As a WIM table."""
    listed = pd.read_csv(data / "vehicles.csv").drop_duplicates("event", keep=False)
    axles, spacings = (listed[name].str.split(";", expand=True) for name in ("axle_loads_kN", "axle_spacings_m"))
    table = pd.DataFrame({"id": listed["event"], "speed_kmh": 3.6 * listed["speed_m_s"], "gvw_kN": listed["gvw_kN"]})
    return table.join(axles.rename(columns=lambda i: f"axle_{i + 1}_kN")).join(
        spacings.rename(columns=lambda i: f"spacing_{i + 1}_{i + 2}_m")
    )


def leave_one_out(data: Path, scratch: Path, *options: str) -> list[dict[str, Any]]:
    trucks, results = single_vehicles(data), []
    for held in trucks.itertuples():
        folder, others = scratch / held.id, trucks[trucks["id"] != held.id]
        (folder / "strain").mkdir(parents=True)
        others.to_csv(folder / "wim.csv", index=False)
        for name in others["id"]:
            shutil.copyfile(data / "events" / f"{name}.csv", folder / "strain" / f"{name}.csv")
        site = command("calibrate", folder / "wim.csv", folder / "strain", "--out", folder / "site", *options)
        (found,) = command("truck", folder / "site", data / "events" / f"{held.id}.csv")
        low, high = found["gvw_interval_kN"]
        results.append(
            {
                "event": held.id,
                "calibrated_on": site["trucks"],
                "gvw_error": round(found["gvw_kN"] / held.gvw_kN - 1, 4),
                "speed_error": round(3.6 * found["speed_m_s"] / held.speed_kmh - 1, 4),
                "in_interval": low <= held.gvw_kN <= high,
                "flags": found["flags"],
            }
        )
    return results


def main(data: Path) -> None:
    figures = {}
    for name, options in {"defaults": (), "every_truck_kept": ("--min-gvw", "0", "--end-limit", "1")}.items():
        with TemporaryDirectory() as scratch:
            events = leave_one_out(data, Path(scratch), *options)
        means = {f"mean_{key}": np.mean([abs(row[key]) for row in events]) for key in ("gvw_error", "speed_error")}
        figures[name] = means | {"events": events}
    save_figures("traffic_sentvid", figures)


if __name__ == "__main__":
    run_experiment(main)
