"""Seeded properties of the readers: any record survives any format, and any damage ends in a message."""

from contextlib import suppress
from datetime import datetime
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from experiments.logger_files import WRITERS
from sim.bridge import Bridge
from sim.errors import InputError
from trident_jax.mechanics.files import REFERENCE_TRUSS
from trident_jax.records.channels import ChannelMap, wire_up
from trident_jax.records.loggers import open_logger, source
from trident_jax.records.record import Record
from trident_jax.tables import read_table

BRIDGE, G = Bridge.read(REFERENCE_TRUSS), 9.80665
SEEDED = settings(max_examples=30, derandomize=True, deadline=None, database=None)
CHANNELS = st.lists(st.sampled_from(BRIDGE.accelerometers).map(".".join), min_size=1, max_size=4, unique=True)
STARTS = st.datetimes(datetime(1995, 1, 1), datetime(2060, 1, 1))
PIECES = [b"", b"\n", b",", b";", b'"', b"-", b"0", b"9", b"e9", b" ", b"\0", b"\xff\xff\xff\x7f", b"nan", b":", b"="]
EDITS = st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 4), st.sampled_from(PIECES)), min_size=1, max_size=3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


def made(channels, rows, rate, start, size=1.0):
    values = size * np.random.default_rng(rows).standard_normal((rows, len(channels)))
    return Record("made", tuple(channels), values, rate, start.replace(microsecond=0))


def edited(data, edits):
    for place, length, piece in edits:
        data = data[: place % len(data)] + piece + data[place % len(data) + length :]
    return data


@pytest.mark.parametrize("suffix", WRITERS)
@SEEDED
@given(CHANNELS, st.integers(200, 1500), st.integers(100, 5000), STARTS, st.sampled_from([1e-6, 1, 1e4]))
def test_any_record_survives_its_format(folder, suffix, channels, rows, rate, start, size):
    record, path = made(channels, rows, rate, start, size), folder / f"whole{suffix}"
    WRITERS[suffix](path, record)
    with patch.object(source, "CHUNK_VALUES", 1):
        logger = open_logger(path)
        np.testing.assert_allclose(logger.read(), record.values, rtol=1e-5)
    assert (logger.channels, logger.start, logger.notes) == (record.channels, record.start, [])
    assert logger.rate == pytest.approx(rate, rel=1e-5)


@pytest.mark.parametrize("suffix", WRITERS)
@settings(SEEDED, max_examples=100)
@given(EDITS)
@example([(5, 0, b"\n")])  # a TOA5 header with an open quote
def test_any_damage_gives_a_record_or_a_message_that_names_the_file(folder, suffix, edits):
    whole, path = folder / f"sound{suffix}", folder / f"edited{suffix}"
    if not whole.exists():
        WRITERS[suffix](whole, made(["TR3.x", "TR3.z"], 12, 500, datetime(2024, 3, 14)))
    path.write_bytes(edited(whole.read_bytes(), edits))
    try:
        logger = open_logger(path)
        assert logger.read().shape[1] == len(logger.channels)
        assert 0 < logger.rate < np.inf
    except InputError as error:
        assert str(error).startswith(str(path))


@SEEDED
@given(STARTS, st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y"]), st.booleans())
def test_a_time_stamp_is_read_right_or_refused_as_doubtful(folder, start, date, twelve_hours):
    (folder / "stamp.csv").write_text(
        f"time;a\n{start:{date} {'%I:%M:%S.%f %p' if twelve_hours else '%H:%M:%S.%f'}};1\n"
    )
    table = read_table(folder / "stamp.csv")
    with suppress(InputError):
        assert table.times("time")[0] == np.datetime64(start)
    assert table.times("time", "month-first" if date[1] == "m" else "day-first")[0] == np.datetime64(start)


@SEEDED
@given(CHANNELS, st.sampled_from([("g", G), ("mm/s²", 1e-3), ("Gal", 1e-2)]), st.sampled_from(["", "-"]), EDITS)
def test_any_channel_map_wires_up_as_written_and_a_damaged_one_is_refused_by_name(folder, channels, unit, sign, edits):
    columns, path = [f"ch{i}" for i in range(len(channels))], folder / "map.toml"
    lines = (f'{column} = "{sign}{channel}"\n' for column, channel in zip(columns, channels, strict=True))
    path.write_text(f'unit = "{unit[0]}"\n[channels]\n{"".join(lines)}', encoding="utf-8")
    wires = wire_up("log", columns, [""] * len(columns), BRIDGE, ChannelMap.read(path))
    assert wires == {
        name: (column, float(f"{sign}1") * unit[1]) for name, column in zip(channels, columns, strict=True)
    }
    path.write_bytes(edited(path.read_bytes(), edits))
    try:
        ChannelMap.read(path).check_against(BRIDGE, path)
    except InputError as error:
        assert str(error).startswith(str(path))
