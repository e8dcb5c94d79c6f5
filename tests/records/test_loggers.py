from contextlib import suppress
from datetime import datetime

import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter

from experiments.logger_files import WRITERS
from sim.errors import InputError
from trident_jax.records.loggers import logger_files, open_logger, source
from trident_jax.records.record import Record

START = datetime(2024, 3, 14, 23, 59, 59)
RECORD = Record("made", ("A.x", "B.z"), np.random.default_rng(0).standard_normal((3000, 2)), 2048.0, START)


@pytest.fixture
def logged(tmp_path):
    def open_text(times, header="time", ending=""):
        rows = "".join(f"{time},{row + 0.5}\n" for row, time in enumerate(times))
        (tmp_path / "log.csv").write_text(f"{header},a\n{rows}{ending}")
        return open_logger(tmp_path / "log.csv")

    return open_text


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_record(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(source, "CHUNK_VALUES", 1)  # so that the file is read in several chunks
    WRITERS[suffix](tmp_path / f"log{suffix}", RECORD)
    logger = open_logger(tmp_path / f"log{suffix}")
    assert (logger.channels, logger.rate, logger.start) == (RECORD.channels, 2048, START)
    np.testing.assert_allclose(logger.read(), RECORD.values, rtol=1e-5)
    np.testing.assert_allclose(logger.read(["B.z"])[:, 0], RECORD.values[:, 1], rtol=1e-5)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_cut_or_damaged_file_never_gives_invented_values(tmp_path, suffix):
    path, rng = tmp_path / f"log{suffix}", np.random.default_rng(1)
    WRITERS[suffix](path, RECORD)
    whole = path.read_bytes()
    for length in [0, 3, 40, *rng.integers(len(whole), size=12)]:
        path.write_bytes(whole[:length])
        with suppress(InputError):
            values = open_logger(path).read()[:-1]  # a cut inside the very last number leaves no trace
            known = np.isfinite(values)
            np.testing.assert_allclose(values[known], RECORD.values[: len(values), : known.shape[1]][known], rtol=1e-5)
    for place in rng.integers(min(len(whole), 1200), size=12):
        path.write_bytes(whole[:place] + b"?" + whole[place + 1 :])
        with suppress(InputError):  # anything else would reach the user as a traceback
            open_logger(path).read()


def test_a_tdms_file_written_channel_by_channel(tmp_path):
    with TdmsWriter(tmp_path / "log.tdms") as writer:
        for name, values in zip(RECORD.channels, RECORD.values.T, strict=True):
            writer.write_segment([ChannelObject("g", name, values.copy(), {"wf_increment": 1e-3})])
        writer.write_segment([ChannelObject("g", "warmth", np.ones(3), {"wf_increment": 1.0})])
    logger = open_logger(tmp_path / "log.tdms")
    np.testing.assert_array_equal(logger.read(), RECORD.values)
    assert "'warmth' has another rate" in logger.notes[0]


def test_uneven_looking_stamps_are_an_even_100_hz(logged):
    logger = logged([f'"2024-03-14 12:00:{second}"' for second in ("07.98", "07.99", "08", "08.01", "08.02")])
    assert (logger.rate, logger.read()[:, 0].tolist()) == (100, [0.5, 1.5, 2.5, 3.5, 4.5])


def test_a_file_cut_mid_row_says_so_and_invents_no_zeros(logged):
    logger = logged([0, 0.01, 0.02], ending="0.03")
    assert logger.read()[:, 0].tolist() == [0.5, 1.5, 2.5]
    assert logger.notes == ["the file is cut in the middle of line 5, which is left out"]


@pytest.mark.parametrize("rate", [200, 256, 512, 800, 1000, 1024, 1652, 2048])
def test_times_rounded_to_milliseconds_give_the_true_rate(logged, rate):
    logger = logged([f"{row / rate:.3f}" for row in range(3 * rate)])
    assert logger.rate == rate
    assert logger.read()[:, 0].tolist() == [row + 0.5 for row in range(3 * rate)]


@pytest.mark.parametrize(
    ("header", "times", "start"),
    [
        ("time (ms)", [0, 2, 4, 6], None),
        ("time", [0, 2, 4, 6], None),
        ("Time_s", [5, 5.002, 5.004, 5.006], None),
        ("time", ["23:59:59.996", "23:59:59.998", "00:00:00.000", "00:00:00.002"], None),
        ("time", [1710460799 + row / 500 for row in range(4)], START),
    ],
)
def test_ways_of_writing_500_hz(logged, header, times, start):
    logger = logged(times, header)
    assert (logger.rate, logger.start, len(logger.read())) == (500, start, 4)


def test_a_vendors_name_for_the_time(tmp_path):
    (tmp_path / "log.csv").write_text("Zeit [ms];a\n0;1,5\n4;2,5\n")
    logger = open_logger(tmp_path / "log.csv", time="zeit")
    assert (logger.rate, logger.channels) == (250, ("a",))


def test_missing_rows_become_gaps_and_repeated_ones_count_once(logged):
    rows = [*range(300), 299, *range(301, 500), *range(9000, 9100)]
    logger = logged([row / 100 for row in rows])
    assert logger.rate == 100
    assert np.flatnonzero(np.isfinite(logger.read())).tolist() == sorted(set(rows))
    assert [block.first for block in logger.blocks()] == [0, 9000]


@pytest.mark.parametrize(
    ("times", "header", "message"),
    [
        ([0, 0.01, 0.02, 0.01], "time", "line 5: the time runs backwards"),
        (np.cumsum(np.geomspace(1e-3, 2e-2, 200)), "time", "uneven"),
        (["2024-03-14 12:00:07"] * 50 + ["2024-03-14 12:00:08"] * 50, "time", "too coarse"),
        ([0, 1, 2], "time (furlongs)", "furlongs"),
        ([0, 1, 2], "b", "no column named `time`"),
        ([0, 1, 2], "a (g)", "'a' is given twice"),
    ],
)
def test_times_that_give_no_rate_are_refused(logged, times, header, message):
    with pytest.raises(InputError, match=message):
        logged(times, header)


def test_a_folder_stands_for_the_records_in_it(tmp_path):
    for name in ("b.CSV", "march/a.tdms", "map.toml", ".hidden.csv", "a.tdms_index"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert logger_files([tmp_path]) == [tmp_path / "b.CSV", tmp_path / "march/a.tdms"]


@pytest.mark.parametrize(
    ("name", "rate", "shape", "unit", "first"),
    [
        ("formats/raw1.tdms", 50_000, (2000, 7), "Volts", -0.18402661),
        ("formats/big_endian.tdms", 1000, (3500, 2), "", 0),
        ("formats/binary8byte.uff", 100, (250, 1), "g", 0),
        ("formats/time-history-not-all-columns-filled.uff", 20_000, (13, 1), "m/s²", -3.81956),
        ("formats/TestLogger_Hourly_1.dat", 1 / 3600, (3, 5), "Volts", 13.23),
        ("rdso/40km.txt", 250, (9180, 23), "mm", 9.67378),
        ("sentvid/events/2014-03-27-12-02-16-234.csv", 512, (1356, 16), "", -1.117775),
    ],
)
def test_other_peoples_files(shared_data, name, rate, shape, unit, first):
    logger = open_logger(shared_data / name)
    values = logger.read()
    assert (logger.rate, values.shape, logger.units[0]) == (pytest.approx(rate), shape, unit)
    assert np.isfinite(values).all()
    assert values[0, 0] == pytest.approx(first)


def test_a_frequency_response_is_no_record(shared_data):
    with pytest.raises(InputError, match="a frequency response, not a time record"):
        open_logger(shared_data / "formats/non_ascii_header.uff")
