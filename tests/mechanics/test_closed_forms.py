"""The solver against textbook answers."""

from itertools import pairwise

import numpy as np
import pytest

from sim.assembly import as_designed
from sim.host import lowest_modes, mode_solver
from sim.loads import roughness, vehicle_loads
from sim.modes import natural_modes
from sim.response import deflect, respond
from trident_jax.mechanics import histories
from trident_jax.mechanics.passage import Passage

pytestmark = pytest.mark.usefixtures("float64")

FIXED = ("x", "y", "z", "rx", "ry", "rz")
EI, MASS, SPAN = 2e7, 750.0, 12.0  # of the `beam` fixture
FIRST = np.pi / 2 / SPAN**2 * np.sqrt(EI / MASS)  # Hz


def pushed(model, node, axis, force):
    """Every degree of freedom's static displacement, and the loaded one's."""
    dof = 6 * model.nodes.index(node) + "xyz".index(axis)
    moved = np.asarray(deflect(model, as_designed(model), force * np.eye(model.node_dofs.size)[:, [dof]]))
    return moved, moved[dof, 0]


@pytest.mark.parametrize(("roll", "millimetres"), [(0, (1.667, 6.667)), (90, (6.667, 1.667))])
def test_rolling_a_post_swaps_its_deflections(make_model, roll, millimetres):
    nodes, section = {"A": (0, 0, 0), "B": (0, 0, 2)}, {"Iy": 8e-6, "Iz": 2e-6}
    post = make_model(nodes, ["AB"], section=section, member={"A-B": {"roll": roll}}, supports={"A": FIXED})
    assert [1e3 * pushed(post, "B", axis, 1e3)[1] for axis in "xy"] == pytest.approx(millimetres, abs=5e-4)


def test_a_simple_beam_has_each_frequency_twice(beam):
    frequencies, _ = lowest_modes(beam(12, mass="consistent"), 4)
    assert pytest.approx(1.781, abs=5e-4) == FIRST
    assert frequencies == pytest.approx(FIRST * np.array([1, 1, 4, 4]), rel=1e-4)


def test_consistent_mass_converges_at_fourth_order(beam):
    errors = [lowest_modes(beam(n, mass="consistent"), 1)[0][0] / FIRST - 1 for n in (4, 8, 16)]
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx(4, abs=0.1)


def test_the_published_frequencies_of_a_plane_truss(make_model):
    """Géradin and Rixen, Mechanical Vibrations, table 5.4, given to four figures."""
    places = [(0, 0), (1, 0), (2, 0), (3, 0), (1, 1), (2, 1)]
    nodes = {str(i): (2.0 * x, 0, 2.0 * z) for i, (x, z) in enumerate(places, 1)}
    supports = dict.fromkeys(nodes, ("y",)) | {"1": ("x", "y", "z"), "4": ("y", "z")}
    bars = ["12", "23", "34", "15", "56", "64", "25", "26", "36"]
    truss = make_model(nodes, bars, kind="truss", mass="consistent", supports=supports)
    scaled = lowest_modes(truss, 6)[0] * 2.0 * np.sqrt(7850 / 200e9)
    assert scaled == pytest.approx([0.03428, 0.0581, 0.08901, 0.1215, 0.1947, 0.2342], rel=5e-4)


def test_spring_bearings_add_their_own_deflection(beam):
    model = beam(2, supports={"0": ("x", "y", "rx"), "2": ("y",)}, springs={"0": {"z": 4e6}, "2": {"z": 4e6}})
    assert pushed(model, "1", "z", 1e3)[1] == pytest.approx(1e3 * SPAN**3 / (48 * EI) + 1e3 / 8e6)


def test_a_rotational_spring_holds_a_cantilever(beam):
    model = beam(2, supports={"0": ("x", "y", "z", "rx", "rz")}, springs={"0": {"ry": 5e6}})
    assert pushed(model, "2", "z", 1e3)[1] == pytest.approx(1e3 * SPAN**3 / (3 * EI) + 1e3 * SPAN**2 / 5e6)


@pytest.mark.parametrize(
    ("start", "end", "compliance", "root"),
    [
        ((), (), 1 / 192, 4.7300),
        (("ry",), (), 7 / 768, 3.9266),
        ((), ("ry",), 7 / 768, 3.9266),
        (("ry",), ("ry",), 1 / 48, np.pi),
    ],
)
def test_releases_turn_fixed_ends_into_pins(beam, start, end, compliance, root):
    released = {"0-1": {"releases": {"start": start}}, "7-8": {"releases": {"end": end}}}
    model = beam(8, supports={"0": FIXED, "8": FIXED}, member=released, mass="consistent")
    assert pushed(model, "4", "z", 1.0)[1] == pytest.approx(compliance * SPAN**3 / EI)
    assert pushed(model, "4", "y", 1.0)[1] == pytest.approx(SPAN**3 / EI / 192)
    assert lowest_modes(model, 1)[0][0] == pytest.approx(FIRST * (root / np.pi) ** 2, rel=3e-4)


@pytest.mark.parametrize("mass", ["lumped", "consistent"])
def test_a_skew_frame_released_at_both_ends_is_a_truss(make_model, mass):
    nodes = {"A": (0, 0, 0), "B": (4, 1, 0), "C": (1, 3, 0.5), "D": (2, 1.5, 3)}
    settings = {"mass": mass, "supports": dict.fromkeys("ABC", ("x", "y", "z")) | {"D": ()}}
    pinned = {"releases": {"start": ("rx", "ry", "rz"), "end": ("ry", "rz")}}
    twisting = {"A-D": {"releases": {"start": ("ry", "rz"), "end": ("ry", "rz")}}, "B-D": pinned, "C-D": pinned}
    held = settings | {"supports": settings["supports"] | {"A": FIXED}}
    frame = make_model(nodes, ["AD", "BD", "CD"], member=twisting, **held)
    truss = make_model(nodes, ["AD", "BD", "CD"], kind="truss", **settings)
    ours, theirs = lowest_modes(frame, 12)[0], lowest_modes(truss, 12)[0]
    assert len(ours) == (3 if mass == "lumped" else 4)  # A-D also twists
    assert np.abs(ours[:, None] / theirs - 1).min(axis=0).max() < 1e-9


def test_gauges_read_bending_with_tension_positive(beam):
    gauges = {
        "soffit": {"member": "0-1", "position": 0.5, "z": -0.2},
        "side": {"member": "1-2", "position": 0, "y": 0.1},
    }
    model = beam(2, sensors={"gauges": gauges})
    down, sideways = (model.gauges.read(pushed(model, "1", axis, -1e3)[0])[:, 0] for axis in "zy")
    assert down == pytest.approx([500 * 3 * 0.2 / EI, 0], abs=1e-15)
    assert sideways == pytest.approx([0, -500 * 6 * 0.1 / EI], abs=1e-15)


def oscillator(make_model, kind, stiffness, ratio):
    """1,000 kg on a massless bar or cantilever of the given vertical stiffness."""
    if kind == "truss":
        nodes, section = {"A": (0, 0, -1), "B": (0, 0, 0), "C": (1, 0, 0)}, {"A": stiffness / 200e9}
    else:
        nodes, section = {"A": (-1, 0, 0), "B": (0, 0, 0), "C": (1, 0, 0)}, {"Iy": stiffness / 200e9 / 6}
    pin = ("x", "y", "z", "rx")
    return make_model(
        nodes,
        ["AB", "BC"],
        kind=kind,
        density=0,
        section=section,
        lane=["B", "C"],
        supports={"A": pin, "B": ("x", "y"), "C": pin},
        masses={"B": 1000},
        damping={"ratio": ratio, "frequencies": (5, 20)},
        sensors={"accelerometers": ["B.z"], "displacements": ["B.z"]},
    )


def test_a_load_present_from_the_start_accelerates_at_once(make_model):
    model = oscillator(make_model, "truss", 4e6, ratio=0)
    response = respond(model, as_designed(model), np.full((1000, 2), 1e3), 1e-4)
    assert response.accelerations[0, 0] == pytest.approx(-1.0)
    assert response.displacements[0, 0] == pytest.approx(0, abs=1e-18)
    assert response.displacements.min() == pytest.approx(-0.5e-3, rel=1e-5)


@pytest.mark.parametrize("kind", ["truss", "frame"])
@pytest.mark.parametrize(("hz", "ratio"), [(5, 0.02), (10, 0.016), (20, 0.02)])
def test_free_decay_shows_the_rayleigh_ratio(make_model, kind, hz, ratio):
    model = oscillator(make_model, kind, 1000 * (2 * np.pi * hz) ** 2, ratio=0.02)
    ringing = np.asarray(respond(model, as_designed(model), np.full((5500, 2), 1e3), 1e-3 / hz).accelerations[:, 0])
    peaks = ringing[:5000].reshape(5, 1000).max(axis=1)
    assert np.log(peaks[0] / peaks[4]) / 4 / (2 * np.pi) == pytest.approx(ratio, rel=1e-3)


def test_a_moving_force_matches_the_beams_series_solution(beam, relative_error):
    """Undamped: each sine mode is an oscillator that the force drives harmonically."""
    undamped = {"ratio": 0, "frequencies": (5, 20)}
    model = beam(48, mass="consistent", damping=undamped, sensors={"accelerometers": [], "displacements": ["24.z"]})
    force, speed = 1e4, 15.0
    record = histories.respond(model.bridge, Passage(axles=[force], speed=speed, dt=5e-4, duration=0.82))
    time = record["time"] - SPAN / 48 / speed  # the ramp is one element long
    on = (time >= 0) & (time <= SPAN / speed)
    n = np.arange(1, 20, 2)[:, None]
    natural, passing = 2 * np.pi * FIRST * n**2, n * np.pi * speed / SPAN
    terms = (np.sin(passing * time[on]) - passing / natural * np.sin(natural * time[on])) / (natural**2 - passing**2)
    exact = -2 * force / (MASS * SPAN) * (terms * np.sin(n * np.pi / 2)).sum(axis=0)
    assert relative_error(record["24.uz"][on], exact) < 1e-3  # nodal triangles are second order in the mesh


def test_an_axle_on_a_node_is_counted_once(make_model):
    stations = np.cumsum([0.0] + [0.1] * 10)
    names = [f"N{i}" for i in range(11)]
    nodes = {name: (x, 0, 0) for name, x in zip(names, stations, strict=True)}
    model = make_model(nodes, pairwise(names), lane=names, supports={"N0": FIXED})
    for nudge in (-1e-9, 0, 1e-9):
        loads = vehicle_loads(model.lanes, 0, np.array([1e3]), np.zeros(1), 0.1 * np.arange(1, 12) + nudge)
        assert np.asarray(loads) == pytest.approx(1e3 * np.eye(11), abs=2e-5)


def test_roughness_joins_its_knots_with_lines():
    knots, time = np.array([[0.0, 0.02], [0.04, -0.02], [0.0, 0.0]]), np.linspace(0, 0.3, 13)
    lines = np.stack([np.interp(time, [0, 0.1, 0.2], column) for column in knots.T], axis=1)
    assert np.asarray(roughness(knots, 0.1, time)) == pytest.approx(1 + lines)


@pytest.mark.parametrize("name", ["pony", "frame"])
def test_the_sparse_and_dense_solvers_find_the_same_modes(models, name):
    model, random = models[name], np.random.default_rng(0)
    properties = as_designed(model)._replace(
        stiffness=random.uniform(0.01, 1, len(model.members)), mass=random.uniform(0.7, 1.3, len(model.nodes))
    )
    dense = natural_modes(model, properties)
    values, shapes = mode_solver(model).solve(properties.stiffness, properties.mass)
    shapes = mode_solver(model).expand(properties.stiffness, shapes)
    assert values == pytest.approx(np.asarray(dense.eigenvalues), rel=1e-9)
    assert np.abs(shapes) == pytest.approx(np.abs(dense.shapes), abs=1e-8)
