"""The faults. After each, the output is refused or whole, the message names the cause, and a repeat mends it."""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from io import StringIO
from pathlib import Path

from experiments.faults.rows import Row
from experiments.workbench import Workbench
from sim.errors import InputError
from trident_jax.cli import main

_PAGE = 4096  # bytes
_STARTED = 0.3  # s for Python to reach the command, before which Ctrl-C is the interpreter's to report
_TRIES = 20  # a round, since a command may end before its moment comes
_CRASH = re.compile(r"Traceback|Warning:|Exception ignored")


class Sweep:
    """Each fault yields what it did, once that has been checked. A failed check raises AssertionError."""

    def __init__(self, bench: Workbench, name: str, row: Row, seed: int, rounds: int) -> None:
        self.bench, self.row, self.rounds = bench, row, rounds
        self.folder, self.random = bench.folder / name, random.Random(f"{name} {seed}")
        self.whole = self._fresh("undisturbed")
        bench.arguments(row.line, self.whole)
        start = time.monotonic()
        status, said = self._wait(self._start(self.whole))
        self.seconds = time.monotonic() - start
        assert status == 0, said
        self.expected = row.read(self.whole)

    def kills(self) -> Iterator[str]:
        """Each repeat of the command is stopped again, by SIGKILL and by Ctrl-C in turn."""
        out = self._fresh("kills")
        stops, tries = [signal.SIGKILL, signal.SIGINT] * self.rounds, _TRIES * self.rounds
        while stops:
            tries -= 1
            assert tries, f"{stops[0].name} does not stop it"
            moment, start, process = self.random.uniform(_STARTED, self.seconds), time.monotonic(), self._start(out)
            with suppress(subprocess.TimeoutExpired):
                process.wait(moment)
            if process.poll() is None:  # a terminal signals the whole group
                (os.killpg if stops[0] == signal.SIGINT else os.kill)(process.pid, stops[0])
            status, said = self._wait(process)
            if status:
                stop = stops.pop(0)
                yield f"{stop.name} at {moment:.1f} s: exit {status}"
                explained = status == 128 + stop and "Interrupted" in said
                assert stop == signal.SIGKILL or explained or (status == -stop and self._is_whole(out)), said
            else:
                self.seconds = min(self.seconds, time.monotonic() - start)  # it is faster once compiled
            whole = self._is_whole(out)
            assert whole or status, said
            if not status or (whole and self.row.copy_of is None):
                out = self._fresh("kills")
        self._finish(out)

    def disk(self) -> Iterator[str]:
        """A disk that is too small grows in steps, until the output fits."""
        disk = self.folder / "disk"
        disk.mkdir(exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", disk], check=True)
        try:
            out = self._fresh("disk")
            used, needed = _size(disk), _size(self.whole)
            for size in sorted(self.random.randint(used + 1, needed) for _ in range(self.rounds + 1)):
                subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)
                status, said = self._wait(self._start(out))
                assert status == 0 or "Free some space" in said, said
                yield f"{size:,} of {needed:,} bytes: {said.strip().splitlines()[-1:]}"
                if status == 0:
                    break
                self._is_whole(out)
            subprocess.run(["mount", "-o", f"remount,size={20 * needed}", disk], check=True)
            self._finish(out)
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)

    def twins(self) -> Iterator[str]:
        out = self._fresh("twins")
        ends = [self._wait(process) for process in [self._start(out), self._start(out)]]
        refused = [said for status, said in ends if status]
        assert len(refused) < 2 and all(re.search("another command|already exists", said) for said in refused), ends
        assert self._is_whole(out) and (refused or out.is_dir()), ends
        yield f"exits {[status for status, _ in ends]}"

    def damage(self) -> Iterator[str]:
        """Cut and remove one stored file of each kind. The command is repeated in this process, which is faster."""
        for state in (self.whole, *([self._midway(self.row.midway)] if self.row.midway else [])):
            for name in self._one_of_each_kind(state):
                for harm in (_cut, _remove):
                    shutil.rmtree(out := self.folder / "damage" / self.row.out, ignore_errors=True)
                    harm(shutil.copytree(state, out) / name)
                    self._is_whole(out)
                    refusal = self._repeat_here(out)
                    assert str(out) in refusal if refusal else self._is_whole(out), (name, harm, refusal)
                    yield f"{harm.__name__.strip('_')} {name}: {refusal or 'whole after a repeat'}"

    def compiled(self) -> Iterator[str]:
        """Cut or remove every file of compiled programs and filters."""
        files = [file for file in sorted((self.bench.folder / "cache").rglob("[!.]*")) if file.is_file()]
        for file in files:
            self.random.choice([_cut, _cut, _remove])(file)
        self._finish(self._fresh("compiled"))
        yield f"{len(files)} files"

    def _fresh(self, fault: str) -> Path:
        out = self.folder / fault / self.row.out
        shutil.rmtree(out.parent, ignore_errors=True)
        out.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copytree(self.bench.input(self.row.copy_of), out) if self.row.copy_of else out

    def _start(self, out: Path) -> "subprocess.Popen[str]":
        return self.bench.start(self.row.line, out, own_group=True)

    @staticmethod
    def _wait(process: "subprocess.Popen[str]") -> tuple[int, str]:
        said = process.communicate()[1]
        assert not _CRASH.search(said), said
        return process.returncode, said

    def _finish(self, out: Path) -> None:
        if not out.is_file():
            status, said = self._wait(self._start(out))
            assert status == 0, said
        assert self._is_whole(out)

    def _is_whole(self, out: Path) -> bool:
        """False if the output is refused. Reading may fill a cache, so it reads a copy."""
        shutil.rmtree(copy := self.folder / "read", ignore_errors=True)
        try:
            with redirect_stderr(StringIO()):
                found = self.row.read(shutil.copytree(out, copy) if out.is_dir() else out)
        except (InputError, FileNotFoundError):
            return False
        assert found == self.expected, f"{out} reads as whole, but differs from the undisturbed result"
        return True

    def _midway(self, sign: str) -> Path:
        out = self._fresh("midway")
        with self._start(out) as process:
            while not (out / sign).exists():
                assert process.poll() is None, f"{sign} never appeared"
                time.sleep(0.02)
            process.kill()
        return out

    def _one_of_each_kind(self, folder: Path) -> list[Path]:
        kinds: dict[tuple[str, str], list[Path]] = {}
        for file in sorted(file.relative_to(folder) for file in folder.rglob("[!.]*") if _holds_data(file)):
            kind = re.sub(r"[0-9a-f]{32}|[.\d]*\d.*?(?=\.json|$)", "", file.name)
            kinds.setdefault((file.parts[0], kind), []).append(file)
        return [self.random.choice(files) for files in kinds.values()]

    def _repeat_here(self, out: Path) -> str:
        """The command's error, if any."""
        try:
            with redirect_stderr(StringIO()), redirect_stdout(StringIO()):
                main(self.bench.arguments(self.row.line, out))
        except SystemExit as stopped:
            return str(stopped.code or "")
        return ""


def _holds_data(file: Path) -> bool:
    return file.is_file() and file.stat().st_size > 0


def _cut(file: Path) -> None:
    os.truncate(file, file.stat().st_size // 2)


def _remove(file: Path) -> None:
    file.unlink()


def _size(path: Path) -> int:
    """Bytes on a tmpfs."""
    return sum(-(-file.stat().st_size // _PAGE) * _PAGE for file in (path, *path.rglob("*")) if file.is_file())
