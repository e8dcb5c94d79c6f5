"""Bridge files, opened as models and written back."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sim.bridge import Bridge
from sim.model import Model, build_model
from trident_jax.storage import replacing, require_new

REFERENCE_TRUSS = Path(__file__).parents[1] / "data" / "truss.toml"
_WIDTH = 120
_OWN_TABLES = {"materials", "sections", "lanes", "sensors"}  # their entries get a heading each, not a line


def open_model(bridge: Bridge | str | Path | None = None) -> Model:
    """The checked model of a bridge, or of its file. The reference truss is the default."""
    if isinstance(bridge, Bridge):
        return build_model(bridge)
    path = REFERENCE_TRUSS if bridge is None else bridge
    return build_model(Bridge.read(path), path)


def write_bridge(
    bridge: Bridge, path: str | Path, *, comment: str = "", origin: str | Path | None = None, overwrite: bool = False
) -> None:
    """Write a file that reads back as `bridge`, with a line for each node and member and `comment` at the top.

    Give the file that `bridge` came from as `origin`, and its vehicle table stays reachable from the new folder.
    """
    require_new(path, overwrite)
    content = bridge.model_dump(exclude_defaults=True, warnings=False)
    if origin is not None and isinstance(table := bridge.traffic.vehicles, str) and not Path(table).is_absolute():
        content["traffic"]["vehicles"] = os.path.relpath(Path(origin).parent / table, Path(path).parent)
    lines = [*(f"# {line}".rstrip() for line in comment.splitlines()), *_table((), content)]
    with replacing(path, overwrite) as scratch:
        scratch.write_text("\n".join(lines).lstrip() + "\n", encoding="utf-8")


def _table(heading: tuple[str, ...], content: Mapping[str, Any]) -> Iterator[str]:
    nests = not heading or (len(heading) == 1 and heading[0] in _OWN_TABLES)
    tables = {key: value for key, value in content.items() if nests and isinstance(value, dict)}
    entries = [_entry(key, value) for key, value in content.items() if key not in tables]
    if heading and entries:
        yield f"\n[{'.'.join(map(_key, heading))}]"
    yield from entries
    for key, table in tables.items():
        yield from _table((*heading, key), table)


def _entry(key: str, value: Any) -> str:
    line = f"{_key(key)} = {_value(value)}"
    if len(line) <= _WIDTH or not isinstance(value, tuple | list):
        return line
    return "\n".join([f"{_key(key)} = [", *(f"  {_value(item)}," for item in value), "]"])


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: Any) -> str:
    if isinstance(value, str):  # TOML's strings are JSON's, except that DEL needs escaping
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, tuple | list):
        return "[" + ", ".join(map(_value, value)) + "]"
    if value == 0 or 1e-2 <= abs(value) < 1e6:
        return repr(float(value))
    return np.format_float_scientific(value, trim="-", exp_digits=1).replace("+", "")
