"""The whole of `trident traffic calibrate`, as a new process, against a plain script and at ten times the size.

    python -m experiments.traffic.speed out/traffic-speed

The folder keeps the simulated trucks (4.5 GB) for the next run.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from experiments.command import run_experiment
from experiments.results import save_figures
from trident_jax import traffic
from trident_jax.traffic.standin.simulation import Standin


def timed(*arguments: object) -> dict[str, float]:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return {
        "seconds": round(time.perf_counter() - started, 2),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
        "peak_mb": usage.ru_maxrss // 1024,
    }


def calibrated(files: Standin, out: Path) -> dict[str, float]:
    for path in files.strain.iterdir():
        path.read_bytes()  # into the system's cache, so that the disk is not what is timed
    return timed("trident_jax", "traffic", "calibrate", files.wim, files.strain, "--out", out)


def main(folder: Path, trucks: int = 20_000) -> None:
    usual, large = (traffic.simulate(folder / str(n), trucks=n, months=10, seed=3) for n in (trucks, 10 * trucks))
    with TemporaryDirectory() as scratch:
        ours = calibrated(usual, Path(scratch) / "usual")
        plain = timed("experiments.traffic.plain", usual.wim, usual.strain)
        larger = calibrated(large, Path(scratch) / "large")
    ratios = {
        "speed_up": round(plain["seconds"] / ours["seconds"], 1),
        "ten_times_the_trucks": round(larger["seconds"] / ours["seconds"], 1),
    }
    save_figures(
        "traffic_speed", {"trucks": trucks, "plain": plain, "calibrate": ours, "calibrate_10x": larger} | ratios
    )


if __name__ == "__main__":
    run_experiment(main)
