"""Run commands, given as a JSON list, in one process. Print the last one's seconds and the process's peak memory."""

import json
import re
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

from trident_jax.cli import main

if __name__ == "__main__":
    for arguments in json.loads(sys.argv[1]):
        start = time.perf_counter()
        try:
            with redirect_stdout(sys.stderr):
                main(arguments)
        except SystemExit as stopped:
            if stopped.code:
                raise
    (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())  # getrusage counts the parent's
    print(json.dumps([time.perf_counter() - start, int(kilobytes) / 1024]))
