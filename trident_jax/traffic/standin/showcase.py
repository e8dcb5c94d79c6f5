"""The traffic part of `trident demo`."""

from pathlib import Path
from typing import Any

import pandas as pd

from trident_jax.traffic.report.writing import write_report
from trident_jax.traffic.site.answers import truck
from trident_jax.traffic.site.calibration import calibrate
from trident_jax.traffic.standin.simulation import simulate


def demo(out: str | Path, overwrite: bool = False) -> dict[str, Any]:
    """Simulate three months, calibrate a site, weigh a fourth month from strain alone, and write `out/report.html`."""
    out = Path(out)
    spring = simulate(out / "simulated-spring", trucks=1200, overwrite=overwrite)
    june = simulate(out / "simulated-june", trucks=250, seed=1, start="2012-06", months=1, overwrite=overwrite)
    site = calibrate(spring.wim, spring.strain, out / "site", clusters=4, overwrite=overwrite)
    assert site.framework
    weighed = pd.DataFrame(truck(site, june.strain)).set_index("id")
    truth = pd.read_csv(june.truth, index_col="id").loc[lambda table: table["fault"].isna()]
    errors = weighed.loc[truth.index, "gvw_kN"] / truth["gvw_kN"] - 1
    if overwrite or not (out / "report.html").exists():
        write_report(site, out / "report.html", june.wim, june.strain, overwrite=True)
    return {
        "simulated": True,
        "report": str(out / "report.html"),
        "trucks": len(site.calibrated_trucks()),
        "clusters": len(site.framework.letters),
        "tree_accuracy": site.framework.accuracy,
        "weighed": len(truth),
        "gvw_within_5_percent": float((errors.abs() <= 0.05).mean()),
    }
