"""Accuracy on held-out trucks of the simulated stand-in: the paper's mix at two levels of bounce, and real trucks.

    python -m experiments.traffic.standin "$TRIDENT_DATA/wim/trucks_5000.txt"

The real trucks are Colin Caprani's (ccaprani/btls). Their strain is simulated too.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import scipy.fft
from jaxtyping import Float

from experiments.command import run_experiment
from experiments.results import save_figures
from trident_jax import traffic
from trident_jax.traffic.crossings.reduction import read_crossings
from trident_jax.traffic.inputs.strain import StrainFiles
from trident_jax.traffic.inputs.wim import read_wim
from trident_jax.traffic.site.stored import Site
from trident_jax.traffic.standin.simulation import Standin

TRUCKS = 2500  # calibrated on, and as many again held out
SEEDS = (1001, 1002)  # used for nothing else


def waveform_errors(predicted: np.ndarray, measured: np.ndarray) -> Float[np.ndarray, " truck"]:
    """RMS error over all gauges, relative to the record's RMS, with each prediction slid to where it fits best."""
    products = scipy.fft.irfft((scipy.fft.rfft(predicted) * scipy.fft.rfft(measured).conj()).sum(axis=1)).max(axis=1)
    ours, theirs = (np.square(strain).sum(axis=(1, 2)) for strain in (predicted, measured))
    return np.sqrt((ours + theirs - 2 * products) / theirs)


def score(site: Site, held_out: Standin) -> dict[str, Any]:
    """On the sound single trucks of `held_out`. Weights and waveforms count flagged trucks too."""
    assert site.framework
    truth = pd.read_csv(held_out.truth, index_col="id")
    sound = truth[truth["fault"].isna() & (truth["gvw_kN"] >= site.limits.min_gvw)]
    from_wim = pd.DataFrame(traffic.waveform(site, held_out.wim)).set_index("id").loc[sound.index]
    weighed = pd.DataFrame(traffic.truck(site, held_out.strain)).set_index("id")
    from_strain = weighed.loc[sound.index]
    crossings = read_crossings(StrainFiles(held_out.strain), site.layout, len(truth))
    records = pd.Index(crossings.table["id"]).get_indexer(sound.index)
    rows = read_wim(held_out.wim).trucks.set_index("id").loc[sound.index]
    by_tree, measured = site.framework.tree.classify(rows), crossings.windows[records]
    errors = from_strain["gvw_kN"] / sound["gvw_kN"] - 1
    low, high = np.transpose(from_strain["gvw_interval_kN"].tolist())
    figures = {
        "sound_trucks": len(sound),
        "tree_accuracy": np.mean(by_tree == site.framework.place(crossings.waveforms[records])[0]),
        "sound_flagged": np.mean(from_wim["cluster"].isna() | from_strain["cluster"].isna()),
        "side_by_side_flagged": weighed.loc[truth["fault"] == "side by side", "cluster"].isna().mean(),
        "waveform_error": waveform_errors(site.scale.strain(rows, site.layout.time), measured).mean(),
        "cluster_mean_error": waveform_errors(site.framework.means[by_tree], measured).mean(),
        "peak_error": (from_wim["peak_microstrain"] / from_strain["peak_microstrain"] - 1).abs().mean(),
        "gvw_within_5_percent": np.mean(errors.abs() <= 0.05),
        "gvw_error": errors.abs().mean(),
        "speed_error": (3.6 * from_strain["speed_m_s"] / sound["speed_kmh"] - 1).abs().mean(),
        "gvw_in_interval": np.mean((low <= sound["gvw_kN"]) & (sound["gvw_kN"] <= high)),
        "gvw_margin": np.expm1(site.scale.accuracy.margin),
    }
    return {name: round(float(value), 4) for name, value in figures.items()}


def sound_set_aside(site: Site, calibrated: Standin) -> float:
    truth, ledger = pd.read_csv(calibrated.truth, index_col="id"), site.ledger().set_index("id")
    sound = truth.index[truth["fault"].isna() & (truth["gvw_kN"] >= site.limits.min_gvw)]
    return round(float((ledger.loc[sound, "reason"] != "").mean()), 4)


def real_trucks(path: Path) -> pd.DataFrame:
    """A file in the fixed-width MON format, as a WIM table."""
    fields = {"speed_kmh": (36, 39), "length_m": (39, 44)}
    for axle in range(1, 10):
        start = 40 + 10 * axle
        fields |= {f"axle_{axle}_kg": (start, start + 5), f"spacing_{axle}_{axle + 1}_m": (start + 5, start + 10)}
    table = pd.read_fwf(path, colspecs=list(fields.values()), names=list(fields), dtype=float)
    return table.assign(**(table.filter(regex="_m$") / 1000))


def trial(
    folder: Path, halves: list[dict[str, Any]], limits: list[traffic.Limits], seeds: tuple[int, int]
) -> list[dict]:
    first, second = (
        traffic.simulate(folder / str(seed), seed=seed, **half) for seed, half in zip(seeds, halves, strict=True)
    )
    results = []
    for index, limit in enumerate(limits):
        site = traffic.calibrate(first.wim, first.strain, folder / f"site{index}", clusters=4, limits=limit)
        found = {key: traffic.summary(site)[key] for key in ("calinski_harabasz", "clusters", "rules")}
        results.append(score(site, second) | {"sound_set_aside": sound_set_aside(site, first)} | found)
    return results


def main(real: Path) -> None:
    started, usual, figures = time.process_time(), traffic.Limits(), dict[str, Any]()
    with TemporaryDirectory() as name:
        scratch = Path(name)
        for bounce in (5, 10):
            halves: list[dict[str, Any]] = [{"trucks": TRUCKS, "bounce": bounce / 100}] * 2
            (figures[f"bounce_{bounce}"],) = trial(scratch / str(bounce), halves, [usual], SEEDS)
        halves = [{"vehicles": scratch / f"half{half}.csv"} for half in (0, 1)]
        for half in (0, 1):
            real_trucks(real)[half::2].to_csv(scratch / f"half{half}.csv", index=False)
        both = trial(scratch / "real", halves, [usual, traffic.Limits(min_gvw=0)], SEEDS)
        figures["real_trucks_over_89_kN"], figures["all_real_trucks"] = both
    save_figures("traffic_standin", {"simulated": True, "cpu_seconds": round(time.process_time() - started)} | figures)


if __name__ == "__main__":
    run_experiment(main)
