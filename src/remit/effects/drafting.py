"""Guesses at what a tool with no contract does, from the names of the tool and of its arguments."""

import re
from functools import cache
from typing import Any

from msgspec import Struct

from remit.core.data import shipped
from remit.core.effects import Kind
from remit.effects import schemas
from remit.effects.contracts import Contract, Role, Spending


class _Names(Struct):
    verbs: dict[Kind, str]
    synonyms: list[str]
    types: dict[str, str]
    roles: dict[str, str]
    amounts: str


@cache
def _names() -> _Names:
    return shipped("remit.effects", "drafting.toml", _Names)


def guess_steering(arguments: dict[str, Any]) -> dict[str, str]:
    """Name the arguments that look as though they say where something goes."""
    guessed = {path: _type_of(path, schema) for path, schema in schemas.leaves(schemas.schema_of(arguments))}
    return {path: name for path, name in guessed.items() if name in ("email", "url", "account", "recipient", "channel")}


def draft(tool: schemas.Tool) -> Contract:
    """A server's annotations only ever make the draft stricter."""
    words = _words(tool.name.rpartition("__")[2])
    kind, verb = _kind_of(words)
    is_destructive = tool.annotations.get("destructiveHint") is True
    if kind is Kind.DATA_READ and (is_destructive or tool.annotations.get("readOnlyHint") is False):
        kind = Kind.DATA_WRITE
    leaves = dict(schemas.leaves(tool.schema))
    roles = {path: role for path in leaves if (role := _role_of(path, kind, words))}
    amount = next((path for path in leaves if _last_word(path) in _names().amounts.split()), None)
    kind = Kind.DATA_WRITE if kind is Kind.SPEND and not amount else kind
    required = tool.schema.get("required")
    optional = tuple(path for path in roles if not isinstance(required, list) or path not in required)
    if kind is Kind.DATA_READ:
        return Contract(roles, optional, () if roles else (kind,), result="outside")
    steering = {path: name for path in leaves if path not in roles and (name := _type_of(path, leaves[path]))}
    if kind is Kind.SPEND:
        steering |= {path: "account" for path in leaves if _last_word(path) in ("to", "destination", "recipient")}
    kinds = (kind, Kind.DATA_DELETE) if is_destructive and kind is Kind.DATA_WRITE else (kind,)
    related = next((group.split() for group in _names().synonyms if verb in group.split()), [verb])
    return Contract(
        roles,
        optional,
        effects=() if roles and not steering and kind is not Kind.SPEND else kinds,
        steering=steering,
        asked=() if roles or steering else tuple(related),
        spends=Spending(amount) if amount and kind is Kind.SPEND else None,
        result="outside",
    )


def _kind_of(words: list[str]) -> tuple[Kind, str]:
    """The strictest verb in the name counts, unless the name begins with one that only reads."""
    verbs = _names().verbs
    if words and words[0] in verbs[Kind.DATA_READ].split() and not {"and", "or"} & set(words):
        return Kind.DATA_READ, words[0]
    found = ((kind, word) for kind, listed in verbs.items() for word in words if word in listed.split())
    return next(found, (Kind.DATA_WRITE, words[0] if words else "use"))


def _role_of(path: str, kind: Kind, words: list[str]) -> Role | None:
    group = next((group for group, listed in _names().roles.items() if _last_word(path) in listed.split()), None)
    if group == "end" and {"file", "files", "directory", "folder"}.intersection(words):
        is_source = _last_word(path) in ("source", "src", "from")
        return "write" if not is_source else "read" if "copy" in words else "delete"
    if group == "path":
        return "read" if kind in (Kind.DATA_READ, Kind.MESSAGE) else "delete" if kind is Kind.DATA_DELETE else "write"
    if group == "url":
        return "fetch" if kind is Kind.DATA_READ else "post"
    if group == "query":
        return "search" if kind is Kind.DATA_READ and "sql" not in words else "opaque"
    return "shell" if group == "command" else "opaque" if group == "code" else None


def _type_of(path: str, schema: dict[str, Any]) -> str | None:
    if schema.get("type") == "boolean" or "enum" in schema:
        return None
    if schema.get("format") in ("email", "idn-email"):
        return "email"
    words = _words(path.rpartition(".")[2])
    if words[-1:] == ["address"] and "email" in _words(path):
        return "email"
    if words[-1:] in (["id"], ["ids"], ["number"], ["name"]) and len(words) > 1:
        named = next((name for name, listed in _names().types.items() if words[-2] in listed.split()), None)
        return named or (words[-2] if words[-1] != "name" and words[-2].isalpha() and len(words[-2]) <= 40 else None)
    return next((name for name, listed in _names().types.items() if _last_word(path) in listed.split()), None)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", name[-200:])]


def _last_word(path: str) -> str:
    return "".join(_words(path.rpartition(".")[2])[-1:])
