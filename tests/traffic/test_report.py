"""The manager's report, in a real browser, and its tables."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from trident_jax import traffic

HOSTILE = "<img src=x onerror=alert(1)>$\\x$"


@pytest.fixture(scope="module")
def reported(tmp_path_factory, span):
    """Two months, the second without vans, with one photo and text that must stay text."""
    folder = tmp_path_factory.mktemp("reported")
    june = span.trucks(60, seed=1, start="2021-06-01").query("truck_type != 'van'")
    trucks = pd.concat([span.trucks(60), june], ignore_index=True).replace({"van": "=1+1", "semi": HOSTILE})
    trucks.loc[[0, 1], "photo"] = ["front.png", "missing.jpg"]
    Image.new("RGB", (900, 600), "red").save(folder / "front.png")
    wim, strain = span.write(folder, trucks.assign(source="simulated"))
    site = traffic.calibrate(wim, strain, folder / "site", clusters=3, columns={"S1": HOSTILE})
    traffic.write_report(site, folder / "report.html", against=2)
    return folder


def test_the_page_is_whole_offline_and_keeps_text_as_text(reported, browser):
    page, problems = browser.new_page(viewport={"width": 400, "height": 800}), []
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.goto((reported / "report.html").as_uri())
    assert "Simulated data" in page.inner_text(".banner")
    assert f"{HOSTILE} 100%" in page.inner_text("#framework")
    assert page.locator("#rules li").count() == 3
    assert page.locator(".cards img").count() == 1 and page.locator(".cards svg").count() == 8
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 11 and min(widths) > 0
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert problems == []


def test_the_tables_hold_the_use_cases(reported):
    def table(name):
        return pd.read_csv(reported / "report-tables" / f"{name}.csv", index_col=0)

    shares = table("monthly-shares")[["trucks", "A (%)", "B (%)", "B&C (%)"]]
    assert shares.loc[["2021-05", "2021-06"]].to_numpy().tolist() == [[60, 33.3, 33.3, 66.7], [40, 0, 50, 100]]
    trucks = table("trucks")
    assert table("monthly-peaks").loc["2021-05", "A (µε)"] == pytest.approx(trucks["peak (µε)"][:60:3].mean(), rel=0.01)
    assert table("moves")[["A", "B", "C"]].sum().tolist() == [20, 40, 40]
    assert table("truck-types").loc["A", "truck type"] == "'=1+1"
    assert table("compared-trees").columns[:2].tolist() == ["2021-05", "2021-06"]
    flags = table("red-flags")
    assert flags["fatigue damage"].tolist() == pytest.approx(
        trucks.groupby("cluster")["fatigue damage"].sum().tolist(), rel=0.01
    )
    assert pd.isna(flags.loc["A", "watch"]) and "overweight" in flags.loc["C", "watch"]
    assert set(trucks["data"]) == {"simulated"}


@pytest.mark.parametrize(("given", "source"), [(0, "WIM alone"), (1, "strain alone")])
def test_a_report_takes_either_system_alone(tmp_path, simple, span, command, given, source):
    files = span.write(tmp_path, span.trucks(3, seed=4, start="2021-07-01"))
    assert "Wrote" in command("report", simple.site.folder, files[given], "--out", tmp_path / "new.html")
    new = pd.read_csv(tmp_path / "new-tables" / "new-trucks.csv")
    assert (new["cluster"].tolist(), set(new["from"])) == (list("ABC"), {source})
    assert "--overwrite" in command("report", simple.site.folder, "--out", tmp_path / "new.html")
    command("report", simple.site.folder, (simple.wim, simple.strain)[given], "--out", tmp_path / "same.html")
    assert len(pd.read_csv(tmp_path / "same-tables" / "trucks.csv")) == 60  # no truck is counted twice


def test_a_site_that_only_weighs_in_raw_units_claims_no_fatigue(tmp_path, span):
    volts = type(span)(gains=tuple(np.array(span.gains) / 100), noise=0.003)
    site = traffic.calibrate(*volts.write(tmp_path, span.trucks(4).drop(columns="time")), tmp_path / "site")
    traffic.write_report(site, tmp_path / "report.html")
    assert "fatigue needs" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert pd.read_csv(tmp_path / "report-tables" / "trucks.csv")["fatigue damage"].isna().all()


@pytest.mark.parametrize("option", [("--compare", "2021-05,1999"), ("--against", 9), ("--category", 71e6)])
def test_a_bad_option_is_named_and_writes_nothing(tmp_path, simple, command, option):
    assert option[0] in command("report", simple.site.folder, "--out", tmp_path / "report.html", *option)
    assert list(tmp_path.iterdir()) == []
