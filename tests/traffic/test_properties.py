"""Seeded properties of the two readers: any spelling gives the same values, and no damage gives a crash."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim.errors import InputError
from trident_jax.traffic.inputs.batch import Batch
from trident_jax.traffic.inputs.strain import StrainFiles
from trident_jax.traffic.inputs.wim import read_wim
from trident_jax.traffic.trucks import axle_loads, axle_offsets

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)

FORCES = {"kN": 1, "kip": 4.4482216, "lb": 0.0044482216, "kg": 0.00980665, "t": 9.80665}
LENGTHS = {"m": 1, "ft": 0.3048}
SPEEDS = {"m_s": 1, "kmh": 1 / 3.6, "mph": 0.44704}
dialects = st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ",")])
newlines = st.sampled_from(["\n", "\r\n"])
axles = st.lists(st.tuples(st.floats(10, 150), st.floats(1, 9)), min_size=2, max_size=13)  # kN, and m to the next
fleets = st.lists(st.tuples(st.floats(5, 35), axles), min_size=1, max_size=5)


def text_of(columns, dialect=(",", "."), newline="\n"):
    delimiter, mark = dialect
    cells = (
        [cell if isinstance(cell, str) else f"{cell:.5f}".replace(".", mark) for cell in c] for c in columns.values()
    )
    return "".join(delimiter.join(row) + newline for row in [columns, *zip(*cells, strict=True)]).encode()


def wim_columns(fleet, force="kN", length="m", speed="m_s", unused=""):
    columns = {"id": [f"0{i}" for i in range(len(fleet))], f"speed_{speed}": [v / SPEEDS[speed] for v, _ in fleet]}
    for i in range(13):
        columns[f"axle_{i + 1}_{force}"] = [a[i][0] / FORCES[force] if i < len(a) else unused for _, a in fleet]
    for i in range(1, 13):
        spacings = [a[i - 1][1] / LENGTHS[length] if i < len(a) else unused for _, a in fleet]
        columns[f"spacing_{i}_{i + 1}_{length}"] = spacings
    return columns


def damaged(content, data):
    start = data.draw(st.integers(0, len(content)))
    end = data.draw(st.sampled_from([start, start + 1, start + 30, len(content)]))
    return (
        content[:start]
        + data.draw(st.sampled_from([b"", b",", b"\n", b'"', b"-", b"e99", b"\0", b"\xff"]))
        + content[end:]
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@seeded
@given(
    fleet=fleets,
    units=st.tuples(*map(st.sampled_from, map(list, (FORCES, LENGTHS, SPEEDS)))),
    unused=st.sampled_from(["", "0", "NaN"]),
    dialect=dialects,
    newline=newlines,
    data=st.data(),
)
def test_a_wim_table_in_any_units_order_and_dialect_gives_its_trucks(
    folder, fleet, units, unused, dialect, newline, data
):
    columns = dict(data.draw(st.permutations(list(wim_columns(fleet, *units, unused).items()))))
    (folder / "wim.csv").write_bytes(text_of(columns, dialect, newline))
    trucks = read_wim(folder / "wim.csv").trucks
    assert trucks["id"].tolist() == columns["id"] and set(trucks["reason"]) == {""}
    assert trucks["speed"].tolist() == pytest.approx([speed for speed, _ in fleet], rel=1e-4)
    for (_, truth), loads, offsets in zip(fleet, axle_loads(trucks), axle_offsets(trucks), strict=True):
        assert loads[loads > 0] == pytest.approx([load for load, _ in truth], rel=1e-4)
        assert np.unique(offsets) == pytest.approx(np.cumsum([0] + [gap for _, gap in truth[:-1]]), rel=1e-4)


@seeded
@given(fleet=fleets, data=st.data())
def test_a_damaged_wim_table_is_refused_by_name_or_gives_only_possible_trucks(folder, fleet, data):
    (folder / "wim.csv").write_bytes(damaged(text_of(wim_columns(fleet)), data))
    try:
        trucks = read_wim(folder / "wim.csv").trucks.query("reason == ''")
    except InputError as error:
        assert "wim.csv" in str(error)
    else:
        assert np.isfinite(trucks[["speed", "gvw", "length"]].to_numpy(float)).all()
        assert ((axle_loads(trucks) > 0).sum(axis=1) == (np.diff(axle_offsets(trucks)) > 0).sum(axis=1) + 1).all()


def strain_columns(values, rate):
    return {"time": np.arange(values.shape[1]) / rate} | {f"G{i}": gauge for i, gauge in enumerate(values)}


def records_in(paths):
    """Each id's rate and values, or its reason."""
    found = {}
    for item in StrainFiles(paths[0].parent).read(paths):
        if isinstance(item, Batch):
            found |= {name: (item.rate, values) for name, values in zip(item.ids, item.values, strict=True)}
        else:
            found[item.id] = item.reason
    return found


@seeded
@given(
    shapes=st.lists(st.tuples(st.integers(16, 60), st.sampled_from([20, 100, 250, 1000])), min_size=1, max_size=4),
    gauges=st.integers(1, 4),
    dialect=dialects,
    newline=newlines,
)
def test_strain_files_of_any_lengths_rates_and_dialect_give_their_values(folder, shapes, gauges, dialect, newline):
    rng, paths = np.random.default_rng(gauges), [folder / f"{i}.csv" for i in range(len(shapes))]
    records = [rng.normal(0, 50, (gauges, length)).round(5) for length, _ in shapes]
    for path, values, (_, rate) in zip(paths, records, shapes, strict=True):
        path.write_bytes(text_of(strain_columns(values, rate), dialect, newline))
    found = records_in(paths)
    for path, values, (_, rate) in zip(paths, records, shapes, strict=True):
        assert found[path.stem][0] == pytest.approx(rate)
        np.testing.assert_allclose(found[path.stem][1], values, atol=1e-4)


@seeded
@given(victim=st.integers(0, 2), data=st.data())
def test_a_damaged_strain_file_reads_as_it_does_alone_and_spares_its_neighbours(folder, victim, data):
    paths = [folder / f"{i}.csv" for i in range(3)]
    for seed, path in enumerate(paths):
        content = text_of(strain_columns(np.random.default_rng(seed).normal(0, 50, (2, 40)), 100))
        path.write_bytes(damaged(content, data) if seed == victim else content)
    together = records_in(paths)
    for name, alone in (item for path in paths for item in records_in([path]).items()):
        if isinstance(alone, str):
            assert together[name] == alone and name == str(victim)
        else:
            assert together[name][0] == pytest.approx(alone[0], rel=1e-3)
            np.testing.assert_array_equal(together[name][1], alone[1])
