"""WIM tables as users bring them."""

import numpy as np
import pandas as pd
import pytest

from sim.errors import InputError
from trident_jax.traffic import Limits
from trident_jax.traffic.inputs.wim import read_wim
from trident_jax.traffic.ledger.screening import wim_reasons
from trident_jax.traffic.trucks import axle_loads

HEADER = "id,time,lane,class,speed_mph,length_ft,gvw_kip,axle_1_kip,axle_2_kip,spacing_1_2_ft"
ROW = "007,2012-03-14 08:00:00,1,9,50,30,40,15,25,20"


def read(tmp_path, text, **options):
    (tmp_path / "wim.csv").write_text(text + "\n")
    return read_wim(tmp_path / "wim.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\n{ROW}",
        "ID;Lane;Speed (km/h);GVW (kg);Axle 1 (t);Axle 2 (lbs);Spacing 1-2 (m)\n"
        "007;1,0;80,4672;18143,69;6,80389;25000;6,0960",
        "id,speed,gvw,axle_1,axle_2,spacing_1_2\n,mph,kN,kip,kip,ft\n007,50,177.92886,15,25,20",
        f"{HEADER},axle_3_kip,spacing_2_3_ft,speed_limit\n{ROW},0,,55",
    ],
)
def test_every_spelling_gives_the_same_truck(tmp_path, text):
    (truck,) = read(tmp_path, text).trucks.to_dict("records")
    assert (truck["id"], truck["lane"], truck["axles"], truck["reason"]) == ("007", "1", 2, "")
    found = [truck[name] for name in ("speed", "gvw", "axle_1", "axle_2", "spacing_1_2")]
    assert found == pytest.approx([22.352, 177.92886, 66.72332, 111.20554, 6.096], rel=1e-5)


def test_a_vendors_names_are_mapped(tmp_path):
    columns = {"Veh": "id", "V": "speed_kmh", "W1": "axle_1_t", "W2": "axle_2_t", "S1": "spacing_1_2_m"}
    trucks = read(tmp_path, "Veh,V,W1,W2,S1\nx,72,4,6,5", columns=columns).trucks
    assert trucks.loc[0, ["id", "speed", "gvw"]].tolist() == ["x", pytest.approx(20), pytest.approx(98.0665)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("gvw_kip", "gvw"), "'gvw' needs its unit"),
        (("gvw_kip", "gvw_tons"), "'gvw_tons' needs its unit"),
        (("axle_1_kip", "axle_1_lb"), "'axle_1_lb' is typically 15 lb"),
        (("speed_mph", "pace"), "no column such as speed_mph"),
        (("spacing_1_2_ft", "gap"), "no column such as spacing_1_2_ft"),
        (("length_ft", "gvw_kN"), "both give gvw"),
        (("2012-03-14", "03/04/2012"), "--dates"),
    ],
)
def test_a_doubtful_table_is_refused_by_name(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, f"{HEADER}\n{ROW}".replace(*change))


def test_the_user_says_which_way_dates_go(tmp_path):
    text = f"{HEADER}\n{ROW}".replace("2012-03-14", "03/04/2012")
    assert [read(tmp_path, text, dates=order).trucks["time"][0].month for order in ("day-first", "month-first")] == [
        4,
        3,
    ]


def test_a_short_record_is_set_aside_with_its_line_and_thirteen_axles_are_kept(tmp_path, span, command):
    trucks = span.trucks(6)
    long = span.row("long", [40.0 + i for i in range(13)], [1.5] * 12)
    trucks = pd.concat([trucks, pd.DataFrame([long, span.row("short", [50.0] * 6, [2.0] * 5)])], ignore_index=True)
    wim, strain = span.write(tmp_path, trucks)
    trucks.loc[7, "axle_6_kN"] = np.nan
    trucks.to_csv(wim, index=False)
    site = command("calibrate", wim, strain, "--out", tmp_path / "site", "--json")
    assert site["set_aside"] == [
        {"id": "short", "line": 9, "reason": "short record: 6 axles, with 5 weights and 5 spacings"}
    ]
    assert axle_loads(read_wim(wim).trucks)[6].tolist() == list(range(40, 53))


def test_a_declared_axle_count_is_believed(tmp_path):
    assert "3 axles, with 2 weights" in read(tmp_path, f"{HEADER},axles\n{ROW},3").trucks["reason"][0]


def test_the_papers_rules_on_weights(tmp_path):
    rows = {
        "1,9,50,30,40,15,25,20": "",
        "1,9,50,30,0,15,25,20": "zero",
        "1,9,50,0,40,15,25,20": "zero",
        "1,9,50,30,19.9,9.9,10,20": "lighter than 20.0 kip",
        "1,9,50,30,20,10,10,20": "",
        "1,9,50,30,40,15,29,20": "",
        "1,9,50,30,40,15,29.1,20": "not within 10%",
        "1,9,50,30,40,15,20.9,20": "not within 10%",
        "2,9,50,30,40,15,25,20": "lane",
        "1,8,50,30,40,15,25,20": "class",
        "1,9,fast,30,40,15,25,20": "speed",
    }
    wim = read(tmp_path, "\n".join([HEADER, *(f"x,2012-03-14 08:00,{row}" for row in rows)]))
    reasons = wim_reasons(wim.trucks, Limits(lanes=("1",), classes=("9",)), wim.units)
    for reason, expected in zip(reasons, rows.values(), strict=True):
        assert expected in reason and bool(reason) == bool(expected)


def test_a_table_cut_mid_row_says_so(tmp_path):
    (tmp_path / "wim.csv").write_text(f"{HEADER}\n{ROW}\n{ROW}\n{ROW[:30]}")
    assert read_wim(tmp_path / "wim.csv").trucks["reason"].tolist() == ["", "", "the file is cut short in this row"]
