"""TOML files read into strict models, with errors in an engineer's terms."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, WrapValidator

from sim.errors import InputError

_PROBLEMS_SHOWN = 8
_LARGEST_FILE = 10_000_000  # characters


def plausible(low: float, high: float, unit: str, *, or_zero: bool = False) -> WrapValidator:
    """Refuse a value outside [low, high], which nearly always means other units than `unit`."""

    def check(given: object, to_number: Callable[[object], float]) -> float:
        if isinstance(given, bool):  # or `member = true` under [damage] would read as 1, which is sound
            raise ValueError(f"{str(given).lower()} is not a number; give it {unit}")
        value = to_number(given)
        if not (low <= value <= high or (or_zero and value == 0)):
            raise ValueError(f"{value:g} is not plausible; give it {unit}, between {low:g} and {high:g}")
        return value

    return WrapValidator(check)


class Schema(BaseModel):
    """An immutable table of a file. Unknown keys and non-finite numbers are refused, and names may be numbers."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @classmethod
    def parse(cls, content: Any, source: object) -> Self:
        """Validate `content`, naming `source` and each offending item on failure."""
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            problems = [_explain(problem) for problem in error.errors() if not _is_echo(problem)]
            if len(problems) > _PROBLEMS_SHOWN:
                problems[_PROBLEMS_SHOWN:] = [f"and {len(problems) - _PROBLEMS_SHOWN} more"]
            raise InputError(f"{source}: " + "\n  ".join(problems)) from None

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read and validate a TOML file."""
        try:
            with Path(path).open(encoding="utf-8-sig") as file:
                text = file.read(_LARGEST_FILE)
            if len(text) == _LARGEST_FILE:
                raise InputError(f"{path}: over {_LARGEST_FILE / 1e6:g} MB, too large for this file. Check the path.")
            content = tomllib.loads(text)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Check the path.") from None
        except UnicodeDecodeError:
            raise InputError(f"{path}: not UTF-8 text. Save the file as UTF-8.") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{path}: not valid TOML: {error}. Correct that line.") from None
        return cls.parse(content, path)


def _is_echo(problem: Any) -> bool:
    """A list that is too short only because its entries were refused, each with a problem of its own."""
    return problem["type"] == "too_short" and len(problem["input"]) >= problem["ctx"]["min_length"]


def _explain(problem: Any) -> str:
    item = ".".join(str(part) for part in problem["loc"])
    match problem["type"]:
        case "extra_forbidden":
            reason = "unknown key; correct its spelling or remove it"
        case "missing":
            reason = "missing; add it"
        case "value_error":
            reason = str(problem["ctx"]["error"])
        case "too_long":
            reason = f"has {len(problem['input']):,} entries; give at most {problem['ctx']['max_length']:,}"
        case "too_short":
            reason = f"has {len(problem['input']):,} entries; give at least {problem['ctx']['min_length']:,}"
        case "less_than_equal":
            reason = f"{problem['input']!r:.60} is over the limit; give at most {problem['ctx']['le']:,}"
        case "tuple_type":
            reason = f"{problem['input']!r:.60} is not a list; write it in square brackets"
        case "dict_type" | "model_type":
            reason = f"{problem['input']!r:.60} is not a table; write it as {{ key = value, ... }}"
        case _:
            reason = f"{problem['msg']}, but it is {problem['input']!r:.60}"
    return f"{item}: {reason}" if item else reason
