from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim.errors import InputError
from trident_jax.datasets.recipe import make_recipe
from trident_jax.datasets.vehicle_table import read_vehicles
from trident_jax.mechanics.files import REFERENCE_TRUSS

EXAMPLE = Path(__file__).parents[2] / "examples" / "vehicles.csv"
FORCES = {"N": 1, "kN": 1e3, "kg": 9.80665, "t": 9806.65, "lb": 4.4482216, "kip": 4448.2216}
LENGTHS = {"m": 1, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254}
AXLE = st.tuples(st.floats(2e3, 2e5), st.floats(0.5, 12))  # its load, and its distance from the one before

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def read(tmp_path, text):
    (tmp_path / "cars.csv").write_text(text, encoding="utf-8")
    return read_vehicles(tmp_path / "cars.csv")


@pytest.mark.parametrize(
    "text",
    [
        "make,axle_1_kN,axle_2_kN,spacing_1_2_m\nFord,13.3447,8.8964,2.54\n",
        "Make,GAWR Front (lb),GAWR Rear (lb),Wheelbase (in),Front Track (in)\nFord,3000,2000,100,60\n",
        "\ufeffMAKE;front_axle_kN;rear_axle_kN;wheelbase_mm\r\n\r\n Ford ;13,3447;8,8964;2540\r\n",
        "make,Test Weight (lb),WD (%),Wheel base (in)\nFord,3846.15,60,100\n",
        "make,axle_1_kN,axle_2_kN,wheelbase_m\nFord,13.3447,8.8964,2.54\nTotal,13.3447,8.8964,2.54\n",
        "make,mass_kg,front_share,wheelbase_m\nFord,1744.59,0.6,2.54\n",
        "make,axle_1_kip,axle_2_kip,axle_3_kip,spacing_1_2_ft,spacing_2_3_ft\nFord,3,2,0,8.33333,\n",
    ],
)
def test_one_car_written_in_many_ways(tmp_path, text):
    (car,) = read(tmp_path, text)
    assert car.make == "Ford"
    assert (*car.axles, *car.spacings) == pytest.approx((13344.7, 8896.4, 2.54), rel=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("make,axle_1,axle_2,wheelbase_m\nFord,13,9,2.5\n", "'axle_1' needs its unit"),
        ("make,axle_1_N,axle_2_N,wheelbase_m\nFord,13,9,2.5\n", "line 2, column 'axle_1_N'.*Check the unit"),
        ("make,axle_1_kN,axle_2_kN,wheelbase_m\nFord,13,9,110\n", "'wheelbase_m'.*Check the unit"),
        ("make,axle_1_kN,axle_2_kN,wheelbase_m\nFord,13,9,2.5\nKia,13,,2.5\n", "line 3, column 'axle_2_kN'"),
        ("make,axle_1_kN,axle_2_kN,wheelbase_m\nFord,13,9,2.5\nKia,13,9,\n", "line 3, column 'wheelbase_m'"),
        ("make,axle_1_kN,axle_2_kN,wheelbase_m\nFord,13,9,2.5\n,13,9,2.5\n", "line 3, column 'make'"),
        ("make,axle_1_kN,axle_2_kN,wheelbase_m\nFord,13,9,2.5\nKia,13,,\n", "line 3, column 'axle_2_kN'"),
        ("make,axle_1_kN,axle_2_kN\nFord,13,9\n", "Add a column `wheelbase_m`"),
        ("make,axle_1_kN,wheelbase_m\nFord,13,2.5\n", "no column for axle 2"),
        ("make,mass_kg,wheelbase_m\nFord,1700,2.5\n", "no axle loads"),
        ("axle_1_kN,front_lb,rear_lb,wheelbase_m\n13,3000,2000,2.5\n", "give the same thing"),
    ],
)
def test_faulty_tables_are_refused_by_item(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@seeded
@given(
    st.lists(st.lists(AXLE, min_size=2, max_size=5), min_size=1, max_size=4),
    st.sampled_from(list(FORCES)),
    st.sampled_from(list(LENGTHS)),
    st.sampled_from(["{}_{}", "{} ({})", "{} [{}]"]),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
    st.sampled_from(["", "0"]),
    st.randoms(use_true_random=True),
)
def test_any_fleet_is_read_in_any_units_and_order(tmp_path_factory, fleet, force, length, style, marks, unused, random):
    def column(place, part, unit):
        return [f"{axles[place][part] / unit:.6f}" if place < len(axles) else unused for axles in fleet]

    columns = {}
    for i in range(max(map(len, fleet))):
        columns[style.format(f"axle_{i + 1}", force)] = column(i, 0, FORCES[force])
        columns |= {style.format(f"spacing_{i}_{i + 1}", length): column(i, 1, LENGTHS[length])} if i else {}
    rows = zip(*random.sample([[name, *cells] for name, cells in columns.items()], len(columns)), strict=True)
    text = "".join(marks[0].join(row).replace(".", marks[1]) + "\n" for row in rows)
    for vehicle, axles in zip(read(tmp_path_factory.getbasetemp(), text), fleet, strict=True):
        loads, gaps = zip(*axles, strict=True)
        assert (*vehicle.axles, *vehicle.spacings) == pytest.approx((*loads, *gaps[1:]), rel=1e-5)


@seeded
@given(
    st.sampled_from(["-1", "inf", "1e999", "n/a", "NaN", "", "1 2", "12 kN", "=A1"]),
    st.integers(1, 5),
    st.integers(1, 5),
)
def test_a_slip_in_a_cell_is_refused_or_changes_nothing(tmp_path_factory, slip, line, place):
    rows = [row.split(",") for row in EXAMPLE.read_text().splitlines()]
    rows[line][place] = slip
    try:
        assert read(tmp_path_factory.getbasetemp(), "".join(",".join(row) + "\n" for row in rows)) == read_vehicles(
            EXAMPLE
        )
    except InputError as error:
        assert f"cars.csv, line {line + 1}" in str(error)


def test_a_bridge_file_finds_its_table_beside_it(tmp_path):
    (tmp_path / "cars.csv").write_bytes(EXAMPLE.read_bytes())
    (tmp_path / "b.toml").write_text(
        REFERENCE_TRUSS.read_text().replace("[traffic]", '[traffic]\nvehicles = "cars.csv"')
    )
    recipe = make_recipe(tmp_path / "b.toml")
    assert not recipe.synthetic_fleet and recipe.fleet == make_recipe(vehicles=EXAMPLE).fleet
    assert {car.make: (car.split, len(car.axles)) for car in recipe.fleet} == {
        "Ford": ("train", 2),
        "Honda": ("train", 2),
        "Kia": ("validation", 2),
        "Toyota": ("test", 2),
        "Volvo": ("test", 3),
    }


def test_nhtsas_own_table_is_read_as_it_is(shared_data):
    fleet = make_recipe(vehicles=shared_data / "vehicles" / "2004_ncap_ssf.csv").fleet
    assert len(fleet) == 52
    assert {car.split for car in fleet if car.make in ("Cheverolet", "Chevrolet")} == {"train"}
    assert sum(car.axles[0] / sum(car.axles) for car in fleet) / 52 == pytest.approx(0.576, abs=0.002)
