"""Where the work runs: the choice of accelerator, the hosts of a cluster, and the CPU's cores."""

import ctypes
import os
import pickle
import socket
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from platform import libc_ver
from typing import TypeVar

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all
from threadpoolctl import threadpool_limits

from sim.errors import InputError
from trident_jax.progress import say

Item = TypeVar("Item")
Result = TypeVar("Result")

_BACKENDS = {"gpu": "cuda", "tpu": "tpu"}  # also the names of the install extras
_CLUSTER = ("TRIDENT_COORDINATOR", "TRIDENT_HOSTS", "TRIDENT_HOST")
_COMPILED_BYTES = 2**30
_MALLOC = {-3: 32 << 20, -1: 512 << 20, -2: 64 << 20}  # M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, M_TOP_PAD


def choose_platform(gpu: bool = False, tpu: bool = False) -> str:
    if gpu and tpu:
        raise InputError("--gpu and --tpu exclude each other. Give one of them.")
    return "gpu" if gpu else "tpu" if tpu else "cpu"


def use_hardware(gpu: bool = False, tpu: bool = False) -> None:
    """Select the devices and join the other hosts, if any. Call this before JAX's first computation.

    With neither flag JAX makes its own choice. With one, there is no falling back to the CPU.
    """
    platform = choose_platform(gpu, tpu)
    keep_compilations()
    _join_hosts()
    require_platform(platform)


def require_platform(platform: str) -> None:
    if platform == "cpu":
        return
    previous = jax.config.values["jax_platforms"]
    jax.config.update("jax_platforms", f"{_BACKENDS[platform]},cpu")  # modes are solved on the host
    try:
        found = jax.default_backend() == platform
    except (RuntimeError, AssertionError):
        found = False
    if not found:
        jax.config.update("jax_platforms", previous)
        raise InputError(
            f"--{platform}: JAX finds no {platform.upper()} here. Check the machine and its driver, and install the "
            f"support with `pip install 'trident-jax[{_BACKENDS[platform]}]'`; or leave out --{platform}."
        )
    say(f"Using {jax.device_count()} x {jax.devices()[0].device_kind} on {jax.process_count()} host(s).")


def _join_hosts() -> None:
    given = [os.environ.get(name, "") for name in _CLUSTER]
    if not any(given) or jax.distributed.is_initialized():
        return
    address, hosts, host = given
    name, _, port = address.rpartition(":")
    if not (name and port.isdigit() and hosts.isdigit() and host.isdigit() and int(host) < int(hosts)):
        raise InputError(
            "To run on several hosts, set TRIDENT_COORDINATOR to host 0's ADDRESS:PORT, TRIDENT_HOSTS to their number "
            f"and TRIDENT_HOST to this one's, from 0. They are {address!r}, {hosts!r} and {host!r}."
        )
    jax.distributed.initialize(
        address,
        int(hosts),
        int(host),
        coordinator_bind_address=address,  # or it listens on every interface
        cluster_detection_method="deactivate",
    )


def on_first_host(action: Callable[[], Result]) -> Result:
    """Run `action` on the first host alone. Every host returns its result or raises its error, so none waits."""
    if jax.process_count() == 1:
        return action()
    message = b""
    if jax.process_index() == 0:
        try:
            message = pickle.dumps((action(), None))
        except (InputError, OSError) as error:
            message = pickle.dumps((None, error))
    room = 1 << int(broadcast_one_to_all(np.int32(len(message)))).bit_length()  # few sizes, so few compilations
    received = broadcast_one_to_all(np.frombuffer(message.ljust(room), np.uint8))
    result, failure = pickle.loads(received.astype(np.uint8).tobytes())
    if failure:
        raise failure
    return result


def cache_folder(name: str) -> Path | None:
    """A private folder for what is only kept to save time, or None where none can be made."""
    with suppress(OSError, RuntimeError):
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trident"
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        (root / name).mkdir(exist_ok=True)
        return root / name if os.access(root / name, os.W_OK) else None
    return None


def keep_compilations() -> None:
    """Let later commands reuse what this one compiles."""
    if jax.config.values["jax_compilation_cache_dir"] is None and (
        folder := cache_folder(f"jax-{socket.gethostname()}")
    ):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _COMPILED_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        if jax.config.values["jax_logging_level"] == "NOTSET" and os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") == "1":
            # XLA logs a page of false "machine feature" errors for each CPU program that it loads. Its real errors
            # come as exceptions. The second update restores Python's logging, and leaves the native log quiet.
            jax.config.update("jax_logging_level", "CRITICAL")
            jax.config.update("jax_logging_level", "NOTSET")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For work on many small matrices, where more threads only spin. Also a decorator."""
    with threadpool_limits(1, "blas"):
        yield


def on_every_core(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map in order, on a thread a core, with BLAS held to one thread so that they do not compete."""
    _reuse_freed_memory()
    with one_blas_thread(), ThreadPoolExecutor(cores()) as pool:
        yield from pool.map(function, items)


@cache
def _reuse_freed_memory() -> None:
    """glibc hands large arrays back to the system, and faulting them in again takes a sixth of a big bridge's time."""
    if libc_ver()[0] == "glibc":
        for option, size in _MALLOC.items():
            ctypes.CDLL(None).mallopt(option, size)
