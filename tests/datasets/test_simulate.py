import json
import os
import socket
import subprocess
import sys
import time
import tracemalloc

import jax
import numpy as np
import pytest
import tensorstore as ts

from sim.errors import InputError
from trident_jax.cli import main
from trident_jax.datasets.dataset import Dataset
from trident_jax.datasets.simulate import simulate
from trident_jax.datasets.solve import read_sensors
from trident_jax.features.examples import mel_examples
from trident_jax.features.mel import MelSettings, mel_features
from trident_jax.features.mel_cache import mel_cache

PASSAGES = 400
OPTIONS = ["--conditions", "paper", "--passages", str(PASSAGES), "--rate", "250"]


def tensors(folder):
    """Read as anyone else would, without Trident."""
    (path,) = folder.glob("features/mel-*/mel")
    spec = {"driver": "zarr3", "kvstore": f"file://{path}", "fill_missing_data_reads": False}
    return ts.open(spec).result().read().result()


def start(out, **environment):
    command = [sys.executable, "-m", "trident_jax", "simulate", "--out", out, *OPTIONS]
    return subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True)


def run(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["simulate", *map(str, arguments)])
    return stopped.value.code


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return simulate(out=tmp_path_factory.mktemp("data"), conditions="paper", passages=PASSAGES, rate=250)


def test_stored_features_and_labels_belong_to_the_records(dataset):
    dataset = Dataset.open(dataset.folder)
    assert tensors(dataset.folder).shape == (PASSAGES, 9, 2, 2, 3, 15, 16)
    splits = [dataset.indices(split) for split in ("train", "validation", "test")]
    assert sorted(np.concatenate(splits)) == list(range(PASSAGES))
    inputs, labels = mel_examples(dataset, "test", MelSettings()).read(np.array([9, 2]))
    table = dataset.table()
    for row, index in enumerate(splits[2][[9, 2]]):
        measured = mel_features(dataset.recipe, [dataset.record(index)], MelSettings())[0]
        assert inputs["mel"][row] == pytest.approx(measured, abs=0.02)  # a step of float16
        assert set(np.flatnonzero(labels.loss[row])) == set(table["damaged_members"][index]) - {-1}
        assert (table["split"][index], table["state"][index], table["passage"][index]) == (2, index, index)


def test_another_data_sets_features_are_never_served(dataset):
    """As when `--overwrite` replaces a data set beside a training that still fills its cache."""
    ours, theirs = (dataset.recipe.model_copy(update={"passages": 3, "seed": seed}) for seed in (1, 2))
    folder = dataset.folder / "shared"
    first, second = (mel_cache(Dataset(folder, recipe), MelSettings()).read([0])["mel"] for recipe in (ours, theirs))
    assert not np.array_equal(first, second)


def test_the_default_is_field_with_features_left_for_later(tmp_path, capsys):
    assert run("--out", tmp_path, "--passages", 3, "--json") == 0
    said = capsys.readouterr()
    assert json.loads(said.out) == {"train": 1, "validation": 1, "test": 1, "duration_s": 3.5, "rate_hz": 1000}
    assert "synthetic fleet" in said.err
    assert Dataset.open(tmp_path).recipe.conditions == "field" and not (tmp_path / "features").exists()
    assert "other settings (fleet, seed)" in run("--out", tmp_path, "--passages", 3, "--seed", 1)
    assert Dataset.open(tmp_path).recipe.seed == 0


def test_repeating_the_command_mends_a_damaged_table(tmp_path):
    dataset = simulate(out=tmp_path, passages=3)
    speeds = dataset.table()["speed"]
    (tmp_path / "passages" / "speed" / "c.0").write_bytes(b"")
    with pytest.raises(InputError, match="cut short"):
        dataset.table()
    assert np.array_equal(simulate(out=tmp_path, passages=3).table()["speed"], speeds)


@pytest.mark.parametrize("flag", ["--gpu", "--tpu"])
def test_a_missing_accelerator_stops_the_command(tmp_path, flag):
    if jax.default_backend() != "cpu":
        pytest.skip("this machine has an accelerator")
    assert f"JAX finds no {flag[2:].upper()}" in run("--out", tmp_path / "data", flag)
    assert not (tmp_path / "data").exists()


def test_a_killed_run_resumes_on_four_devices_with_the_same_result(dataset, tmp_path):
    with start(tmp_path) as process:
        while not list(tmp_path.glob("features/*/mel/c.*0")):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        process.kill()
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("features/*/mel/c.*0")}
    with pytest.raises(InputError, match="unfinished"):
        Dataset.open(tmp_path)
    with start(tmp_path, JAX_NUM_CPU_DEVICES="4") as process:
        assert process.wait() == 0, process.stderr.read()
    assert np.array_equal(tensors(tmp_path), tensors(dataset.folder))
    assert kept == {path: path.stat().st_mtime_ns for path in kept}


def test_two_hosts_make_the_same_data_set(dataset, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        cluster = {"TRIDENT_COORDINATOR": f"127.0.0.1:{probe.getsockname()[1]}", "TRIDENT_HOSTS": "2"}
    with start(tmp_path, **cluster, TRIDENT_HOST="0") as first, start(tmp_path, **cluster, TRIDENT_HOST="1") as second:
        for host in (first, second):
            said = host.stderr.read()
            assert host.wait() == 0, said
    assert Dataset.open(tmp_path).recipe == dataset.recipe
    assert np.array_equal(tensors(tmp_path), tensors(dataset.folder))


def test_ten_times_the_passages_take_the_same_memory_and_no_compilation(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("trident_jax.hardware.cores", lambda: 2)
    compiled, peaks = read_sensors._cache_size(), []
    for passages in (200, 2000):
        tracemalloc.start()
        mel_cache(Dataset(tmp_path, dataset.recipe.model_copy(update={"passages": passages})), MelSettings())
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 10e6  # keeping the tensors would add 93 MB
    assert read_sensors._cache_size() == compiled
