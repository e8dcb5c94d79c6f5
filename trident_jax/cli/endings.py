"""How a command ends when it cannot finish: one message that names the cause, a non-zero exit, and no traceback."""

import errno
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sim.errors import InputError, SolverError

_GRACE = 5.0  # s for an interrupted command to tidy up
_INTERRUPTED = 128 + signal.SIGINT
_NO_MEMORY = "error: out of memory. Close other programs, or ask for less at once, as with a smaller --batch."


@contextmanager
def explained() -> Iterator[None]:
    sys.unraisablehook = _unless_an_echo
    try:
        with _interruptible():
            yield
    except (InputError, SolverError) as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        sys.exit(f"error: {cause}{'. Free some space, and repeat the command.' * full}")
    except MemoryError:
        sys.exit(_NO_MEMORY)
    except RuntimeError as error:
        if "out of memory" not in str(error).lower():  # as XLA says it, of a device or of the host
            raise
        sys.exit(_NO_MEMORY)


def _unless_an_echo(lost: "sys.UnraisableHookArgs") -> None:
    """Ctrl-C may land in a finaliser, and writes that outlive a failed checkpoint find their event loop closed."""
    if lost.exc_type is not KeyboardInterrupt and str(lost.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(lost)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ctrl-C ends the command soon, whatever becomes of its KeyboardInterrupt.

    An import turns that into other errors, a finaliser swallows it, a pool waits for its threads' work, and Python's
    own exit crashes while XLA still compiles. Stored files survive a kill, so the process is simply ended.
    """
    pressed = threading.Event()

    def leave() -> None:
        with suppress(OSError):
            os.write(2, b"Interrupted. Repeat the command to go on; finished work is kept.\n")
        os._exit(_INTERRUPTED)

    def interrupt(*_: object) -> None:
        if pressed.is_set():
            leave()
        pressed.set()
        timer = threading.Timer(_GRACE, leave)
        timer.daemon = True
        timer.start()
        raise KeyboardInterrupt

    main = threading.current_thread() is threading.main_thread()
    if ours := main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        if pressed.is_set():
            leave()
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
