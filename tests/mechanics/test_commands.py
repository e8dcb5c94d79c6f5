"""`trident bridge` and `trident respond`, and what they refuse."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.image import imread

from sim.bridge import Bridge
from sim.errors import InputError
from trident_jax.cli import main
from trident_jax.mechanics.drawing import draw_bridge
from trident_jax.mechanics.files import open_model, write_bridge
from trident_jax.mechanics.histories import respond
from trident_jax.mechanics.summary import describe_bridge


def run(*arguments):
    """The exit status, or the error's message."""
    with pytest.raises(SystemExit) as stopped:
        main([str(argument) for argument in arguments])
    return stopped.value.code


@pytest.fixture
def edited(bridge_files, tmp_path):
    """A copy of an example with each `old` text replaced by `new`."""

    def edit(name, old="", new=""):
        text = bridge_files["pony"].with_name(name).read_text(encoding="utf-8")
        assert old in text
        (tmp_path / name).write_text(text.replace(old, new), encoding="utf-8")
        return tmp_path / name

    return edit


def test_bridge_reports_and_draws_the_reference_truss(tmp_path, capsys):
    assert run("bridge", "--json", "--plot", tmp_path / "truss.png") == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["mass_kg"] * 9.81 == pytest.approx(89e3, rel=1e-3)  # the paper's weight
    assert len(summary["frequencies_hz"]) >= 10 and summary["frequencies_hz"] == sorted(summary["frequencies_hz"])
    assert imread(tmp_path / "truss.png")[..., :3].std() > 0.02
    assert "already exists" in run("bridge", "--plot", tmp_path / "truss.png")
    assert ".png" in run("bridge", "--plot", tmp_path / "truss.doc")


def test_bridge_starts_without_jax():
    script = "import sys, trident_jax; trident_jax.describe_bridge(); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_members_and_nodes_take_their_colours(models):
    figure = Figure()
    axes = figure.add_subplot(projection="3d")
    draw_bridge(axes, models["pony"].bridge, {"TR2-BR2": "red"}, {"BR2": "blue"}, r"$\not a formula$")
    figure.draw_without_rendering()
    members, _, nodes = axes.collections
    assert [tuple(colour) == to_rgba("red") for colour in members.get_colors()] == [False] * 58 + [True]
    assert nodes.get_facecolor().tolist() == [list(to_rgba("blue"))]


def test_respond_writes_the_same_record_as_csv_and_npz(edited, tmp_path):
    bridge, passage = edited("pony.toml", "\nchord = {", "\nfile = {"), edited("passage.toml")
    for name in ("record.csv", "record.npz"):
        assert run("respond", bridge, passage, "--out", tmp_path / name) == 0
    header, *rows = csv.reader((tmp_path / "record.csv").read_text().splitlines())
    stored = np.load(tmp_path / "record.npz")
    assert header == list(stored) and header[:2] == ["time", "BR0.x"] and header[-3:] == ["BR3.uz", "file", "diagonal"]
    assert np.array_equal(np.array(rows, float).T, [stored[name] for name in header])
    assert np.array_equal(stored["time"], np.arange(3501) / 1000)
    assert not stored["BR0.x"].any() and stored["BR3.uz"].min() < -1e-3 and 50 < stored["file"].max() < 200
    assert "already exists" in run("respond", bridge, passage, "--out", tmp_path / "record.csv")
    assert ".csv or .npz" in run("respond", bridge, passage, "--out", tmp_path / "record.xlsx")


def test_a_partial_passage_is_the_start_of_the_whole(edited):
    whole = respond(edited("pony.toml"), edited("passage.toml"))
    part = respond(edited("pony.toml"), edited("passage.toml", "duration = 3.5", "partial = true\nduration = 0.5005"))
    assert np.array_equal(part["TR3.z"], whole["TR3.z"][:501])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("E = 2.1e11", "E = 200", "materials.steel.E: 200 is not plausible; give it in Pa"),
        ("E = 2.1e11", "E = 210e6", "materials.steel.E"),
        ("E = 2.1e11", "E = nan", "materials.steel.E"),
        ("7850.0", "7.85", "materials.steel.density"),
        ("ratio = 0.02", "ratio = 2", "damping.ratio"),
        ("A = 9.1e-3", "A = -9.1e-3", "sections.top_chord.A"),
        ("A = 9.1e-3", "A = 91", "sections.top_chord.A: 91 is not plausible"),
        ("Iy = 3.9e-5", "Iy = 3900", "sections.top_chord.Iy: 3900 is not plausible"),
        ("Iy = 3.9e-5", "", "a frame member needs Iy"),
        ("Iy = 3.9e-5", "Iyy = 3.9e-5", "sections.top_chord.Iyy: unknown key"),
        ("[masses]", "[mases]", "mases: unknown key"),
        ('"bracing", type', '"brace", type', "unknown section 'brace'; did you mean 'bracing'"),
        ('["BR0", "BR1"], s', '["BR0", "BR9"], s', "members.BR0-BR1: unknown node 'BR9'"),
        ("BR1 = [4.0, 0.0, 0.0]", "BR1 = [0.0, 0.0, 0.0]", "members.BR0-BR1: zero length"),
        ("BR1 = [4.0, 0.0, 0.0]", "BR1 = [4000.0, 0.0, 0.0]", "coordinates of BR0 and BR1 in m"),
        ("BR1 = [4.0, 0.0, 0.0]", "BR1 = [4.0, 0.0]", "nodes.BR1.2: missing"),
        ("[nodes]", "[nodes]\nX = [1, 1, 1]", "nodes.X: no member touches"),
        ("[nodes]", "[nodes]\n" + "".join(f"X{i} = [1, 1, 1]\n" for i in range(1500)), "give at most 1,500"),
        ('BR6 = ["y"]', 'BR6 = ["y", "z"]', "springs.BR6: supports.BR6 already holds z"),
        ('BR6 = ["y"]', 'BR6 = "y"', "supports.BR6: 'y' is not a list"),
        ('BR6 = ["y"]', "BR6 = [y]", "not valid TOML"),
        ('[["BR0", "BR1", "BR2"', '[["BR0", "BR2", "BR1"', "lanes.road: BR1 does not lie beyond BR2"),
        ('[["BR0", "BR1", "BR2"', '[["BR0", "BR1", "BR0"', "lanes.road: node 'BR0' is listed twice"),
        ('"BR3.z"', '"BR3.z", "BR3"', "sensors.displacements: BR3.z is listed twice"),
        ('"BR3.z"', '"BR3.w"', "sensors.displacements: unknown node 'BR3.w'"),
        ("\nchord = {", "\ntime = {", "sensors.gauges.time"),
        ('type = "frame"', 'type = "truss"', "a truss member is already pinned"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_bridge_is_refused_by_file_and_item(edited, old, new, message):
    error = run("bridge", edited("pony.toml", old, new))
    assert "pony.toml: " in error and message in error


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("speed = 15.0", "speed = 5.0", "the vehicle needs 6.71 s to cross"),
        ("speed = 15.0", "speed = 0", "speed: 0 is not plausible"),
        ("speed = 15.0", "sped = 15.0", "sped: unknown key"),
        ("60e3,", "60,", "axles.0: 60 is not plausible; give it in N"),
        ("[4.2, 1.35]", "[4.2]", "3 axles need 2 spacings"),
        ("dt = 0.001", "dt = 2", "dt: a step of 2 s skips the passage"),
        ("dt = 0.001", "dt = 1e-8", "350,000,001 rows"),
        ("dt = 0.001", 'dt = 0.001\nlane = "rod"', "unknown lane 'rod'; did you mean 'road'"),
        ("TR2-BR2 = 0.4", "TR2-BR2 = 40", "damage.TR2-BR2: 40 is not plausible"),
        ("TR2-BR2 = 0.4", "TR2-BR2 = 0", "damage.TR2-BR2"),
        ("TR2-BR2 = 0.4", "BR2-TR2 = 0.4", "damage: unknown member 'BR2-TR2'"),
    ],
)
def test_a_bad_passage_is_refused_and_writes_nothing(edited, tmp_path, old, new, message):
    error = run("respond", edited("pony.toml"), edited("passage.toml", old, new), "--out", tmp_path / "record.csv")
    assert "passage.toml: " in error and message in error and "at least" not in error
    assert not (tmp_path / "record.csv").exists()


def test_one_of_several_lanes_must_be_named(edited):
    with pytest.raises(InputError, match="name one of south, north"):
        respond(edited("frame.toml"), edited("passage.toml"))


def test_a_bridge_with_no_supports_is_refused(models):
    with pytest.raises(InputError, match=r"unstable: node \w+ is free to move in [xyz]\."):
        open_model(models["reference"].bridge.model_copy(update={"supports": {}}))


def test_a_panel_without_its_diagonal_is_refused(make_model):
    nodes = {"A": (0, 0, 0), "B": (3, 0, 0), "C": (3, 0, 2), "D": (0, 0, 2)}
    supports = {"A": ("x", "y", "z"), "B": ("y", "z"), "C": ("y",), "D": ("y",)}
    assert make_model(nodes, ["AB", "BC", "CD", "DA", "AC"], kind="truss", supports=supports).mass_kg > 0
    with pytest.raises(InputError, match=r"test.toml: .* node [CD] is free to move in x\."):
        make_model(nodes, ["AB", "BC", "CD", "DA"], kind="truss", supports=supports)


def test_a_finely_divided_beam_is_not_taken_for_a_mechanism(beam):
    assert describe_bridge(beam(300).bridge, modes=1).frequencies_hz == pytest.approx([1.7813], abs=1e-4)


def test_a_moving_node_without_mass_is_refused(beam):
    with pytest.raises(InputError, match="node 1 can move but has no mass"):
        beam(2, density=0)


def test_files_read_the_same_from_windows_and_with_numbers_as_names(beam, tmp_path):
    bridge, path = beam(3).bridge, tmp_path / "beam.toml"
    write_bridge(bridge, path)
    text = path.read_text().replace('["0", "1"]', "[0, 1]")
    assert "[0, 1]" in text
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Bridge.read(path) == bridge


@pytest.mark.parametrize("name", ["reference", "pony", "frame"])
def test_a_written_bridge_reads_back_the_same(models, tmp_path, name):
    content = models[name].bridge.model_dump() | {"name": 'Šentvid "old"\n\\ 橋 \x7f'}
    content["materials"]["odd.name here"] = {"E": 1e11 / 3, "density": 0}
    bridge = Bridge.parse(content, name)
    write_bridge(bridge, tmp_path / "copy.toml", comment="Two\nlines")
    assert Bridge.read(tmp_path / "copy.toml").model_dump_json() == bridge.model_dump_json()


def test_a_written_bridge_still_finds_its_vehicle_table(models, tmp_path):
    bridge = Bridge.parse(models["pony"].bridge.model_dump() | {"traffic": {"vehicles": "lorries.csv"}}, "pony")
    write_bridge(bridge, tmp_path / "new" / "pony.toml", origin=tmp_path / "old" / "pony.toml")
    table = tmp_path / "new" / Bridge.read(tmp_path / "new" / "pony.toml").traffic.vehicles
    assert table.resolve() == tmp_path.resolve() / "old" / "lorries.csv"


def test_a_skew_rotation_with_stiffness_but_no_inertia_is_refused(make_model):
    nodes, supports = {"A": (0, 0, 0), "B": (3, 4, 0)}, {"A": ("x", "y", "z", "rx", "ry", "rz")}
    loose = {"A-B": {"releases": {"end": ("rx",)}}}
    with pytest.raises(InputError, match="node B can turn about a skew axis"):
        make_model(nodes, ["AB"], mass="consistent", member=loose, supports=supports, springs={"B": {"rx": 1e6}})


def test_the_files_in_the_docs_run(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "bridges.md").read_text(encoding="utf-8")
    files = [tmp_path / "bridge.toml", tmp_path / "passage.toml"]
    for file, text in zip(files, re.findall(r"```toml\n(.*?)```", page, re.DOTALL), strict=True):
        file.write_text(text, encoding="utf-8")
    record = respond(*files)
    assert list(record) == ["time", "B.x", "B.y", "B.z", "K.z", "B.uz", "soffit"]
    assert record["B.uz"].min() < -1e-3 and record["soffit"].max() > 100
