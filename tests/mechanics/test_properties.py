"""What holds for any linear structure, on seeded random frames."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from sim.assembly import as_designed
from sim.bridge import Bridge
from sim.host import lowest_modes
from sim.model import build_model
from sim.passages import modal_systems, newmark_accelerations
from trident_jax.mechanics.histories import respond
from trident_jax.mechanics.passage import Passage

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=20)
SEEDS, MASSES = st.integers(0, 2**32 - 1), st.sampled_from(["lumped", "consistent"])
MODES, STEPS, DT = 8, 60, 2e-3
ROUNDING = 1e-7  # float64, times a ratio of stiffnesses of up to 1e8

integrate = jax.jit(newmark_accelerations, static_argnums=2)


def changed(model, **tables):
    return build_model(Bridge.parse(model.bridge.model_dump() | tables, "changed.toml"))


def frequencies(model):
    return lowest_modes(model, MODES)[0]


def accelerations(model, loads):
    """By channel name, under downward loads on the lane's nodes."""
    batch = jax.tree.map(lambda leaf: leaf[None], as_designed(model))
    with jax.enable_x64(True):
        values = integrate(jax.tree.map(lambda leaf: leaf[0], modal_systems(model, batch, np.float64)), loads, DT)
    return dict(zip(model.accelerometers.names, np.asarray(values).T, strict=True))


def assert_close(ours, theirs):
    ours, theirs = (np.array([record[name] for name in theirs]) for record in (ours, theirs))
    assert np.linalg.norm(theirs) > 0 and np.linalg.norm(ours - theirs) < ROUNDING * np.linalg.norm(theirs)


@seeded
@given(SEEDS, MASSES, st.floats(-3, 3), st.integers(1, 20))
def test_responses_add_scale_and_wait_for_their_load(random_frame, seed, mass, factor, delay):
    model = random_frame(random := np.random.default_rng(seed), mass)
    first, second = random.normal(size=(2, STEPS, 6))
    second[0] = 0  # a load at t = 0 is a step, and a later one a ramp
    late = np.pad(second, ((delay, 0), (0, 0)))[:STEPS]
    one, other = accelerations(model, first), accelerations(model, second)
    expected = {name: factor * one[name] + np.pad(other[name], (delay, 0))[:STEPS] for name in one}
    assert_close(accelerations(model, factor * first + late), expected)


@seeded
@given(SEEDS, MASSES, st.permutations(range(1, 6)))
def test_a_load_and_a_sensor_may_change_places(random_frame, seed, mass, order):
    model = random_frame(random := np.random.default_rng(seed), mass)
    history, (here, there) = random.normal(size=STEPS), order[:2]
    forth, back = (accelerations(model, np.outer(history, np.arange(6) == node)) for node in (here, there))
    assert_close({"z": forth[f"{model.nodes[there]}.z"]}, {"z": back[f"{model.nodes[here]}.z"]})


@settings(seeded, max_examples=4)  # each compiles twice
@given(SEEDS, MASSES, st.tuples(*[st.floats(-1e3, 1e3)] * 3))
def test_the_order_of_a_file_and_its_origin_change_no_record(random_frame, seed, mass, shift):
    model = random_frame(random := np.random.default_rng(seed), mass)
    content = model.bridge.model_dump()
    nodes = {name: np.add(content["nodes"][name], shift).tolist() for name in random.permutation(model.nodes).tolist()}
    members = {name: content["members"][name] for name in random.permutation(model.members).tolist()}
    passage = Passage(axles=(1e4, 2e4), spacings=(1.5,), speed=30, dt=DT, duration=1, damage={"C-D": 0.3})
    assert_close(respond(changed(model, nodes=nodes, members=members).bridge, passage), respond(model.bridge, passage))


@seeded
@given(SEEDS, MASSES, st.floats(-180, 180))
def test_a_clamped_frame_keeps_its_frequencies_when_turned_in_plan(random_frame, seed, mass, degrees):
    model = random_frame(np.random.default_rng(seed), mass)
    model = changed(model, lanes={}, springs={}, supports={"A": model.bridge.supports["A"]})
    places = Rotation.from_euler("z", degrees, degrees=True).apply(np.array(list(model.bridge.nodes.values())))
    turned = changed(model, nodes=dict(zip(model.nodes, places.tolist(), strict=True)))
    assert frequencies(turned) == pytest.approx(frequencies(model), rel=ROUNDING)


@seeded
@given(SEEDS, MASSES, st.floats(0.01, 0.9), st.floats(1, 5e3), st.sampled_from("BCDEF"))
def test_lost_stiffness_and_added_mass_raise_no_frequency(random_frame, seed, mass, left, kg, node):
    """Rayleigh's theorem. A loss in every member and spring alike lowers each by its square root."""
    model = random_frame(np.random.default_rng(seed), mass)
    before, content = frequencies(model), model.bridge.model_dump()
    weaker = {"materials": {"steel": content["materials"]["steel"] | {"E": 200e9 * left}}}
    heavier = {"masses": content["masses"] | {node: content["masses"].get(node, 0) + kg}}
    for change in (weaker, heavier):
        after = frequencies(changed(model, **change))
        assert (after <= before * (1 + ROUNDING)).all() and after.sum() < before.sum()
    springs = {"F": {direction: left * rate for direction, rate in content["springs"]["F"].items()}}
    assert frequencies(changed(model, **weaker, springs=springs)) == pytest.approx(before * left**0.5, rel=ROUNDING)
