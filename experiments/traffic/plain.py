"""The speed benchmark's yardstick: read the files with pandas, and run scikit-learn's KMeans. Nothing else.

It clusters the mean of the gauges, as Trident does, which is five times less work than clustering all five.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

if __name__ == "__main__":
    trucks = pd.read_csv(sys.argv[1])
    records = (pd.read_csv(Path(sys.argv[2]) / f"{name}.csv").to_numpy()[:, 1:].mean(axis=1) for name in trucks["id"])
    waveforms = np.array([record - record[:10].mean() for record in records])
    for count in range(2, 7):
        KMeans(count, n_init=20, random_state=0).fit(waveforms)
