"""Stored folders and files under kills, full disks and second writers."""

import errno
import os

import pytest

from sim.errors import InputError
from trident_jax.storage import MANIFEST, Format, replacing, require_new

THING = Format("thing", 1, "trident thing")


def test_a_folder_is_resumed_and_never_replaced_unasked(tmp_path):
    with pytest.raises(KeyboardInterrupt), THING.create(tmp_path, {"size": 1}):
        (tmp_path / "half").touch()
        with pytest.raises(InputError, match="another command"), THING.create(tmp_path, {"size": 1}):
            pass
        raise KeyboardInterrupt
    for expected in (True, False):
        with THING.create(tmp_path, {"size": 1}) as work_is_left:
            assert work_is_left is expected
    with pytest.raises(InputError, match=r"other settings \(size\)"), THING.create(tmp_path, {"size": 2}):
        pass
    assert (tmp_path / "half").exists()
    with THING.create(tmp_path, {"size": 2}, overwrite=True):
        assert not (tmp_path / "half").exists()
    assert THING.open(tmp_path) == {"size": 2}


def test_a_users_own_folder_is_not_overwritten_even_when_asked(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="not a Trident thing"), THING.create(tmp_path, {}, overwrite=True):
        pass
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_a_full_disk_leaves_the_old_file_and_names_it(tmp_path):
    (tmp_path / "report.html").write_text("old")
    with pytest.raises(OSError, match=r"report\.html"), replacing(tmp_path / "report.html") as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_repeating_an_interrupted_overwrite_keeps_its_progress(tmp_path):
    with THING.create(tmp_path, {"size": 1}):
        (tmp_path / "old").touch()
    with pytest.raises(KeyboardInterrupt), THING.create(tmp_path, {"size": 1}, overwrite=True):
        (tmp_path / "half").touch()
        (tmp_path / ".partial-0.json").touch()
        raise KeyboardInterrupt
    with THING.create(tmp_path, {"size": 1}, overwrite=True):
        assert {file.name for file in tmp_path.iterdir()} - {".lock"} == {MANIFEST, "half"}


def test_a_folder_that_never_got_started_takes_other_settings(tmp_path):
    with pytest.raises(InputError, match="too large"), THING.create(tmp_path, {"size": 9}):
        raise InputError("too large")
    with THING.create(tmp_path, {"size": 1}) as work_is_left:
        assert work_is_left


@pytest.mark.parametrize("text", ["", "[]", '{"kind": "thing", "format": "1"}', '{"kind": "thing", "format": 1}'])
def test_a_damaged_manifest_is_refused_by_name(tmp_path, text):
    (tmp_path / MANIFEST).write_text(text)
    with pytest.raises(InputError, match=r"trident\.json: damaged"):
        THING.open(tmp_path)


@pytest.mark.parametrize("links", [True, False])
def test_of_two_writers_of_a_new_file_the_first_to_finish_is_kept(tmp_path, monkeypatch, links):
    def unsupported(*_):
        raise OSError(errno.EPERM, "as on FAT")

    if not links:
        monkeypatch.setattr(os, "link", unsupported)
    with pytest.raises(InputError, match="already exists"), replacing(tmp_path / "a.csv", overwrite=False) as slow:
        slow.write_text("slow")
        with replacing(tmp_path / "a.csv", overwrite=False) as fast:
            fast.write_text("fast")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["fast"]


def test_a_folder_is_no_file_to_overwrite(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        require_new(tmp_path, overwrite=True)
