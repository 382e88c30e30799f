"""Tells an agent from any other program, by the words in data/agents.toml."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from msgspec import Struct

from remit.core import limits
from remit.core.data import shipped

_INTERPRETERS = re.compile(r"python[\d.]*|node|bun|deno|npx|npm|uvx?|pipx|env|exec|run|tool|(?:ba|z)?sh")
_PACKAGE = re.compile(r"(?:node_modules/|site-packages/|^)(?:@([\w-]+)/)?([\w.-]+)")


class _Known(Struct):
    labels: list[str]
    manifests: list[str]
    frameworks: dict[str, str]
    hints: dict[str, str]


@cache
def known() -> _Known:
    return shipped("remit.discovery", "agents.toml", _Known)


def recognise(names: Iterable[str], labels: Mapping[str, Any] | None = None) -> dict[str, Any] | None:
    """Return the framework and how sure that is, or None if this does not look like an agent."""
    words = {each[: limits.NAME_CHARS].lower() for each in names}
    is_labelled = any(str((labels or {}).get(each)).lower() == "true" for each in known().labels)
    for patterns, confidence in ((known().frameworks, 0.8), (known().hints, 0.6)):
        for name, pattern in patterns.items():
            if any(re.fullmatch(pattern, word) for word in words):
                return {"framework": name, "confidence": 1.0 if is_labelled else confidence}
    return {"confidence": 1.0} if is_labelled else None


def program_names(argv: list[str]) -> list[str]:
    """Return what a command line runs, through any interpreter. Its other arguments do not count."""
    names = []
    for word in (each for each in argv[:8] if not each.startswith("-") and "=" not in each):
        base = word.rpartition("/")[2]
        names += [re.split(r"[.@ ]", base)[0], *(part for found in _PACKAGE.findall(word)[-1:] for part in found)]
        if not _INTERPRETERS.fullmatch(base):
            break
    return names


def image_names(image: str) -> list[str]:
    return re.sub(r":[^/]*$", "", image.partition("@")[0]).split("/")
