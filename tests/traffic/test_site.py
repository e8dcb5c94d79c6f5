"""A site's folder: its format, its safety, and later months."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from sim.errors import InputError
from trident_jax import traffic
from trident_jax.storage import locked

FORMAT_1 = Path(__file__).parent / "site-format-1"  # thirty trucks on the simple span of conftest.py


@pytest.fixture
def copy(simple, tmp_path):
    return shutil.copytree(simple.site.folder, tmp_path / "site")


def test_a_site_in_format_1_still_opens(tmp_path, simple):
    assert [row["cluster"] for row in traffic.waveform(FORMAT_1, simple.wim)][:3] == list("ABC")
    (row,) = traffic.truck(FORMAT_1, simple.strain / "0001.csv")
    assert (row["cluster"], row["gvw_kN"]) == ("B", pytest.approx(simple.trucks["gvw_kN"][1], rel=0.03))
    assert traffic.summary(traffic.Site.open(FORMAT_1))["trucks"] == 30


def test_a_newer_format_is_refused_by_name(copy, simple, command):
    manifest = json.loads((copy / "trident.json").read_text())
    (copy / "trident.json").write_text(json.dumps(manifest | {"format": 2}))
    assert "this site has format 2" in command("waveform", copy, simple.wim)


@pytest.mark.parametrize("name", ["site.json", "arrays.npz", "trucks.parquet"])
@pytest.mark.parametrize("kept", [0.5, 0, None])
def test_a_damaged_file_is_named(copy, name, kept):
    content = (copy / name).read_bytes()
    (copy / name).unlink() if kept is None else (copy / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match=name):
        traffic.Site.open(copy).ledger()


def test_a_finished_site_is_kept_and_an_interrupted_one_resumed(copy, simple, command):
    before = (copy / "arrays.npz").stat().st_mtime_ns
    assert "Calibrated on 60 trucks" in command("calibrate", simple.wim, simple.strain, "--out", copy, "--clusters", 3)
    assert "--overwrite" in command("calibrate", simple.wim, simple.strain, "--out", copy, "--clusters", 2)
    assert "too few" in command(
        "calibrate", simple.wim, simple.strain, "--out", copy, "--class", "10-13", "--overwrite"
    )
    assert (copy / "arrays.npz").stat().st_mtime_ns == before
    (copy / "trident.json").write_text(
        (copy / "trident.json").read_text().replace('"finished": true', '"finished": false')
    )
    (copy / "trucks.parquet").unlink()
    assert "unfinished" in command("truck", copy, simple.strain)
    assert command("calibrate", simple.wim, simple.strain, "--out", copy, "--clusters", 3, "--json")["trucks"] == 60


def test_a_new_month_keeps_the_letters_and_is_added_once(tmp_path, copy, span, command):
    trucks = span.trucks(30, seed=3, start="2021-06-01").query("truck_type != 'van'")
    wim, strain = span.write(tmp_path, trucks.assign(id="0" + trucks["id"].str[1:]))  # the ids start again
    (strain / "0001.csv").rename(tmp_path / "late.csv")
    assert command("add", copy, wim, strain, "--json") == {"added": 20, "set_aside": 1, "repeated": 0}
    (tmp_path / "late.csv").rename(strain / "0001.csv")
    assert command("add", copy, wim, strain, "--json") == {"added": 0, "set_aside": 0, "repeated": 20}
    june = traffic.Site.open(copy).ledger()[60:]
    assert june.groupby("truck_type")["cluster"].agg("".join).to_dict() == {"semi": "B" * 10, "tipper": "C" * 10}
    with locked(copy):
        assert "another command is writing" in command("add", copy, wim, strain)


@pytest.mark.parametrize(
    ("factors", "alert"),
    [((1, 1, 1), None), ((1.4, 1.4, 1.4), "+40% on all gauges"), ((1.1, 0.86, 1), "+10% on S1, -14% on S2")],
)
def test_drift_raises_an_alert(tmp_path, simple, span, factors, alert):
    changed = replace(span, gains=tuple(gain * factor for gain, factor in zip(span.gains, factors, strict=True)))
    later = changed.write(tmp_path, span.trucks(30, seed=3, start="2021-06-01"))
    alerts = traffic.write_report(simple.site, tmp_path / "report.html", *later)["alerts"]
    assert [alert in text for text in alerts] == [True] * bool(alert)
    assert pd.read_csv(tmp_path / "report-tables" / "drift.csv")["month"].unique().tolist() == ["2021-05", "2021-06"]


def test_drift_is_seen_in_new_data_of_the_calibrations_own_month(tmp_path, simple, span):
    weaker = replace(span, gains=tuple(1.1 * gain for gain in span.gains))
    (alert,) = traffic.write_report(simple.site, tmp_path / "report.html", *weaker.write(tmp_path, simple.trucks))[
        "alerts"
    ]
    assert "in 2021-05 (later), strain per unit of weight is +10% on all gauges" in alert
