import jax
import numpy as np
import pytest
from scipy import stats

from sim.errors import InputError
from sim.units import GRAVITY
from trident_jax.datasets.draws import draw_passages, labels_of, split_of
from trident_jax.datasets.fleet import RATING, SPLITS, FleetVehicle, deal, synthetic_fleet
from trident_jax.datasets.recipe import Recipe, make_recipe
from trident_jax.datasets.streams import stream_keys, uniform
from trident_jax.mechanics.files import REFERENCE_TRUSS

TABLE_1 = {
    "train": "Acura Audi BMW Buick Cadillac Chevrolet Chrysler Daewoo Dodge Ford Honda Hummer Hyundai",
    "validation": "Infiniti Isuzu Jaguar Jeep Kia Land_Rover Lexus Lincoln Mazda",
    "test": "Mercedes-Benz Mini Mitsubishi Nissan Pontiac Saab Saturn Scion Smart Subaru Suzuki Toyota Volkswagen "
    "Volvo",
}


def is_uniform(values, low, high):
    return stats.kstest(np.ravel(values), stats.uniform(low, high - low).cdf).pvalue > 1e-3


def test_the_default_recipe_is_the_papers_size_and_split(paper):
    assert (paper.passages, len(paper.fleet), paper.duration, paper.samples) == (52_800, 528, 3.5, 3500)
    for split, makes in TABLE_1.items():
        assert {car.make.replace(" ", "_") for car in paper.fleet if car.split == split} == set(makes.split())
    assert set(np.bincount(draw_passages(paper, np.arange(3 * 528)).vehicle)) == {3}


def test_the_synthetic_fleet_has_the_published_statistics():
    fleet = synthetic_fleet()
    axles = np.array([car.axles for car in fleet])
    mass = axles.sum(axis=1) / RATING / GRAVITY
    assert mass.mean() == pytest.approx(1844, abs=40)
    assert mass.std() == pytest.approx(395, abs=40)
    assert np.mean(axles[:, 0] / axles.sum(axis=1)) == pytest.approx(0.576, abs=0.005)
    assert np.polyfit(mass, [car.spacings[0] for car in fleet], 1) == pytest.approx([0.00063, 1.71], rel=0.1)


def test_a_recipe_survives_json_and_shares_its_model(field):
    again = Recipe.model_validate_json(field.model_dump_json())
    assert again == field
    assert again.model is field.model


def test_paper_draws_follow_table_2(paper):
    draws = draw_passages(paper, np.arange(4000))
    assert is_uniform(draws.speed / 0.44704, 10, 50)
    assert is_uniform(draws.roughness, 0.02, 0.05)
    assert is_uniform(draws.roughness_interval, 0.01, 0.02)
    assert is_uniform(draws.axles / (0.25 * np.array([paper.fleet[i].axles for i in draws.vehicle])), 0.8, 1.2)
    assert draws.offsets[:, 1] == pytest.approx([0.25 * paper.fleet[i].spacings[0] for i in draws.vehicle])
    counts = np.bincount((draws.left < 1).sum(axis=1))
    assert len(counts) == 11 and stats.chisquare(counts).pvalue > 1e-3
    assert stats.chisquare((draws.left < 1).sum(axis=0)).pvalue > 1e-3
    assert set(np.unique(draws.left)) == {0.01, 1}
    for ideal in (draws.built.stiffness, draws.built.mass, draws.gains, draws.temperature):
        assert (ideal == 1).all()
    assert not draws.noise.any() and not draws.lead_in.any()
    assert len(set(zip(draws.structure, split_of(paper, draws.passage), strict=True))) == len(set(draws.structure)) == 3


def test_field_draws_scatter_as_documented(field):
    draws = draw_passages(field, np.arange(2000))
    for values, deviation in ((draws.built.stiffness, 0.03), (draws.built.mass, 0.03), (draws.gains, 0.02)):
        assert stats.kstest(values.ravel(), stats.norm(1, deviation).cdf).pvalue > 1e-3
        assert np.abs(np.corrcoef(values.T) - np.eye(values.shape[1])).max() < 0.12
    assert is_uniform(draws.built.damping, 0.01, 0.03)
    assert is_uniform(draws.temperature, 0.95, 1.05)
    assert is_uniform(draws.left[draws.left < 1], 0.01, 0.7)
    crossing = (11.9 * 9 / 8 + draws.offsets[:, 1]) / draws.speed
    assert is_uniform(draws.lead_in / (3.5 - crossing), 0, 1)
    assert (draws.lead_in + crossing).max() <= 3.5


def test_a_passage_depends_on_its_seed_and_index_alone(field):
    alone, among = draw_passages(field, 70_000), draw_passages(field, [5, 70_000, 9]).take(slice(1, 2))
    assert jax.tree.all(jax.tree.map(np.array_equal, alone, among))
    assert draw_passages(make_recipe(seed=1), 70_000).speed != alone.speed


def test_streams_are_splitmix64_and_agree_on_the_device():
    high, low = stream_keys("", 1234567).tolist()
    assert high << 32 | low == 6457827717110365317  # the published first output for this seed
    keys = stream_keys("any", np.arange(3))
    assert np.array_equal(uniform(keys, 1000), uniform(keys, 1000, jax.numpy))


def test_draws_never_change(field):
    """Stored data sets and runs rest on these values. Changing them needs a new format version."""
    draws = draw_passages(field, 7)
    assert (draws.speed[0], draws.left.sum(), draws.axles.sum()) == pytest.approx((13.670075, 128.61999, 4851.6953))


def test_further_passages_share_the_right_levels(field):
    draws = draw_passages(field, 7, np.arange(20)[:, None], [False, True])
    assert (draws.built.stiffness == draws.built.stiffness[0]).all() and (draws.gains == draws.gains[0]).all()
    assert (draws.left[::2] == draws.left[0]).all() and (draws.left[0] < 1).any()
    assert (draws.left[1::2] == 1).all() and set(draws.state) == {7, -1}
    assert len(set(draws.speed)) == len(set(draws.temperature)) == len(np.unique(draws.noise_key, axis=0)) == 40
    assert len(set(draws.vehicle)) > 20
    assert {field.fleet[i].split for i in draws.vehicle} == {split_of(field, 7)}


def test_a_node_is_damaged_when_a_damaged_member_touches_it(paper):
    model = paper.model
    left = np.ones((2, len(model.members)))
    left[1, 17] = 0.25
    nodes, loss = labels_of(model, left)
    assert not nodes[0].any()
    assert {model.nodes[i] for i in np.flatnonzero(nodes[1])} == set(paper.bridge.members[model.members[17]].nodes)
    assert loss.sum() == loss[1, 17] == 0.75


@pytest.mark.parametrize(
    "makes",
    [[""], [""] * 10, [""] * 50, ["Ford"] * 30, ["DAF", "Iveco", "MAN", "Scania"] * 6, ["Audi", "BMW", "Ford"] * 2],
)
def test_any_fleet_has_three_splits_from_its_first_three_passages(makes):
    fleet = deal([FleetVehicle(make=make, axles=(1000 + i,)) for i, make in enumerate(makes)], seed=3)
    assert {vehicle.split for vehicle in fleet[:3]} == set(SPLITS)
    assert len({vehicle.axles for vehicle in fleet}) == len(makes)
    if len(set(makes)) >= 3:
        assert len({(vehicle.make, vehicle.split) for vehicle in fleet}) == len(set(makes))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"duration": 2}, r"longest vehicle \(\w+.*cannot cross.*--duration 3.5"),
        ({"duration": 3500}, "limit for 36 nodes"),
        ({"duration": float("nan")}, "duration"),
        ({"duration": -1}, "duration"),
        ({"rate": 20}, "only 70 samples"),
        ({"rate": 1}, "rate.*in Hz"),
        ({"passages": 2}, "passages"),
        ({"passages": 10**9}, "passages"),
        ({"seed": -1}, "seed"),
        ({"conditions": "wet"}, "conditions"),
    ],
)
def test_impossible_recipes_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        make_recipe(**options)


def test_a_bridge_without_a_lane_is_refused(tmp_path):
    (tmp_path / "b.toml").write_text(REFERENCE_TRUSS.read_text().partition("[lanes")[0])
    with pytest.raises(InputError, match=r"b.toml: has no \[lanes\]"):
        make_recipe(tmp_path / "b.toml")
