"""Real searches on a real Ray, which is only ever started on loopback and with a private home."""

import secrets
import socket
import subprocess
import sys

import psutil
import pytest
import ray

from sim.errors import InputError
from trident_jax.datasets.simulate import simulate
from trident_jax.networks.paper import PaperDesign
from trident_jax.training.evaluation import evaluate
from trident_jax.tuning import cluster
from trident_jax.tuning import search as tuning
from trident_jax.tuning.space import decode
from trident_jax.tuning.study import Study, Trial
from trident_jax.tuning.tune import tune

TINY = PaperDesign(hidden=2, widths=(2,))
SEARCH = {"trials": 3, "epochs": 1, "batch": 16}
# Unlike `ray.init`, `ray start --head` and `ray.cluster_utils` report to Ray's makers that statistics are off.
TWO_NODES = """
import sys, ray
from ray._private.node import Node
from ray._private.parameter import RayParams

size = {"num_cpus": 1, "object_store_memory": 10**8}
ray.init(address="local", include_dashboard=False, **size)
address = ray.get_runtime_context().gcs_address
ports = {"dashboard_agent_listen_port": 0, "min_worker_port": 0, "max_worker_port": 0}
second = Node(RayParams(gcs_address=address, node_ip_address="127.0.0.1", **size, **ports), head=False)
print(address, flush=True)
sys.stdin.read()
second.kill_all_processes(check_alive=False)
"""


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return simulate(out=tmp_path_factory.mktemp("data"), conditions="paper", passages=100, rate=100)


@pytest.fixture
def silent_address():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_a_local_search_stays_on_loopback_resumes_and_outlives_a_divergence(
    dataset, tmp_path, silent_address, monkeypatch, capsys
):
    with pytest.raises(InputError, match="no Ray answers there"):
        tune(dataset, tmp_path, TINY, address=silent_address, **SEARCH)
    with pytest.raises(InputError, match="unfinished"):
        Study.open(tmp_path)
    Study(tmp_path).record(
        Trial(number=1, point=[0.5] * 6, hyperparameters=decode([0.5] * 6, {}) | {"learning_rate": 1e35})
    )
    addresses, search = set(), tuning.search

    def search_and_look(*arguments):
        search(*arguments)
        for process in psutil.Process().children(recursive=True):
            addresses.update(end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end)

    monkeypatch.setattr(tuning, "search", search_and_look)
    study = tune(dataset, tmp_path, TINY, **SEARCH)
    said = capsys.readouterr()
    assert addresses and addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert "Ray dashboard: http://127.0.0.1:" in said.err and not said.out
    assert [trial.outcome for trial in study.trials] == ["diverged", "finished", "finished"]
    score = evaluate(study.best_run, dataset, ["validation"])["validation"]["nagma"]
    assert score == pytest.approx(max(trial.score for trial in study.trials), abs=1e-6)
    assert b"validation_nagma" in next(study.logs_of(study.best).glob("events.out.tfevents.*")).read_bytes()
    assert (tmp_path / "search.png").exists()
    (study.best_run / "results.json").unlink()
    assert tune(dataset, tmp_path, TINY, address=silent_address, **SEARCH).trials == study.trials  # needs no Ray
    assert (study.best_run / "results.json").exists()


def test_a_search_through_an_address_runs_on_both_nodes(dataset, tmp_path, monkeypatch):
    for name, value in cluster.private_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    command = [sys.executable, "-c", TWO_NODES]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as nodes:
        address = nodes.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        shares = []
        monkeypatch.setattr(tuning, "share_out", lambda *given: shares.append(cluster.share_out(*given)) or shares[-1])
        study = tune(dataset, tmp_path / "study", TINY, address=address, **SEARCH)
    assert shares == [({"CPU": 1}, 2)]
    assert [trial.outcome for trial in study.trials] == ["finished"] * 3
    assert (study.best_run / "trident.json").exists()


@pytest.mark.parametrize(
    ("nodes", "platform", "parallel", "share"),
    [
        ([{"CPU": 8}, {"CPU": 32, "GPU": 4}, {"CPU": 12, "GPU": 2}], "gpu", None, ({"CPU": 6, "GPU": 1}, 6)),
        ([{"CPU": 16, "GPU": 4}], "cpu", 2, ({"CPU": 4, "GPU": 1}, 2)),
        ([{"CPU": 96, "TPU": 4}], "tpu", None, ({"CPU": 24, "TPU": 1}, 4)),
        ([{}, {"CPU": 8}, {"CPU": 8}], "cpu", 4, ({"CPU": 4}, 4)),
    ],
)
def test_each_trial_gets_its_own_accelerator(monkeypatch, nodes, platform, parallel, share):
    monkeypatch.setattr(ray, "nodes", lambda: [{"Alive": True, "Resources": node} for node in nodes])
    assert cluster.share_out(platform, parallel) == share
    with pytest.raises(InputError, match="Ray finds no"):
        cluster.share_out("gpu" if platform == "tpu" else "tpu", None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials": 0}, "--trials"),
        ({"parallel": 0}, "--parallel"),
        ({"gamma": 2}, "the search chooses"),
        ({"epochs": 0}, "epochs"),
        ({"gpu": True, "tpu": True}, "exclude each other"),
        ({"address": "ray://head"}, "HOST:PORT"),
    ],
)
def test_mistakes_are_refused_before_ray_starts(dataset, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        tune(dataset, tmp_path, TINY, **options)
