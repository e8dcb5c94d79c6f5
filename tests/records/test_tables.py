import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim.errors import InputError
from trident_jax.tables import read_table, stream_table, write_table

CLEAN = "id,mass,share\n007,1234.5,0.25\nb c,2.5,-0.5\nd,3.25,1.5\n"


@pytest.fixture
def table(tmp_path):
    def read(text):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / "t.csv")

    return read


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (CLEAN, [2, 3, 4]),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), [2, 3, 4]),
        (CLEAN.replace("\n", "\r").rstrip(), [2, 3, 4]),
        (CLEAN.replace(",", "\t"), [2, 3, 4]),
        (CLEAN.replace(",", " , "), [2, 3, 4]),
        (CLEAN.replace(",", ";").replace(".", ","), [2, 3, 4]),
        ('id;mass;share\n007;1.234,5;0,25\nb c;2,5;−0,5\n"d";3,25;1,5e0\n', [2, 3, 4]),
        (CLEAN.replace("1234.5", '"1,234.5"'), [2, 3, 4]),
        (CLEAN.replace("\n", ",\n") + ",,,\n,,,\n", [2, 3, 4]),
        ("North bridge, March, final\nRate,1000\n\n" + CLEAN, [5, 6, 7]),
        ("sep=,\n" + CLEAN.replace("\nb", "\n  \n\nb"), [3, 6, 7]),
        (CLEAN.replace("\n007", "\n-,kg,-\n007"), [3, 4, 5]),
        (CLEAN.replace("\nb", "\nid,mass,share\nb"), [2, 4, 5]),
    ],
)
def test_a_file_as_users_save_it_gives_the_clean_values(table, text, lines):
    read = table(text)
    assert read.columns == ("id", "mass", "share")
    assert read.text("id") == ["007", "b c", "d"]
    assert read.numbers("mass").tolist() == [1234.5, 2.5, 3.25]
    assert read.numbers("share").tolist() == [0.25, -0.5, 1.5]
    assert read.lines.tolist() == lines


def test_aligned_columns_keep_their_units(table):
    read = table("  time   A.z (g)\n  0.0    1.5\n  0.5   -2.5\n")
    assert read.numbers("A.z (g)").tolist() == [1.5, -2.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("id,mass\n", "no row of column names"),
        ("1,2\n3,4\n", "no row of column names"),
        ("mass,id,mass\n1,a,2\n", "'mass' is given twice"),
        ("id,mass\na,1.5\nb,2.5\nc,2,5\n", "line 4: 3 cells under 2"),
        ("id,mass\na,1.5\n\nb,heavy\n", "line 4, column 'mass': 'heavy' is not a number"),
        ("id,mass\na,1.5\nb,inf\n", "line 3"),
        ("id;mass\na;1.234\nb;2.500\n", "line 2.*decimal mark or a thousands"),
        ('id,mass\na,"1,234"\n', "decimal mark or a thousands"),
        pytest.param("a," * 5001 + "\n" + "1," * 5001, "5,002 columns, and the limit is 5,000", id="wide"),
        ("id,mass\né,1.5\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(table, text, message):
    with pytest.raises(InputError, match=message):
        table(text).numbers("mass")


@pytest.mark.parametrize("ending", ["e,4", "e,4.5,", "e,4\0\0\0"])
def test_a_row_that_the_end_of_the_file_cuts_is_left_out(table, ending):
    read = table(CLEAN + ending)
    assert (len(read), read.cut_line) == (3, 5)


@pytest.mark.parametrize(
    "stamp",
    [
        "2024-03-14T13:05:07.5",
        "2024/03/14 13:05:07.500",
        "14.03.2024 13:05:07,5",
        "3/14/2024 1:05:07.5 PM",
        "14 Mar 2024 13:05:07.5",
        "2024-03-14 15:05:07.5+02:00",
    ],
)
def test_time_stamps(table, stamp):
    assert table(f"time;a\n{stamp};1\n").times("time")[0] == np.datetime64("2024-03-14T13:05:07.5")


def test_a_date_that_could_be_either_waits_for_the_user(table):
    read = table("date,time,a\n01/02/2024,10:00,1\n")
    with pytest.raises(InputError, match=r"01/02/2024.*--dates"):
        read.times("time")
    assert read.times("time", "day-first")[0] == np.datetime64("2024-02-01T10:00")
    assert read.times("time", "month-first")[0] == np.datetime64("2024-01-02T10:00")


def test_blocks_join_up_with_their_lines(tmp_path):
    (tmp_path / "t.csv").write_text("Title\na,b\n" + "".join(f"{i},0.5\n" + "\n" * (i == 70) for i in range(200)))
    blocks = list(stream_table(tmp_path / "t.csv", block=300))
    assert len(blocks) > 3
    assert np.concatenate([block.numbers("a") for block in blocks]).tolist() == list(range(200))
    assert np.concatenate([block.lines for block in blocks]).tolist() == [*range(3, 74), *range(75, 204)]


def test_written_text_is_no_formula_and_reads_back(tmp_path):
    names = ["=1+1", "@x", "-a", 'say "hi",\nthen go']
    write_table(tmp_path / "t.csv", {"id": names, "value": [-1.5, np.nan, None, 2]})
    with (tmp_path / "t.csv").open(newline="") as file:
        assert [row[0][0] for row in csv.reader(file)] == ["i", "'", "'", "'", "s"]
    read = read_table(tmp_path / "t.csv")
    assert read.text("id") == names
    np.testing.assert_array_equal(read.numbers("value"), [-1.5, np.nan, np.nan, 2])


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 2), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("|", "."), ("  ", ".")]),
    st.sampled_from(["", "A title\n", "Exported by: me, today\n\n"]),
)
def test_any_numbers_survive_any_dialect(tmp_path_factory, rows, dialect, title):
    delimiter, mark = dialect
    body = "".join(delimiter.join(f"{value:.17e}".replace(".", mark) for value in row) + "\n" for row in rows)
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    path.write_text(f"{title}a{delimiter}b\n{body}")
    read = read_table(path)
    assert list(zip(read.numbers("a"), read.numbers("b"), strict=True)) == rows
