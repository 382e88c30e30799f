"""Reads other programs' settings, whose shape nobody vouches for."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from remit.core import limits
from remit.core.fields import at_keys
from remit.core.redaction import TOKEN, recordable
from remit.discovery.assets import Asset, Search
from remit.effects.network import is_secret_name
from remit.hosts.mcp_configs import Location, McpConfig

_REFERENCE = re.compile(
    r"\$|^[<{%]|^(?:env|file|op|vault|secret|keychain):|^[A-Z][A-Z_]+$|your|example|xxxx|^[/~]|\.\.\.", re.ASCII
)
_IN_ADDRESS = re.compile(r"(?i)://[^\s/:@]{0,100}:[^\s/@$]{6,200}@|[?&][\w-]{0,30}(?:key|token|secret)=[^\s&$]{12}")
_SHORTEST = 12


def read(search: Search, source: str, path: Path) -> dict[str, Any]:
    """Return a file of JSON, TOML or YAML. One that is absent is empty, and one that is unreadable is reported too."""
    with search.reading(source, path):
        if os.path.lexists(path):
            return McpConfig(Location(path)).value
    return {}


def table(value: Any, *keys: str) -> dict[str, Any]:
    found = at_keys(value, keys)
    return {str(name): each for name, each in found.items()} if isinstance(found, dict) else {}


def items(value: Any, *keys: str) -> list[Any]:
    found = at_keys(value, keys)
    return found if isinstance(found, list) else []


def word(value: Any, *keys: str) -> str | None:
    found = at_keys(value, keys)
    return found if isinstance(found, str) and found else None


def words(value: Any, *keys: str) -> list[str]:
    return [recordable(each) for each in items(value, *keys) if isinstance(each, str)]


def flag_tokens(asset: Asset, value: Any, path: object) -> None:
    """Name each setting that holds a secret itself, and not a reference to one."""
    for name in dict.fromkeys(_tokens(value, "")):
        remedy = "Put it in a variable or in `remit secrets`, and refer to it by name."
        asset.flag("plain-text-token", "medium", f"{path} has a secret in plain text, under {name}", remedy)


def _tokens(value: Any, name: str) -> Iterator[str]:
    due, seen = [(name, value)], set[int]()
    # YAML's aliases can make a table hold itself.
    while due and len(seen) < limits.JSON_VALUES:
        name, value = due.pop()
        if isinstance(value, str) and _is_token(name, value[: limits.PATH_CHARS]):
            yield name
        elif isinstance(value, dict | list) and id(value) not in seen:
            seen.add(id(value))
            due += (
                [(str(key), each) for key, each in value.items()]
                if isinstance(value, dict)
                else _arguments(name, value)
            )


def _arguments(name: str, listed: list[Any]) -> Iterator[tuple[str, Any]]:
    for before, each in zip([None, *listed], listed, strict=False):
        if isinstance(each, str) and (pair := re.fullmatch(r"([\w-]{1,64})=(.*)", each)):
            yield pair[1], pair[2]
        else:
            yield before if isinstance(before, str) and re.fullmatch(r"--[a-z-]{1,40}", before) else name, each


def _is_token(name: str, value: str) -> bool:
    if _IN_ADDRESS.search(value) or TOKEN.search(value):
        return True
    spelled = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name[: limits.NAME_CHARS]).upper()
    is_named = spelled == "AUTHORIZATION" or (
        is_secret_name(spelled) and not spelled.endswith(("_ENV", "_VAR", "HELPER"))
    )
    return is_named and len(value) >= _SHORTEST and not _REFERENCE.search(value)
