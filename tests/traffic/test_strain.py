"""Strain records as loggers write them, and their join to the WIM table."""

import shutil

import numpy as np
import pandas as pd
import pytest

from sim.errors import InputError
from trident_jax import traffic
from trident_jax.traffic.crossings.waveforms import zeroed
from trident_jax.traffic.inputs.strain import StrainFiles
from trident_jax.traffic.ledger.pairing import pair


def reasons(site):
    return {row["id"]: row["reason"] for row in traffic.summary(site)["set_aside"]}


def test_ragged_and_damaged_records_are_aligned_or_set_aside_by_name(tmp_path, simple):
    strain = shutil.copytree(simple.strain, tmp_path / "strain")
    edits = {
        "0000": lambda lines: lines[:1] + lines[22:],  # short
        "0001": lambda lines: lines[:150] + lines[152:],  # two samples lost
        "0002": lambda lines: lines[:150] + lines[190:],
        "0003": lambda lines: [*lines[:300], lines[300][:12]],
        "0004": lambda lines: lines[:170],
        "0005": lambda lines: [],
        "0006": lambda lines: [
            line.lower().replace(",", ";").replace(".", ",").replace("\n", "\r\n") for line in lines
        ],
        "0007": lambda lines: [line.rsplit(",", 1)[0] + "\n" for line in lines],
    }
    for name, edit in edits.items():
        (strain / f"{name}.csv").write_text("".join(edit((strain / f"{name}.csv").read_text().splitlines(True))))
    (strain / "0008.csv").rename(strain / "stray.csv")
    site = traffic.calibrate(simple.wim, strain, tmp_path / "site", clusters=3)
    expected = {
        "0002": "gap of 0.40 s",
        "0003": "cut in the middle of line 301",
        "0004": "not at rest",
        "0005": "empty",
    }
    expected |= {"0007": "no gauge 'S3'", "0008": "no strain record", "stray": "no WIM row"}
    assert reasons(site).keys() == expected.keys()
    assert all(expected[name] in reason for name, reason in reasons(site).items())
    assert np.isfinite(site.framework.centres).all()
    ours, clean = (found.ledger().set_index("id").loc[["0000", "0001", "0006"]] for found in (site, simple.site))
    assert ours["cluster"].tolist() == clean["cluster"].tolist()
    assert ours["peak"].tolist() == pytest.approx(clean["peak"].tolist(), rel=0.01)
    assert {row["id"] for row in traffic.truck(site, strain) if row["flags"]} == expected.keys() - {"0008", "stray"}


@pytest.mark.parametrize("clock", ["s", "ms", "stamps"])
def test_files_parsed_together_are_what_the_reader_makes_of_each(tmp_path, span, clock):
    rng = np.random.default_rng(0)
    for index, length in enumerate((501, 501, 480, 501)):
        seconds = np.arange(length) / 100
        stamps = pd.Timestamp("2012-03-14 08:00:07") + pd.to_timedelta(seconds + 60 * index, "s").round("ms")
        time = {
            "s": seconds,
            "ms": 10 * np.arange(length),
            "stamps": [str(t).rstrip("0") if t.microsecond else str(t) for t in stamps],
        }
        span.record(time[clock], np.zeros((length, 3)), rng).to_csv(tmp_path / f"{index}.csv", index=False)
    files = StrainFiles(tmp_path)
    together = files.read(files.paths)
    assert sorted(len(batch.ids) for batch in together) == [1, 3]
    for batch in together:
        for name, values, start in zip(batch.ids, batch.values, batch.starts, strict=True):
            (alone,) = StrainFiles(tmp_path).read([tmp_path / f"{name}.csv"])
            assert (batch.rate, alone.rate, str(start)) == (100, 100, str(alone.starts[0]))
            np.testing.assert_array_equal(values, alone.values[0])


def test_a_car_at_the_start_or_a_plateau_does_not_move_the_zero():
    time = np.linspace(0, 5, 501)
    strain = np.clip(80 - 60 * abs(time - 2.6), 0, 50) + 9 * np.exp(-((time / 0.2) ** 2))
    noisy = strain + 1e5 + np.random.default_rng(0).normal(0, 0.3, (20, 2, 501))
    assert np.abs((zeroed(noisy) - strain).mean(axis=-1)).max() < 0.1


@pytest.mark.parametrize("triggered", [False, True])
def test_logger_files_are_joined_by_time_across_two_clocks(tmp_path, span, triggered):
    rng, trucks = np.random.default_rng(2), span.trucks(40)
    arrivals = 20 + np.cumsum(rng.uniform(8, 42, len(trucks))).round(1)
    start = pd.Timestamp("2021-05-03 12:00")
    trucks.assign(time=start + pd.to_timedelta(arrivals - 3607, "s").round("s")).to_csv(
        tmp_path / "wim.csv", index=False
    )
    time = np.arange(50 * (arrivals[-1] + 20)) / 50
    strain = 0.002 * time[:, None] + sum(
        span.strain(truck, time - at) for at, (_, truck) in zip(arrivals, trucks.iterrows(), strict=True)
    )
    record = span.record(start + pd.to_timedelta(time, "s").round("ms"), strain, rng)
    record[(abs(time[:, None] - arrivals - 1) < 2.5).any(axis=1) | (not triggered)].to_csv(
        tmp_path / "log.csv", index=False
    )
    site = traffic.calibrate(tmp_path / "wim.csv", tmp_path / "log.csv", tmp_path / "site")
    assert reasons(site) == {}
    found = traffic.truck(site, tmp_path / "log.csv")
    assert [row["gvw_kN"] for row in found] == pytest.approx(trucks["gvw_kN"].tolist(), rel=0.04)
    with pytest.raises(InputError, match="--clock-offset"):
        traffic.calibrate(tmp_path / "wim.csv", tmp_path / "log.csv", tmp_path / "other", clock_offset=-3607)


@pytest.mark.parametrize("given", [None, 130])
def test_evenly_spaced_trucks_are_not_paired_with_their_neighbours(given):
    gvw, time = np.random.default_rng(0).uniform(100, 400, 500), pd.date_range("2021-05-03", periods=500, freq="min")
    trucks = pd.DataFrame({"id": "truck", "time": time, "gvw": gvw})
    records = pd.DataFrame({"id": "record", "time": time + pd.Timedelta(133, "s"), "peak": gvw / 5})[5:-5]
    rows, offset = pair(trucks, records.reset_index(drop=True), given)
    assert offset == 133
    assert rows.tolist() == [-1] * 5 + list(range(490)) + [-1] * 5


def test_inputs_that_cannot_be_joined_or_read_are_refused(tmp_path, simple):
    simple.trucks.assign(id="x" + simple.trucks["id"]).to_csv(tmp_path / "wim.csv", index=False)
    with pytest.raises(InputError, match="No strain file is named after a WIM id"):
        traffic.calibrate(tmp_path / "wim.csv", simple.strain, tmp_path / "site")
    with pytest.raises(InputError, match="no gauge 'S9'"):
        traffic.calibrate(simple.wim, simple.strain, tmp_path / "site", gauges=["S9"])
    with pytest.raises(InputError, match=r"nowhere.*Check the path"):
        traffic.calibrate(simple.wim, tmp_path / "nowhere", tmp_path / "site")
    assert not (tmp_path / "site").exists()
