"""Inputs that would give a wrong weight or class, unless they are flagged or refused."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sim.errors import InputError
from trident_jax import traffic
from trident_jax.traffic.checks.drift import shifted
from trident_jax.traffic.crossings.reduction import area_columns
from trident_jax.traffic.inputs import wim as wim_module
from trident_jax.traffic.inputs.wim import read_wim
from trident_jax.traffic.ledger.pairing import pair
from trident_jax.traffic.twostep.tree import Node


def test_another_periods_records_are_refused_though_the_ids_match(tmp_path, simple):
    ids = np.random.default_rng(0).permutation(simple.trucks["id"])
    simple.trucks.assign(id=ids).to_csv(tmp_path / "wim.csv", index=False)
    with pytest.raises(InputError, match="not of the WIM table's trucks"):
        traffic.calibrate(tmp_path / "wim.csv", simple.strain, tmp_path / "new")
    site = shutil.copytree(simple.site.folder, tmp_path / "site")
    with pytest.raises(InputError, match="not of the WIM table's trucks"):
        traffic.add(site, tmp_path / "wim.csv", simple.strain)
    assert len(traffic.Site.open(site).ledger()) == 60


def test_ids_that_lost_their_zeros_find_their_records_and_a_record_given_twice_is_set_aside(tmp_path, simple):
    simple.trucks.astype({"id": int}).to_csv(tmp_path / "wim.csv", index=False)
    strain = shutil.copytree(simple.strain, tmp_path / "strain")
    (strain / "june").mkdir()
    shutil.copy(strain / "0004.csv", strain / "june" / "0007.csv")
    found = traffic.summary(traffic.calibrate(tmp_path / "wim.csv", strain, tmp_path / "site", clusters=3))
    assert found["trucks"] == 59
    assert "repeated" in found["set_aside"][0]["reason"] and found["set_aside"][0]["id"] == "7"


def test_ids_that_start_again_each_month_give_way_to_the_times():
    gvw, time = np.random.default_rng(0).uniform(100, 400, 40), pd.date_range("2021-05-31", periods=40, freq="71min")
    trucks = pd.DataFrame({"id": [str(i % 20) for i in range(40)], "time": time, "gvw": gvw})
    assert pair(trucks, trucks.assign(peak=gvw / 5), None)[0].tolist() == list(range(40))


@pytest.mark.parametrize("fault", [(390, 391, 200), (20, 25, -9999), (300, None, 500)])
def test_a_spike_is_no_peak(tmp_path, simple, fault):
    record, (start, end, size) = pd.read_csv(simple.strain / "0001.csv"), fault
    record.iloc[start:end, 2] += size
    record.to_csv(tmp_path / "spiked.csv", index=False)
    shutil.copy(simple.strain / "0001.csv", tmp_path / "sound.csv")
    sound, spiked = traffic.truck(simple.site, tmp_path)
    assert (spiked["peak_microstrain"], spiked["flags"]) == (None, ["the record has a spike or a step in S2"])
    assert sound["flags"] == []


def test_a_load_longer_than_any_truck_is_flagged(tmp_path, simple, span):
    strain = span.write(tmp_path, pd.DataFrame([span.row("two", [45, 60, 40] * 2, [4.5, 1.3, 14, 4.5, 1.3])]))[1]
    assert "longer than any truck calibrated: two vehicles?" in traffic.truck(simple.site, strain)[0]["flags"]


@pytest.mark.parametrize(
    ("gain", "aside", "flagged"), [(1, 0, False), (1, 0.08, False), (1.2, 0, True), (0.8, 0, True)]
)
def test_a_gauges_new_gain_is_told_from_traffic_that_keeps_to_one_side(simple, gain, aside, flagged):
    rng, layout = np.random.default_rng(0), simple.site.layout

    def records(count, gain, aside):
        shares = np.array([0.25, 0.5, 0.25]) + np.outer(rng.normal(aside, 0.05, count), [-1, 0, 1])
        areas = (shares + rng.normal(0, 0.004, shares.shape)) * [1, gain, 1] * rng.uniform(20, 90, (count, 1))
        return pd.DataFrame(areas, columns=area_columns(layout)).assign(lane="1", reason="", time=pd.NaT)

    assert set(shifted(records(200, 1, 0), records(30, gain, aside), layout)) == {flagged}


def test_a_short_heavy_truck_is_still_held_to_the_bridge_formula(tmp_path, simple, span):
    pd.DataFrame([span.row("short", [60.0, 70.0, 70.0], [1.1, 1.1])]).to_csv(tmp_path / "wim.csv", index=False)
    (row,) = traffic.waveform(simple.site, tmp_path / "wim.csv")
    assert row["flags"][0] == "shorter than any truck calibrated"
    assert row["bridge_formula_ratio"] == pytest.approx(200 / 4.44822 / 34, rel=1e-3)
    assert "over the federal weight limits" in row["red_flags"]


def test_a_column_that_the_site_depends_on_is_not_assumed(tmp_path, simple):
    simple.trucks.drop(columns=["lane", "length_m"]).to_csv(tmp_path / "wim.csv", index=False)
    site, tree = simple.site, Node((20, 20, 0), "length", 10.0, Node((20, 0, 0)), Node((0, 20, 0)))
    two_lanes = replace(site, scale=replace(site.scale, lanes=dict.fromkeys("12", site.scale.lanes["1"])))
    with pytest.raises(InputError, match="no column lane, and the site has lanes 1, 2"):
        traffic.waveform(two_lanes, tmp_path / "wim.csv")
    by_length = replace(site, framework=replace(site.framework, tree=tree))
    with pytest.raises(InputError, match="no column length_m"):
        traffic.waveform(by_length, tmp_path / "wim.csv")
    by_wheelbase = replace(by_length, lacks=("length",))  # the tipper's is 7.6 m, and its length about 9.6 m
    simple.trucks.assign(length_m=12).to_csv(tmp_path / "wim.csv", index=False)
    assert [row["cluster"] for row in traffic.waveform(by_wheelbase, tmp_path / "wim.csv")[:3]] == list("ABA")


def test_dates_that_run_the_other_way_than_was_said_are_refused(tmp_path, simple):
    simple.trucks[:2].assign(time=["03/04/2012 08:00", "03/14/2012 08:00"]).to_csv(tmp_path / "wim.csv", index=False)
    with pytest.raises(InputError, match=r"not day-first\. Pass --dates month-first"):
        read_wim(tmp_path / "wim.csv", dates="day-first")


def test_a_table_past_a_limit_is_refused_before_it_is_parsed(tmp_path, simple, monkeypatch):
    simple.trucks.assign(lane=range(60)).to_csv(tmp_path / "wim.csv", index=False)
    with pytest.raises(InputError, match="60 lanes; the limit is 32"):
        read_wim(tmp_path / "wim.csv")
    (tmp_path / "wim.csv").write_text("id,speed_mph\n" + "1\n" * 600_000)
    monkeypatch.setattr(wim_module, "read_table", None)
    with pytest.raises(InputError, match="more than 500,000 rows"):
        read_wim(tmp_path / "wim.csv")


def test_a_wim_table_among_the_records_is_no_record(tmp_path, simple):
    shutil.copy(simple.wim, tmp_path)
    shutil.copy(simple.strain / "0001.csv", tmp_path)
    record, table = traffic.truck(simple.site, tmp_path)
    assert record["cluster"] == "B" and "strain needs 7 Hz or more" in table["flags"][0]
