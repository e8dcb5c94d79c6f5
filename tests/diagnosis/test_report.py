"""The report in a real browser, with names that would be markup if they were not kept as text."""

from dataclasses import replace
from datetime import datetime

import pytest

from sim.bridge import Bridge
from trident_jax.datasets.recipe import make_recipe
from trident_jax.diagnosis.report.page import write_report
from trident_jax.diagnosis.result import Diagnosis, Member, Node, Period
from trident_jax.screening.omissions import Omission

HOSTILE = '</title></script></svg><img src=x onerror="window.hit=1">{{ 7*7 }}&amp;'
DAMAGED, UNSEEN, NODE = f"a{HOSTILE}", f"b{HOSTILE}", f"c{HOSTILE}"


@pytest.fixture(scope="module")
def recipe():
    recipe = make_recipe()
    content = recipe.bridge.model_dump() | {"name": HOSTILE}
    content["nodes"][NODE] = (6.0, 0.0, 3.0)
    for name, foot in ((DAMAGED, "TR3"), (UNSEEN, "TL3")):
        content["members"][name] = {"nodes": (foot, NODE), "section": "post", "type": "frame"}
    return recipe.model_copy(update={"bridge": Bridge.parse(content, "hostile")})


@pytest.fixture(scope="module")
def diagnosis(recipe):
    sound = dict.fromkeys(recipe.bridge.members, Member("no damage found", 0.001, 0.4, (0.3, 0.9), 0.1))
    sound[UNSEEN] = Member("not observable", 0.04, 0.6, (0.3, 0.99), 1.0)
    members = sound | {DAMAGED: Member("damaged", 0.97, 0.55, (0.5, 0.62), 0.1)}
    nodes = dict.fromkeys(recipe.bridge.nodes, Node("no damage found", 0.002)) | {NODE: Node("damaged", 0.97)}
    days = datetime(2024, 3, 14), datetime(2024, 3, 15)
    trend = tuple(Period(day, day, 5, nodes, found) for day, found in zip(days, (sound, members), strict=True))
    left_out = tuple(Omission(HOSTILE, kind, HOSTILE, HOSTILE) for kind in ("channel", "passage", "record"))
    return Diagnosis((HOSTILE,), 10, 0, ("TR3.z",), nodes, members, left_out, days, trend)


@pytest.fixture
def show(browser, recipe, tmp_path):
    """Open a diagnosis's page offline. Afterwards, it must have fetched nothing and logged no error."""
    page, events = browser.new_page(offline=True), []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", events.append)

    def open_page(diagnosis):
        write_report(diagnosis, recipe, tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield open_page
    assert page.locator("img").count() == 0
    assert page.evaluate("window.hit") is None
    assert events == [(tmp_path / "report.html").as_uri()]
    page.close()


def test_the_page_says_it_all_and_names_stay_text(show, diagnosis):
    page = show(diagnosis)
    assert (page.inner_text("h1"), page.title()) == (HOSTILE, f"{HOSTILE}: diagnosis")
    verdict = page.inner_text("h1 + #verdict")
    assert verdict.startswith(f"Damage found in 1 member: {DAMAGED}.")
    assert "trained on simulation" in verdict
    assert page.locator("#ranked td").all_inner_texts()[:5] == [DAMAGED, "damaged", "97%", "55%", "50% to 62%"]
    assert UNSEEN in page.inner_text("#unseen")
    assert UNSEEN not in page.inner_text("#ranked")
    assert page.locator("#omissions td:last-child").all_inner_texts() == [HOSTILE] * 3
    assert page.locator("#trend tbody tr:last-child > *").all_inner_texts() == [DAMAGED, "none found", "55%"]
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 672, "height": 1000})  # A4, less its margins
    assert page.evaluate("document.documentElement.scrollWidth") <= 672
    assert page.is_visible("#bridge") and not page.is_visible(".controls")


def test_the_bridge_turns_and_comes_back(show, diagnosis, recipe):
    page = show(diagnosis)

    def drawn():
        return page.eval_on_selector_all("#bridge line", "lines => lines.map(line => line.y1.baseVal.value)")

    first = drawn()
    assert len(first) == len(recipe.bridge.members)
    page.hover("#bridge")
    page.mouse.down()
    page.mouse.move(100, 300)
    page.mouse.up()
    assert drawn() != pytest.approx(first, abs=5)
    page.get_by_role("button", name="Side").click()
    assert len(set(drawn())) == 2  # the top and the bottom chords
    page.get_by_role("button", name="3D").click()
    assert drawn() == pytest.approx(first, abs=0.2)  # the script's projection is the page's


def test_no_damage_found_says_what_could_not_be_seen(show, diagnosis):
    verdict = show(replace(diagnosis, members=diagnosis.trend[0].members, trend=())).inner_text("#verdict")
    assert verdict.startswith("No damage found")
    assert "under 10%" in verdict
    assert f"could not be seen: {UNSEEN}" in verdict


def test_damage_in_the_latest_period_alone_is_not_diluted_away(show, diagnosis):
    page = show(replace(diagnosis, members=diagnosis.trend[0].members).heeding_the_latest())
    assert page.inner_text("#verdict").startswith("The bridge may have changed: the passages since 2024-03-15")
    assert page.locator("#ranked td").all_inner_texts()[:2] == [DAMAGED, "in doubt"]


def test_the_papers_network_gives_nodes(show, diagnosis):
    trend = tuple(period._replace(members=None) for period in diagnosis.trend)
    page = show(replace(diagnosis, members=None, trend=trend))
    assert page.locator("#ranked td").all_inner_texts() == [NODE, "damaged", "97%", f"{DAMAGED}, {UNSEEN}"]


def test_a_row_zooms_in_on_its_member_and_long_lists_fold(show, diagnosis):
    unseen = dict.fromkeys(list(diagnosis.members)[:100], diagnosis.members[UNSEEN])
    page = show(replace(diagnosis, members=diagnosis.members | unseen))
    assert "61 more members" in page.inner_text("#unseen")
    assert all(name in page.text_content("#unseen") for name in unseen)
    page.locator("#ranked tbody tr").first.click()
    assert page.eval_on_selector("#bridge line:last-of-type", "line => line.x1.baseVal.value") == 500
