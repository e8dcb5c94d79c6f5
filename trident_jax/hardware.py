"""This machine's cores and memory. Nothing here imports JAX; `devices` is JAX's side."""

import ctypes
import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from platform import libc_ver
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

_GLIBC = libc_ver()[0] == "glibc"
_MALLOC = {-3: 32 << 20, -1: 512 << 20, -2: 64 << 20}  # M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, M_TOP_PAD


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory() -> float:
    """This machine's, in bytes; infinite where the system does not tell."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf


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


def return_freed_memory() -> None:
    """What `_reuse_freed_memory` keeps is kept for each thread, which adds up to gigabytes after large work."""
    if _GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


@cache
def _reuse_freed_memory() -> None:
    """glibc hands large arrays back to the system, and faulting them in again takes a sixth of a big bridge's time."""
    if _GLIBC:
        for option, size in _MALLOC.items():
            ctypes.CDLL(None).mallopt(option, size)
