"""Calinski-Harabasz values against those of the paper's own tool, R's kml, on the same simulated waveforms.

python -m experiments.traffic.kml --rscript PATH   # an Rscript that has the kml package
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from experiments.command import run_experiment
from experiments.results import save_figures
from trident_jax import traffic
from trident_jax.traffic.crossings.reduction import read_crossings
from trident_jax.traffic.inputs.strain import StrainFiles

_SCRIPT = """
suppressMessages(library(kml))
set.seed(1)
data <- cld(traj = as.matrix(read.csv("waveforms.csv", header = FALSE)))
unsaved <- parALGO(saveFreq = Inf)
invisible(capture.output(kml(data, nbClusters = 2:6, nbRedrawing = 20, toPlot = "none", parAlgo = unsaved)))
for (k in 2:6) {
  values <- sapply(data[paste0("c", k)], function(partition) partition["criterionValues"]["Calinski.Harabatz"])
  cat(max(values), "")
}
cat(as.character(packageVersion("kml")))
"""


def main(rscript: str = "Rscript", trucks: int = 1000) -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        files = traffic.simulate(folder / "data", trucks=trucks, seed=4)
        site = traffic.calibrate(files.wim, files.strain, folder / "site")
        crossings = read_crossings(StrainFiles(files.strain), site.layout, keep=0)
        sound = crossings.table["id"].isin(site.ledger().query("reason == ''")["id"])
        np.savetxt(folder / "waveforms.csv", crossings.waveforms[np.flatnonzero(sound)], "%.5f", ",")
        (folder / "check.R").write_text(_SCRIPT)
        *theirs, version = subprocess.check_output([rscript, "check.R"], cwd=folder, text=True).split()
    assert site.framework
    values = {
        k: {"trident": round(ours, 2), "kml": float(other), "difference": round(ours / float(other) - 1, 5)}
        for (k, ours), other in zip(site.framework.criteria.items(), theirs, strict=True)
    }
    save_figures("traffic_kml", {"kml": version, "waveforms": int(sound.sum()), "calinski_harabasz": values})


if __name__ == "__main__":
    run_experiment(main)
