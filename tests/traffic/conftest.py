"""A site with answers in closed form: a simple span, whose influence line for midspan strain is a triangle."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from trident_jax import traffic
from trident_jax.cli import main

KINDS = {  # kN and m
    "van": ([45, 60, 40], [4.5, 1.3]),
    "semi": ([50, 70, 70, 65, 65], [3.6, 1.3, 8.5, 1.3]),
    "tipper": ([70, 90, 90, 95, 95], [2.0, 2.8, 1.4, 1.4]),
}


@dataclass
class Span:
    length: float = 16.0  # m
    gains: tuple = (0.30, 0.22, 0.10)  # per kN at midspan
    rate: float = 100.0
    seconds: float = 4.0
    noise: float = 0.3
    offset: float = 40.0
    units: str = ""

    def trucks(self, count, seed=0, start="2021-05-03", every="47min"):
        rng, rows = np.random.default_rng(seed), []
        for index, time in enumerate(pd.date_range(start, periods=count, freq=every)):
            kind = list(KINDS)[index % len(KINDS)]
            loads, spacings = (np.array(part) * rng.normal(1, 0.04, len(part)) for part in KINDS[kind])
            row = self.row(f"{seed}{index:03d}", loads, spacings, rng.uniform(20, 26))
            rows.append(row | {"time": time, "truck_type": kind})
        return pd.DataFrame(rows)

    @staticmethod
    def row(name, loads, spacings, speed=22.0):
        row = {"id": name, "lane": 1, "class": 9, "speed_kmh": 3.6 * speed, "length_m": sum(spacings) + 2}
        row |= {"gvw_kN": sum(loads)} | {f"axle_{i}_kN": load for i, load in enumerate(loads, 1)}
        return row | {f"spacing_{i}_{i + 1}_m": spacing for i, spacing in enumerate(spacings, 1)}

    def strain(self, truck, time):
        """[time, gauge], with the front axle reaching the span at time zero."""
        loads, spacings = (truck.filter(like=name).dropna().to_numpy(float) for name in ("axle_", "spacing_"))
        places = truck["speed_kmh"] / 3.6 * time[:, None] - np.r_[0, np.cumsum(spacings)]
        return np.outer(np.maximum(0, 1 - abs(2 * places / self.length - 1)) @ loads, self.gains)

    def record(self, time, strain, rng):
        values = strain + self.offset + rng.normal(0, self.noise, strain.shape)
        names = [f"S{i}{self.units}" for i in range(1, len(self.gains) + 1)]
        return pd.DataFrame({"time": time} | dict(zip(names, values.T.round(6), strict=True)))

    def write(self, folder, trucks):
        """The WIM table and the strain folder."""
        (folder / "strain").mkdir(parents=True)
        rng, time = np.random.default_rng(1), np.arange(round(self.seconds * self.rate) + 1) / self.rate
        for _, truck in trucks.iterrows():
            record = self.record(time, self.strain(truck, time - rng.uniform(0.7, 1.2)), rng)
            record.to_csv(folder / "strain" / f"{truck['id']}.csv", index=False)
        trucks.to_csv(folder / "wim.csv", index=False)
        return folder / "wim.csv", folder / "strain"


@dataclass
class Calibrated:
    trucks: pd.DataFrame
    wim: Path
    strain: Path
    site: traffic.Site


@pytest.fixture(scope="session")
def span():
    return Span()


@pytest.fixture(scope="session")
def simple(span, tmp_path_factory):
    """Sixty trucks of three kinds in May 2021, and their site. Tests that change it copy it first."""
    folder, trucks = tmp_path_factory.mktemp("simple"), span.trucks(60)
    wim, strain = span.write(folder, trucks)
    return Calibrated(trucks, wim, strain, traffic.calibrate(wim, strain, folder / "site", clusters=3))


@pytest.fixture
def command(capsys):
    """Run `trident traffic …`. Gives its JSON, its text, or its error message."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(["traffic", *map(str, arguments)])
        printed = capsys.readouterr().out
        return ended.value.code or (json.loads(printed) if "--json" in arguments else printed)

    return run
