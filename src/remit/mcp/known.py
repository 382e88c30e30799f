"""The servers that remit ships contracts for.

One is recognised from the command or address that the user chose, and never from what it says about itself.
"""

import json
import os
import re
import shutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from remit.core import limits
from remit.core.data import shipped, shipped_text
from remit.core.errors import RemitError
from remit.core.files import read_bytes
from remit.effects.contracts import Contract, parse_contracts
from remit.mcp.names import tool_name

_Source = Literal["npm", "pypi", "modules", "programs", "images", "addresses"]
_VERSION = {"npm": r"@[\w.^~-]+$", "pypi": r"(?:@|[=~>]=)[\w.]+$", "images": r"(?::[\w.-]+)?(?:@sha256:\w+)?$"}


class _Runner(Struct):
    runs: _Source | Literal["script"]
    flags: str = ""
    options: str = ""
    package: str = ""


class _Catalogue(Struct):
    servers: dict[str, dict[_Source, str]]
    runners: dict[str, _Runner]


class Recognised(NamedTuple):
    """`arguments` are those that the server itself is given."""

    kind: str
    arguments: Sequence[str] = ()

    def contracts(self, server: str) -> dict[str, Contract]:
        shipped_contracts = parse_contracts(shipped_text("remit.mcp", f"{self.kind}.toml"), f"{self.kind}.toml")
        return {tool_name(server, tool): contract for tool, contract in shipped_contracts.items()}


@cache
def _catalogue() -> _Catalogue:
    return shipped("remit.mcp", "servers.toml", _Catalogue)


def recognise(command: Sequence[str], url: str | None = None) -> Recognised | None:
    if url:
        addresses = ((kind, each.get("addresses", "").split()) for kind, each in _catalogue().servers.items())
        return next((Recognised(kind) for kind, listed in addresses if f"{url}/".startswith(tuple(listed))), None)
    words = list(command)
    if words and os.path.basename(words[0]) == "env":
        words = words[next((at for at, word in enumerate(words) if at and not re.match(r"\w+=", word)), len(words)) :]
    if not words:
        return None
    program = re.sub(r"^python[\d.]*$", "python", os.path.basename(words[0]))
    for names, runner in _catalogue().runners.items():
        for first, *more in (name.split() for name in names.split(" | ")):
            if program == first and words[1 : 1 + len(more)] == more:
                return _behind(runner, words[1 + len(more) :])
    kind = _kind("programs", program) or _kind_of_script(shutil.which(words[0]) or words[0])
    return Recognised(kind, words[1:]) if kind else None


def _behind(runner: _Runner, words: list[str]) -> Recognised | None:
    """An option that is not listed might change what runs, so with one nothing is recognised."""
    packages = []
    while words and words[0].startswith("-"):
        option, equals, value = words.pop(0).partition("=")
        if option in runner.flags.split():
            continue
        if option not in (*runner.options.split(), *runner.package.split()) or not (equals or words):
            return None
        value = value if equals else words.pop(0)
        packages += [value] if option in runner.package.split() else []
    if not words:
        return None
    if runner.runs == "script":
        kind = _kind_of_script(words[0])
    elif packages:
        kind = _kind("programs", words[0])
        kind = kind if all(_kind(runner.runs, each) == kind for each in packages) else None
    else:
        kind = _kind(runner.runs, words[0])
        if kind is None and runner.runs == "npm" and _kind("programs", words[0]):
            kind = _kind_of_script(f"node_modules/.bin/{words[0]}")
    return Recognised(kind, words[1:]) if kind else None


def _kind(source: _Source, name: str) -> str | None:
    name = re.sub(_VERSION[source], "", name, count=1) if source in _VERSION else name
    return next((kind for kind, each in _catalogue().servers.items() if name in each.get(source, "").split()), None)


def _kind_of_script(script: str) -> str | None:
    """Find the npm package that a file belongs to."""
    try:
        path = Path(script).resolve(strict=True)
        manifest = next(filter(Path.is_file, (folder / "package.json" for folder in (path, *path.parents))))
        return _kind("npm", str(json.loads(read_bytes(manifest, limits.DOCUMENT_BYTES))["name"]))
    except (OSError, RuntimeError, StopIteration, RemitError, ValueError, KeyError, TypeError):
        return None
