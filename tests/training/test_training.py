"""Training a narrow network on a small data set: devices, kills, stopping, stored runs and the commands."""

import json
import os
import re
import runpy
import shutil
import signal
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from flax import nnx

from sim.errors import InputError
from trident_jax.cli import main
from trident_jax.datasets.simulate import simulate
from trident_jax.networks.paper import PaperDesign
from trident_jax.storage import locked
from trident_jax.training import trainer
from trident_jax.training.evaluation import evaluate
from trident_jax.training.metrics import score
from trident_jax.training.run import Run
from trident_jax.training.train import train
from trident_jax.tuning.study import STUDY, Study, Trial

WORKER = Path(__file__).with_name("worker.py")
SETTINGS = runpy.run_path(str(WORKER))["SETTINGS"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("training")


@pytest.fixture(scope="module")
def dataset(folder):
    dataset = simulate(out=folder / "data", conditions="paper", passages=208, rate=250)
    assert 19 * 6 < len(dataset.indices("train")) < 20 * 6
    return dataset


@pytest.fixture(scope="module")
def run(dataset, folder):
    assert jax.device_count() == 1
    return train(dataset, folder / "run", **SETTINGS)


@pytest.fixture(scope="module")
def killed(dataset, folder):
    """Killed in its second epoch, between writing a checkpoint's arrays and recording them."""
    worker = start(dataset, 4, folder / "killed")
    worker.communicate()
    assert worker.returncode == -signal.SIGKILL
    assert json.loads((folder / "killed/checkpoints/position.json").read_text())["step"] == 36
    return folder / "killed"


def start(dataset, kill, *runs, devices=1, **environment):
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu", **environment}
    command = [sys.executable, WORKER, dataset.folder, str(kill), *runs]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def shares_read(worker):
    printed = worker.communicate()[0]
    assert worker.returncode == 0
    return printed.splitlines()[-1]


def losses(run):
    return [(epoch.training_loss, epoch.validation_loss) for epoch in run.history]


def assert_same(folder, run, tolerance):
    other = Run.open(folder)
    np.testing.assert_allclose(losses(other), losses(run), rtol=tolerance)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance), other.weights, run.weights
    )


def test_resuming_after_a_kill_gives_the_same_bits(dataset, run, killed, tmp_path, capsys):
    copy = shutil.copytree(killed, tmp_path / "run")
    with pytest.raises(InputError, match="unfinished"):
        Run.open(copy)
    train(dataset, copy, **SETTINGS)
    assert "Resuming at step 36" in capsys.readouterr().err
    assert_same(copy, run, 0)
    assert {entry.name for entry in copy.glob("[!.]*")} == {"trident.json", "results.json", "weights"}


# 40 steps move a weight by about 0.01; the sums of other devices differ only in their rounding.
def test_four_devices_train_and_resume_as_one(dataset, run, killed, tmp_path):
    runs = tmp_path / "new", shutil.copytree(killed, tmp_path / "resumed")
    assert shares_read(start(dataset, 0, *runs, devices=4)) == "(4, 2)"
    for other in runs:
        assert_same(other, run, 5e-5)


def test_two_processes_train_and_resume_as_one(dataset, run, killed, tmp_path):
    runs = tmp_path / "new", shutil.copytree(killed, tmp_path / "resumed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = {"TRIDENT_COORDINATOR": f"127.0.0.1:{free.getsockname()[1]}", "TRIDENT_HOSTS": "2"}
    hosts = [start(dataset, 0, *runs, TRIDENT_HOST=str(host), **cluster) for host in range(2)]
    assert [shares_read(host) for host in hosts] == ["(1, 3)", "(1, 3)"]
    for other in runs:
        assert_same(other, run, 5e-5)


def test_it_learns(dataset, tmp_path):
    run = train(dataset, tmp_path, **SETTINGS | {"epochs": 25, "patience": 25, "learning_rate": 0.02, "decay": 1})
    assert run.history[-1].training_loss < 0.7 * run.history[0].training_loss
    assert np.mean([epoch.validation_nagma for epoch in run.history[-10:]]) > 60  # guessing scores 50 at best


def test_early_stopping_keeps_the_lowest_validation_loss(dataset, run, tmp_path, monkeypatch):
    scripted, reported = iter([5, 3, 4, 3.5, 3.1, 1]), []
    monkeypatch.setattr(trainer, "mean_loss", lambda *_: next(scripted))
    stopped = train(dataset, tmp_path, on_epoch=reported.append, **SETTINGS | {"epochs": None})
    assert (stopped.stopped_by, stopped.best_epoch, len(stopped.history)) == ("early stopping", 2, 5)
    assert tuple(reported) == stopped.history
    assert run.best_epoch == 2
    jax.tree.map(np.testing.assert_array_equal, stopped.weights, run.weights)


def test_a_time_cap_ends_with_a_whole_run(dataset, tmp_path):
    run = train(dataset, tmp_path, minutes=1e-9, **SETTINGS)
    assert (run.stopped_by, [epoch.steps for epoch in run.history]) == ("time cap", [16])


def test_l2_shrinks_the_weights(dataset, run, tmp_path):
    shrunk = train(dataset, tmp_path, l2=10, **SETTINGS)
    start = run.design.build(run.recipe, nnx.Rngs(0))
    before, after = (np.abs(network.kernel[...]).mean() for network in (start, shrunk.network))
    steps = np.arange(shrunk.history[shrunk.best_epoch - 1].steps)
    assert before - after == pytest.approx(run.hyperparameters.rate_at(steps).sum(), rel=0.1)  # as Adam steps by sign


def test_divergence_is_reported_and_is_no_run(dataset, tmp_path):
    with pytest.raises(trainer.DivergedError, match=r"diverged by step \d+.*--learning-rate"):
        train(dataset, tmp_path, learning_rate=1e30, **SETTINGS)
    with pytest.raises(InputError, match="unfinished"):
        Run.open(tmp_path)


def test_late_divergence_keeps_the_best_epoch(dataset, tmp_path, monkeypatch):
    scripted = iter([1, np.nan])
    monkeypatch.setattr(trainer, "mean_loss", lambda *_: next(scripted))
    run = train(dataset, tmp_path, **SETTINGS)
    assert (run.stopped_by, len(run.history)) == ("divergence", 1)


def test_padding_changes_no_answer_and_no_score(dataset, run):
    examples = run.design.examples(dataset, "test")
    assert len(examples) % 6
    inputs, labels = examples.read(np.arange(len(examples)))
    alone = [run.findings({"mel": mel[None]}) for mel in inputs["mel"]]
    alone = jax.tree.map(lambda *rows: np.concatenate(rows), *alone)
    for together in (run.findings(inputs), run.examine(examples)[0]):
        np.testing.assert_allclose(together.node_probability, alone.node_probability, atol=1e-6)
    assert evaluate(run, dataset, ["test"])["test"] == score(alone, labels)


def test_records_give_their_stored_features_findings(dataset, run):
    inputs, _ = run.design.examples(dataset, "test").read(np.arange(2))
    pooled = run.assess([dataset.record(index) for index in dataset.indices("test")[:2]])
    expected = jax.nn.sigmoid(run.predict(inputs).node_logits.mean(axis=0))
    np.testing.assert_allclose(pooled.node_probability[0], expected, atol=2e-3)  # the features are float16
    with pytest.raises(InputError, match="not finite"):
        run.findings({"mel": np.full_like(inputs["mel"], np.nan)})


def test_a_finished_run_is_kept(dataset, run, tmp_path):
    copy = shutil.copytree(run.folder, tmp_path / "run")
    assert train(dataset, copy, **SETTINGS).history == run.history
    with pytest.raises(InputError, match="other settings"):
        train(dataset, copy, seed=1, **SETTINGS)
    with locked(copy), pytest.raises(InputError, match="another command"):
        train(dataset, copy, overwrite=True, **SETTINGS)
    assert losses(train(dataset, copy, seed=1, overwrite=True, **SETTINGS)) != losses(run)


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def garble(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(("fault", "files"), [(Path.unlink, "."), (cut, "."), (garble, "weights")])
def test_a_damaged_file_is_refused(run, tmp_path, fault, files):
    files = [path for path in (run.folder / files).rglob("[!.]*") if path.is_file()]
    assert len(files) > 4
    for i, file in enumerate(files):
        copy = shutil.copytree(run.folder, tmp_path / str(i))
        fault(copy / file.relative_to(run.folder))
        with pytest.raises(InputError, match=re.escape(str(copy))):
            Run.open(copy)


@pytest.mark.parametrize("file", ["position.json", "36/manifest.ocdbt"])
def test_a_damaged_checkpoint_starts_again_to_the_same_bits(dataset, run, killed, tmp_path, capsys, file):
    cut(shutil.copytree(killed, tmp_path / "run") / "checkpoints" / file)
    assert_same(train(dataset, tmp_path / "run", **SETTINGS), run, 0)
    assert "training starts again" in capsys.readouterr().err


def test_a_study_discards_only_what_it_needs_and_cannot_read(run, tmp_path):
    study = Study(tmp_path)
    trials = [Trial(number=n, point=(), hyperparameters={}, outcome="finished", nagma=10 * n) for n in (1, 2, 3, 4)]
    with STUDY.create(tmp_path, {"trials": 4}):
        for trial in trials:
            study.record(trial)
            shutil.copytree(run.folder, study.run_of(trial))
        study.keep_best(study.best)
    shutil.rmtree(study.run_of(trials[0]))  # to save space
    (tmp_path / "trials" / "trial-002.json").unlink()
    with pytest.raises(InputError, match="a trial is missing"):
        Study.open(tmp_path)
    for file in ("trials/trial-003.json", "trials/trial-003/results.json", "trials/trial-004/weights/_METADATA"):
        cut(tmp_path / file)
    study.discard_damage()
    assert [trial.number for trial in study.ended] == [1, 4]
    assert {folder.name for folder in tmp_path.glob("trials/*/")} == {"trial-002", "trial-004"}
    cut(study.best_run / "trident.json")
    study.discard_damage()
    assert [trial.number for trial in study.ended] == [1]
    with pytest.raises(InputError, match="no best run yet"):
        Run.open(tmp_path)


def test_a_network_too_large_for_memory_is_refused_before_it_is_built(dataset, tmp_path):
    with pytest.raises(InputError, match=r"needs over \d{3} GB"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "memory", lambda: 64e9)
        train(dataset, tmp_path, PaperDesign(widths=(4096,) * 32))


def test_a_full_disk_loses_nothing(dataset, run, killed, tmp_path, monkeypatch):
    copy = shutil.copytree(killed, tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
        with pytest.raises(InputError, match="Free some space"):
            train(dataset, copy, **SETTINGS)
    assert_same(train(dataset, copy, **SETTINGS), run, 0)


def test_another_bridges_data_is_refused(dataset, run):
    other = replace(dataset, recipe=dataset.recipe.model_copy(update={"rate": 500}))
    with pytest.raises(InputError, match="sampling rate"):
        evaluate(run, other)


def test_the_commands(dataset, tmp_path, capsys):
    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code or capsys.readouterr().out

    training = ("train", dataset.folder, "--out", tmp_path, "--model=paper", "--hidden=2", "--widths=4,3", "--epochs")
    assert "epochs: Input should be greater" in command(*training, 0)
    assert "Add --model paper" in command(*training[:4], "--hidden=2")
    assert command(*training, 1) == ""
    assert Run.open(tmp_path).design.widths == (4, 3)
    scores = json.loads(command("evaluate", tmp_path, dataset.folder, "--json"))
    assert sum(scores[split]["passages"] for split in ("train", "validation", "test")) == 208
    assert scores["validation"]["nagma"] == Run.open(tmp_path).history[0].validation_nagma
    assert f"{scores['test']['nagma']:.2f}" in command("evaluate", tmp_path, dataset.folder)
    assert "is a data set, but a run is needed" in command("evaluate", dataset.folder, tmp_path)


def test_unknown_names_are_refused(dataset, tmp_path):
    with pytest.raises(InputError, match="no network is called 'Paper'"):
        train(dataset, tmp_path, "Paper")
    with pytest.raises(InputError, match="rate: unknown key"):
        train(dataset, tmp_path, PaperDesign(), rate=0.1)
