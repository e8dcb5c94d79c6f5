"""Interrupted, damaged and contested outputs. A failure is made at a chosen write, so that each test repeats."""

import errno
import os
import shutil
from collections import namedtuple

import pytest

from sim.errors import InputError
from trident_jax import traffic
from trident_jax.storage import locked
from trident_jax.traffic.site import answers
from trident_jax.traffic.standin import simulation


def content(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {path.relative_to(folder): path.read_bytes() for path in files}


def fill_disk(patch, syncs):
    """After `syncs` files."""
    left = iter(range(syncs))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    patch.setattr(os, "fsync", fsync)


@pytest.mark.parametrize("command", ["simulate", "waveform"])
def test_an_interrupted_export_is_not_read_and_a_damaged_one_is_named(tmp_path, simple, monkeypatch, command):
    module, export, records = {
        "simulate": (simulation, lambda out, **more: traffic.simulate(out, trucks=5, **more), "out/strain"),
        "waveform": (answers, lambda out, **more: traffic.waveform(simple.site, simple.wim, out, **more), "out"),
    }[command]
    write = module.write_records

    def interrupted(*arguments, **options):
        write(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module, "write_records", interrupted)
        export(tmp_path / "out")
    record = next((tmp_path / records).glob("*.csv"))
    for given in (record.parent, record):
        with pytest.raises(InputError, match=f"unfinished. Repeat `trident traffic {command}`"):
            traffic.truck(simple.site, given)
    for name in ("out", "out", "clean"):
        export(tmp_path / name)
    assert content(tmp_path / "out") == content(tmp_path / "clean")
    for damage in (lambda: record.write_text("time"), record.unlink):
        damage()
        with pytest.raises(InputError, match=f"{record.name}: missing, cut short or edited"):
            export(tmp_path / "out")
    export(tmp_path / "out", overwrite=True)
    assert content(tmp_path / "out") == content(tmp_path / "clean")


def test_waveforms_never_replace_measured_records(tmp_path, simple):
    strain = shutil.copytree(simple.strain, tmp_path / "strain")
    with pytest.raises(InputError, match="not a Trident folder of waveforms"):
        traffic.waveform(simple.site, simple.wim, strain, overwrite=True)
    assert content(strain) == content(simple.strain)


def test_a_full_disk_leaves_a_site_as_it_was(tmp_path, simple, span, monkeypatch):
    site = shutil.copytree(simple.site.folder, tmp_path / "site")
    later = span.write(tmp_path, span.trucks(3, seed=3, start="2021-06-01"))
    fill_disk(monkeypatch, syncs=1)
    with pytest.raises(OSError, match="No space"):
        traffic.add(site, *later)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(5000))
    with pytest.raises(InputError, match="B free"):
        traffic.calibrate(*later, site, overwrite=True)
    assert content(site) == content(simple.site.folder)


def test_a_report_is_replaced_whole_or_not_at_all(tmp_path, simple, span, monkeypatch):
    site = traffic.calibrate(*span.write(tmp_path, span.trucks(4)), tmp_path / "site")
    out = tmp_path / "out" / "report.html"
    traffic.write_report(simple.site, out)
    before = content(out.parent)
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*report-tables/\w"):
        fill_disk(patch, syncs=3)
        traffic.write_report(site, out, overwrite=True)
    with locked(out.parent / "report-tables"), pytest.raises(InputError, match="another command is writing"):
        traffic.write_report(site, out, overwrite=True)
    assert content(out.parent) == before
    traffic.write_report(site, out, overwrite=True)
    tables = {path.stem for path in content(out.parent / "report-tables")}
    assert tables == {"red-flags", "highest-peaks", "drift", "set-aside", "trucks"}  # none left of the clusters
