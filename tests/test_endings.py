"""Commands that cannot finish end in one message, and damaged compiled programs are no reason to."""

import errno
import os
import subprocess
import sys

import pytest

from trident_jax.cli.endings import explained

CTRL_C = """
import signal, threading
from trident_jax.cli import endings

def press():
    signal.raise_signal(signal.SIGINT)

def importing():
    try:
        press()
    except KeyboardInterrupt as error:
        raise ImportError("initialization failed") from error

def finalising():
    type("Garbage", (), {"__del__": lambda _: press()})()
    threading.Event().wait()

signal.signal(signal.SIGINT, signal.default_int_handler)
endings._GRACE = 0.1
with endings.explained():
    %s()
"""
COMPILE = """
import jax, pathlib
from trident_jax.devices import keep_compilations

keep_compilations()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
(folder,) = pathlib.Path(".").glob("trident/jax-*")
cut = None
for _ in range(3):
    jax.clear_caches()
    assert int(jax.jit(lambda x: 2 * x)(21)) == 42
    print([file.read_bytes() == cut for file in folder.glob("*-cache")])
    if cut is None:
        (file,) = folder.glob("*-cache")
        file.write_bytes(cut := file.read_bytes()[:-9])
"""


def python(script, **options):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)


@pytest.mark.parametrize("where", ["press", "importing", "finalising"])
def test_ctrl_c_ends_a_command_wherever_it_lands(where):
    ended = python(CTRL_C % where)
    assert ended.returncode == 130 and ended.stderr.startswith("Interrupted.") and ended.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device", "run"), "run: No space left on device. Free some space"),
        (MemoryError(), "out of memory"),
        (RuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 9 bytes."), "out of memory"),
    ],
)
def test_what_the_machine_lacks_is_named(error, message):
    with pytest.raises(SystemExit, match=message), explained():
        raise error


def test_a_compiled_program_that_is_cut_short_is_replaced_in_silence(tmp_path):
    ended = python(COMPILE, cwd=tmp_path, env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)})
    assert (ended.returncode, ended.stderr) == (0, "")
    assert ended.stdout.splitlines()[-1] == "[False]"
