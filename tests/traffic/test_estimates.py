"""Waveforms from the WIM alone, and trucks from strain alone, against a simple span's closed form."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from experiments.traffic.sentvid import leave_one_out
from trident_jax import traffic


def test_the_influence_lines_are_the_triangle(simple, span):
    lines = simple.site.scale.lanes["1"].lines
    places = lines.places - np.average(lines.places, weights=lines.values[0] ** 2)
    triangle = np.outer(span.gains, np.maximum(0, 1 - abs(2 * places / span.length)))
    assert np.abs(lines.values - triangle).max() < 0.02 * span.gains[0]


def test_a_new_truck_gets_its_own_waveform(tmp_path, simple, span, command):
    trucks = span.trucks(3, seed=5).assign(id=["../up", "=same", "=same"])
    trucks.to_csv(tmp_path / "wim.csv", index=False)
    rows = command("waveform", simple.site.folder, tmp_path / "wim.csv", "--out", tmp_path / "out", "--json")
    assert [(row["id"], row["cluster"], row["flags"]) for row in rows] == [
        ("../up", "A", []),
        ("=same", "B", []),
        ("=same", "C", []),
    ]
    for row, name, (_, truck) in zip(rows, ("_._up", "=same", "=same~2"), trucks.iterrows(), strict=True):
        exact, written = span.strain(truck, np.arange(400) / 100), pd.read_csv(tmp_path / "out" / f"{name}.csv")
        assert row["peak_microstrain"] == pytest.approx(exact.max(), rel=0.02)
        assert written[["S1", "S2", "S3"]].sum().tolist() == pytest.approx(exact.sum(axis=0), rel=0.01)
    assert "over the federal weight limits" in rows[2]["red_flags"]
    assert "--overwrite" in command("waveform", simple.site.folder, simple.wim, "--out", tmp_path / "out")


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"gains": (-0.003, 0.002, 0.0, -0.001), "noise": 0.002, "offset": -4.5, "rate": 500.0, "units": " (V)"},
        {"gains": (0.15,), "length": 40.0, "rate": 50.0, "seconds": 6.0},
        {"gains": (4e-7, 3e-7), "noise": 0, "offset": 0, "length": 7.0, "rate": 200.0},
    ],
)
def test_a_handful_of_trucks_calibrates_weights(tmp_path, span, command, changes):
    span = replace(span, **changes)
    trucks = span.trucks(9, seed=5)
    command("calibrate", *span.write(tmp_path / "old", span.trucks(5)), "--out", tmp_path / "site")
    rows = command("truck", tmp_path / "site", span.write(tmp_path / "new", trucks)[1], "--json")
    assert [row["gvw_kN"] for row in rows] == pytest.approx(trucks["gvw_kN"].tolist(), rel=0.04)
    assert [3.6 * row["speed_m_s"] for row in rows] == pytest.approx(trucks["speed_kmh"].tolist(), rel=0.04)
    assert all(
        row["cluster"] is None and row["gvw_interval_kN"][0] < row["gvw_kN"] < row["gvw_interval_kN"][1] for row in rows
    )
    assert all((row["peak_microstrain"] is None) == (abs(span.gains[0]) < 0.01) for row in rows)


def test_signs_names_and_scale_are_options(tmp_path, simple, span, command):
    volts = replace(span, gains=(-0.003, -0.0022, -0.001), noise=0.003, units=" (V)")
    wim, strain = volts.write(tmp_path, span.trucks(6))
    for file, name in [(wim, "Datum"), *((file, "Zeit") for file in strain.iterdir())]:
        file.write_text(file.read_text().replace("time", name))
    options = ("--column", "Datum=time", "--column", "Zeit=time", "--column", "S1 (V)=north")
    options += ("--gauges", "-north,S3", "--microstrain-per-unit", 100)
    assert command("calibrate", wim, strain, "--out", tmp_path / "site", *options, "--json")["gauges"] == {
        "north": -1,
        "S3": -1,
    }
    peaks = [row["peak_microstrain"] for row in command("truck", tmp_path / "site", strain, "--json")]
    assert peaks == pytest.approx(simple.site.ledger()["peak"][:6].tolist(), rel=0.03)


def test_what_was_not_calibrated_is_flagged_and_keeps_its_estimates(tmp_path, simple, span):
    odd = [span.row("crane", [130.0] * 7, [2.0] * 6), span.row("fast", [45, 60, 40], [4.5, 1.3], speed=33)]
    wim, strain = span.write(tmp_path, pd.DataFrame(odd))
    for crane, fast in (traffic.waveform(simple.site, wim), traffic.truck(simple.site, strain)):
        assert (
            "heavier than any truck calibrated" in crane["flags"]
            and "faster than any truck calibrated" in fast["flags"]
        )
        assert crane["cluster"] is fast["cluster"] is None and crane["peak_microstrain"] > 150
    assert [crane["gvw_kN"], fast["gvw_kN"]] == pytest.approx([910, 145], rel=0.04)


def test_a_record_that_is_no_truck_has_no_cluster(tmp_path, simple, span):
    time, rng = np.arange(401) / 100, np.random.default_rng(0)
    sound = span.strain(simple.trucks.iloc[1], time - 1)
    faults = {"dead": sound * [1, 0, 1], "clipped": sound.clip(max=25), "flipped": -sound, "noise": 0 * sound}
    faults["hum"] = 30 * np.outer(np.sin(50 * time) * np.hanning(401), [1, 0.7, 0.3])
    for name, strain in faults.items():
        span.record(time, strain, rng).to_csv(tmp_path / f"{name}.csv", index=False)
    replace(span, noise=0).record(time, 0 * sound, rng).to_csv(tmp_path / "flat.csv", index=False)
    rows = traffic.truck(simple.site, tmp_path)
    assert len(rows) == 6 and [row["id"] for row in rows if row["cluster"] or not row["flags"]] == []


def test_the_measured_sentvid_weights_are_within_five_percent(tmp_path, shared_data):
    events = leave_one_out(shared_data / "sentvid", tmp_path)
    assert len(events) == 9
    assert np.mean([abs(event["gvw_error"]) for event in events]) <= 0.05
