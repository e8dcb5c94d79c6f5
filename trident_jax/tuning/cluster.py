"""Start a private Ray on this machine or join a cluster, and share its hardware out among trials."""

import logging
import os
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sim.errors import InputError
from trident_jax.hardware import cores
from trident_jax.progress import say

_OBJECT_STORE_BYTES = 200_000_000  # trials read their data from disk
_TUNE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # each trial writes its own log, which outlives a kill
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}


class Share(NamedTuple):
    """What each trial is given, and how many run at once."""

    resources: dict[str, float]
    parallel: int


def private_environment(home: Path) -> dict[str, str]:
    """Variables that keep Ray's processes on loopback and away from cloud metadata addresses.

    Ray asks those addresses which cloud it is on, even with usage statistics off, unless its home holds this file.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),  # these two stay in the real home
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_worker_niceness": "0",  # or any other work on the machine starves the trials
    }


@contextmanager
def connected(address: str | None, dashboard: bool = True) -> Iterator[Any]:
    """Yield Ray's context, on the cluster at `address`, or on a Ray of our own that ends with the block."""
    if ray.is_initialized():
        raise InputError("This process is already connected to Ray. Call ray.shutdown(), and give its address instead.")
    with ExitStack() as stack:
        stack.enter_context(_environment(_TUNE_ENVIRONMENT))
        # Ray remembers the first token that a process reads, and each private Ray has its own.
        AuthenticationTokenLoader.instance().reset_cache()
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)
        options: dict[str, Any] = {"address": address}
        if address is None or _reach(address):
            # Ray reads RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER on import, which has already happened in this process.
            stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
            ray_constants.ENABLE_RAY_CLUSTER = False
        if address is None:
            # Ray's sockets live here, and a socket's path must be short.
            home = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True)
            )
            stack.enter_context(_environment(private_environment(Path(home))))
            options = {
                "address": "local",
                "num_cpus": cores(),
                "object_store_memory": _OBJECT_STORE_BYTES,
                "include_dashboard": dashboard,
                "dashboard_host": "127.0.0.1",
                "_temp_dir": home,
            }
        stack.callback(ray.shutdown)
        try:
            context = ray.init(**options, log_to_driver=False, logging_level=logging.ERROR)
        except ConnectionError as error:
            raise InputError(f"--address {address}: cannot join Ray: {error}") from None
        if context.dashboard_url:
            token = Path.home() / ".ray" / "auth_token"
            say(f"Ray dashboard: http://{context.dashboard_url}" + token.exists() * f" (its token is in {token})")
        yield context


def share_out(platform: str, parallel: int | None) -> Share:
    """An accelerator to each trial where there are any; otherwise a node, unless more are to run at once."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    if not nodes:
        raise InputError("--address: that cluster has no CPUs to run trials on. Add a worker node.")
    kinds = ("GPU", "TPU") if platform == "cpu" else (platform.upper(),)
    kind = next((kind for kind in kinds if any(node.get(kind) for node in nodes)), None)
    if kind is None and platform != "cpu":
        raise InputError(
            f"--{platform}: Ray finds no {platform.upper()}. Check the machines and their drivers, give the --address "
            f"of a cluster that has one, or leave out --{platform}."
        )
    if kind is not None:
        nodes = [node for node in nodes if node.get(kind)]
        count = int(sum(node[kind] for node in nodes))
        cpus = min(node["CPU"] / node[kind] for node in nodes)
        return Share({"CPU": int(cpus), kind: 1}, min(parallel or count, count))
    parallel = parallel or len(nodes)
    cpus = max(1, int(min(node["CPU"] for node in nodes)) // -(-parallel // len(nodes)))
    return Share({"CPU": cpus}, min(parallel, int(sum(node["CPU"] // cpus for node in nodes))))


def require_shared(*files: Path) -> None:
    """Refuse a cluster in which a node cannot see these files."""
    unseen = ray.remote(num_cpus=0)(lambda: [file.parent for file in files if not file.exists()])
    for node in ray.nodes():
        if node["Alive"] and node["Resources"].get("CPU"):
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            if folders := ray.get(unseen.options(scheduling_strategy=there).remote()):
                raise InputError(
                    f"{folders[0]}: the Ray node {node['NodeManagerAddress']} cannot see this folder. "
                    "Keep it on storage that every node mounts at the same path."
                )


def _reach(address: str) -> bool:
    """Whether `address` is on loopback. One that does not answer is refused now, where Ray would retry for minutes."""
    if address == "auto":
        return False
    host, _, port = address.rpartition(":")
    if "/" in host or not (host and port.isdigit() and int(port) < 2**16):
        raise InputError(f"--address {address}: give the head node as HOST:PORT, as `ray start` prints it, or `auto`.")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), timeout=10) as connection:
            return connection.getpeername()[0].startswith(("127.", "::1"))
    except OSError as error:
        raise InputError(f"--address {address}: no Ray answers there ({error}). Check it with `ray status`.") from None


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
