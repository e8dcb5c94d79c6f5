"""Stored folders (data sets, runs, studies, sites) and files: versioned, locked, resumable, never half written.

A folder's `trident.json` says what it is, the settings that made it, and whether it is finished.
"""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from rich.filesize import decimal

from sim.errors import InputError

MANIFEST = "trident.json"
_LOCK = ".lock"
_SCRATCH = ".partial-"
_REMEDY = "Restore it from a copy, or delete its folder and make that again."


class UnfinishedError(InputError):
    """A folder that repeating its command would resume."""


@dataclass(frozen=True)
class Format:
    """A kind of stored folder."""

    kind: str  # as users call it: "data set"
    version: int
    command: str  # that makes one: "trident simulate"

    def open(self, folder: str | Path) -> dict[str, Any]:
        """The settings of a finished folder of this kind."""
        manifest = self._manifest(Path(folder))
        if not manifest["finished"]:
            raise UnfinishedError(f"{folder}: this {self.kind} is unfinished. Repeat `{self.command}` to resume it.")
        return manifest["settings"]

    @contextmanager
    def create(self, folder: str | Path, settings: dict[str, Any], overwrite: bool = False) -> Iterator[bool]:
        """Hold `folder` for writing, and yield whether work is left. Leaving the block normally marks it finished.

        An unfinished folder with the same `settings` is resumed, also under `overwrite`, so that repeating a command
        loses nothing. Any other content is refused, unless it is a folder of this kind and `overwrite` is set.
        """
        folder = Path(folder)
        settings = json.loads(json.dumps(settings))
        if folder.is_file() or (folder.exists() and _content(folder) and not (folder / MANIFEST).exists()):
            raise InputError(
                f"{folder}: exists and is not a Trident {self.kind} (no {MANIFEST}). Choose a new or empty folder."
            )
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            for scratch in folder.glob(f"{_SCRATCH}*"):  # of a writer that was killed
                _remove(scratch)
            finished = (folder / MANIFEST).exists() and self._take_over(folder, settings, overwrite)
            if not finished:
                self._write(folder, settings, finished=False)
            yield not finished
            if not finished:
                self._write(folder, settings, finished=True)

    def _take_over(self, folder: Path, settings: dict[str, Any], overwrite: bool) -> bool:
        """Keep, clear or refuse what `folder` holds. True if that is the finished result."""
        manifest = self._manifest(folder)
        stored, finished = manifest["settings"], manifest["finished"]
        if stored == settings and not (finished and overwrite):
            return finished
        if not overwrite and (finished or _content(folder)):
            differing = sorted(key for key in stored | settings if stored.get(key) != settings.get(key))
            raise InputError(
                f"{folder}: holds a {self.kind} made with other settings ({', '.join(differing)}). "
                "Choose another folder, or pass --overwrite to replace it."
            )
        # No settings match these, so a kill while clearing leaves nothing to be opened or resumed.
        self._write(folder, {}, finished=False)
        for entry in _content(folder):
            _remove(entry)
        return False

    def _write(self, folder: Path, settings: dict[str, Any], finished: bool) -> None:
        manifest = {"kind": self.kind, "format": self.version, "finished": finished, "settings": settings}
        write_json(folder / MANIFEST, manifest)

    def _manifest(self, folder: Path) -> dict[str, Any]:
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder}: not a Trident {self.kind} (no {MANIFEST}). Make one with `{self.command}`.")
        manifest = read_json(folder / MANIFEST)
        self._require(manifest, folder, kind=str, format=int)
        if manifest["kind"] != self.kind:
            raise InputError(f"{folder}: is a {manifest['kind']}, but a {self.kind} is needed here.")
        if manifest["format"] > self.version:
            raise InputError(
                f"{folder}: this {self.kind} has format {manifest['format']}, and this Trident reads up to "
                f"format {self.version}. Upgrade Trident."
            )
        self._require(manifest, folder, finished=bool, settings=dict)
        return manifest

    @staticmethod
    def _require(manifest: Any, folder: Path, **types: type) -> None:
        if not (isinstance(manifest, dict) and all(isinstance(manifest.get(key), types[key]) for key in types)):
            raise InputError(f"{folder / MANIFEST}: damaged. {_REMEDY}")


def _remove(entry: Path) -> None:
    shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()


def _content(folder: Path) -> list[Path]:
    ours = (MANIFEST, _LOCK)
    return [entry for entry in folder.iterdir() if entry.name not in ours and not entry.name.startswith(_SCRATCH)]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other commands from writing to `folder`. The system frees the lock when its holder dies."""
    try:
        lock = FileLock(folder / _LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder}: another command is writing here. Wait for it, or choose another folder.") from None
    with lock:
        yield


@contextmanager
def replacing(path: str | Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a hidden scratch path, with the same suffix, that becomes `path` only once it is written whole.

    Without `overwrite`, a file that has appeared at `path` in the meantime is kept, and this one is refused.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{_SCRATCH}{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        _publish(scratch, path, overwrite)
    except OSError as error:
        if error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def _publish(scratch: Path, path: Path, overwrite: bool) -> None:
    if not overwrite:
        with suppress(OSError):  # the name is taken, or this file system has no links
            return os.link(scratch, path)
    require_new(path, overwrite)
    scratch.replace(path)


def require_new(path: str | Path, overwrite: bool) -> None:
    """Refuse to replace a user's file unasked. Call this before the work, and give `replacing` the same `overwrite`."""
    if Path(path).is_dir():
        raise InputError(f"{path}: is a folder. Give the name of a file.")
    if Path(path).exists() and not overwrite:
        raise InputError(f"{path}: already exists. Choose another name, or pass --overwrite to replace it.")


def require_space(folder: Path, size: int) -> None:
    """Refuse to start writing `size` bytes to a disk that cannot hold them."""
    free = shutil.disk_usage(folder).free
    if free < size:
        raise InputError(
            f"{folder}: needs {decimal(size)}, but its disk has {decimal(free)} free. "
            "Free some space, or choose another disk."
        )


def write_json(path: str | Path, content: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise InputError(f"{path}: missing. {_REMEDY}") from None
    except ValueError:
        raise InputError(f"{path}: damaged or cut short. {_REMEDY}") from None
