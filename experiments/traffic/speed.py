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


def main(folder: Path, trucks: int = 20_000) -> None:
    usual, large = (traffic.simulate(folder / str(n), trucks=n, months=10, seed=3) for n in (trucks, 10 * trucks))
    with TemporaryDirectory() as scratch:
        ours, larger = (
            timed("trident_jax", "traffic", "calibrate", files.wim, files.strain, "--out", Path(scratch) / name)
            for name, files in (("usual", usual), ("large", large))
        )
    plain = timed("experiments.traffic.plain", usual.wim, usual.strain)
    ratios = {
        "speed_up": round(plain["seconds"] / ours["seconds"], 1),
        "ten_times_the_trucks": round(larger["seconds"] / ours["seconds"], 1),
    }
    save_figures(
        "traffic_speed", {"trucks": trucks, "plain": plain, "calibrate": ours, "calibrate_10x": larger} | ratios
    )


if __name__ == "__main__":
    run_experiment(main)
