"""The manual's commands, as written. Pages share one folder, as they do for a reader."""

import re
import subprocess
import sys
from os import environ, pathsep
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NOT_HERE = ("make ", "python -m experiments.")  # the tests themselves, and the long measurements


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    (folder / "examples").symlink_to(ROOT / "examples")
    return folder


def follow(folder, *pages):
    """Run the pages' shell and Python blocks in order, and return what they print."""
    text = "".join((ROOT / page).read_text(encoding="utf-8") for page in pages)
    environment = environ | {"PATH": f"{Path(sys.executable).parent}{pathsep}{environ['PATH']}"}
    printed = ""
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.S):
        if not code.startswith(NOT_HERE):
            command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, code + done.stderr
            printed += done.stdout
    return printed


def test_the_tutorial_finds_the_damage_that_its_logger_hides(checkout):
    printed = follow(checkout, "docs/tutorial.md")
    assert "Damage found in 1 member: BR2-TR3." in printed
    assert float(re.search(r"BR2-TR3: probability \S+ loss (\d+)%", printed)[1]) == pytest.approx(40, abs=5)
    factors = {name: float(factor) for name, factor in re.findall(r"section '(\w+)': x (\S+)", printed)}
    assert factors["diagonal"] / factors["bottom_chord"] == pytest.approx(0.9 / 1.12, rel=0.03)
    assert "BR2-TR3" in (checkout / "out/mine/report.html").read_text(encoding="utf-8")


def test_the_pages_on_diagnosis_follow_one_another(checkout):
    printed = follow(checkout, "README.md", "docs/bridges.md", "docs/diagnosis.md", "docs/records.md", "docs/python.md")
    assert printed.count("Damage found in 1 member: TR2-BR3.") == 2
    intervals = re.findall(r"^TR2-BR3 \((\S+), (\S+)\)", printed, re.M)
    assert [float(low) < 0.6 < float(high) for low, high in intervals] == [True, True]


def test_the_page_on_traffic_makes_its_reports(checkout):
    assert "then cluster A" in follow(checkout, "docs/traffic.md")
    assert all((checkout / "out" / f"{name}.html").stat().st_size > 50_000 for name in ("site", "june", "lane-1"))
    assert list((checkout / "out/june-tables").glob("*.csv"))


def test_make_tune_gives_simulate_only_the_choice_of_hardware():
    command = ["make", "--dry-run", "tune", "ARGS=--trials 2 --overwrite --gpu"]
    printed = subprocess.check_output(command, cwd=ROOT, text=True)
    assert re.search(r"trident simulate .* out/paper-data (.*)", printed)[1] == "--gpu"
    assert re.search(r"trident tune .* out/paper-study (.*)", printed)[1] == "--trials 2 --overwrite --gpu"
