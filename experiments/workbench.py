"""A scratch folder in which `trident` commands run as real processes, on inputs that are made when first named."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Formatter

EXAMPLES = Path(__file__).parents[1] / "examples"

# What makes an input: a command line that writes {out}, or a function of the path to write.
Maker = str | Callable[[Path], object]


@dataclass(frozen=True)
class Workbench:
    """In a command line, `{name}` stands for the input of that name, `{examples}` and `{out}` for themselves.

    The name of an input is that of its file, with `_` for the dot of a suffix: `{large_toml}` is `large.toml`.
    """

    folder: Path
    inputs: Mapping[str, Maker]

    def arguments(self, line: str, out: Path) -> list[str]:
        names = {name for _, name, _, _ in Formatter().parse(line) if name} - {"out", "examples"}
        paths = {name: self.input(name) for name in sorted(names)}
        return [word.format(out=out, examples=EXAMPLES, **paths) for word in line.split()]

    def input(self, name: str) -> Path:
        path, maker = self.folder / "inputs" / name.replace("_", "."), self.inputs[name]
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            if callable(maker):
                maker(path)
            else:
                process = self.start(maker, path)
                said = process.communicate()[1]
                if process.returncode:
                    raise RuntimeError(f"`trident {maker}` failed:\n{said}")
        return path

    def environment(self, cache: str = "cache") -> dict[str, str]:
        """For a command that keeps its compiled programs in the folder `cache`."""
        return os.environ | {"XDG_CACHE_HOME": str(self.folder / cache)}

    def start(self, line: str, out: Path, own_group: bool = False) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [sys.executable, "-m", "trident_jax", *self.arguments(line, out)],
            env=self.environment(),
            text=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            start_new_session=own_group,
        )
