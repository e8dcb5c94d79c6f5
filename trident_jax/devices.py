"""JAX's side of the hardware: the choice of accelerator, the hosts of a cluster, and compiled programs."""

import os
import pickle
import socket
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all

from sim.errors import InputError
from trident_jax.hardware import cores
from trident_jax.progress import say
from trident_jax.user_cache import cache_folder

Result = TypeVar("Result")

_BACKENDS = {"gpu": "cuda", "tpu": "tpu"}  # also the names of the install extras
_CLUSTER = ("TRIDENT_COORDINATOR", "TRIDENT_HOSTS", "TRIDENT_HOST")
_COMPILED_BYTES = 2**30
# Cores work faster on their own halves of a batch than together on each operation. But every device repeats the
# optimiser's update, so further cores are left to XLA's threads.
_CPU_DEVICES = 2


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


def use_devices(gpu: bool = False, tpu: bool = False) -> None:
    """`use_hardware`, with the CPU split into two devices unless the user has given JAX a number."""
    flagged = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if jax.config.values["jax_num_cpu_devices"] < 0 and not flagged:
        with suppress(RuntimeError):  # JAX has started already, and its devices stand
            jax.config.update("jax_num_cpu_devices", min(_CPU_DEVICES, cores()))
    use_hardware(gpu=gpu, tpu=tpu)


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


def keep_compilations() -> None:
    """Let later commands reuse what this one compiles."""
    if jax.config.values["jax_compilation_cache_dir"] is None and (
        folder := cache_folder(f"jax-{socket.gethostname()}")
    ):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _COMPILED_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        _empty_when_damaged(folder)
        if jax.config.values["jax_logging_level"] == "NOTSET" and os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") == "1":
            # XLA logs a page of false "machine feature" errors for each CPU program that it loads. Its real errors
            # come as exceptions. The second update restores Python's logging, and leaves the native log quiet.
            jax.config.update("jax_logging_level", "CRITICAL")
            jax.config.update("jax_logging_level", "NOTSET")


def _empty_when_damaged(folder: Path) -> None:
    """JAX writes its cache in place. After a kill or a full disk it would warn, and compile again, for ever."""
    show = warnings.showwarning

    def empty_or_show(message: Warning | str, *arguments: Any, **options: Any) -> None:
        if "persistent compilation cache entry" not in str(message):
            return show(message, *arguments, **options)
        with suppress(OSError):
            for entry in folder.glob("[!.]*"):
                entry.unlink(missing_ok=True)

    warnings.showwarning = empty_or_show
