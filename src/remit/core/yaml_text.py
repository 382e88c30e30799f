"""Reads the YAML that people write. Each error names the line, and quotes none of it."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from remit.core.errors import FormatError
from remit.core.text import slip_at

# Where a character is part of the structure, and not of a value.
_JOINT = re.compile(r"^ *|[:-] ?")


def yaml_value(text: str, loader: Literal["safe", "base"] = "safe") -> Any:
    """Return what the text stands for, or raise `FormatError`. `base` leaves every scalar as text."""
    return _read(YAML(typ=loader, pure=True).load, text)


@lru_cache(maxsize=2)
def yaml_nodes(text: str) -> Any:
    """Return where each part of the text is. One edit asks many times, and the library is slow."""
    return _read(YAML(typ="safe", pure=True).compose, text)


def _read(how: Callable[[str], Any], text: str) -> Any:
    try:
        return how(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = text.count("\n", 0, mark.index if mark else getattr(error, "position", 0)) + 1
        _name_slip(text, line)
        # The rest would quote the file, which may hold secrets.
        problem = str(getattr(error, "problem", None) or error).partition("\n")[0].partition(" with value")[0]
        raise FormatError(problem, line) from None
    except RecursionError:
        raise FormatError("it is nested too deeply") from None
    except Exception:  # noqa: BLE001 - on odd input the library raises built-in errors of many kinds.
        raise FormatError("a version, tag, escape or date in it is not valid YAML") from None


def _name_slip(text: str, line: int) -> None:
    """A no-break space joins its line to the next, so the parser may stop a line late."""
    lines = text.split("\n", line)
    for number in range(max(line - 1, 1), line + 1):
        for joint in _JOINT.finditer(lines[number - 1]):
            if slip := slip_at(lines[number - 1][joint.end() : joint.end() + 3] + "\n", 0):
                raise FormatError(slip, number) from None
