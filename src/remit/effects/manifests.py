"""The contract that a ToolClad manifest amounts to, and the files that it runs."""

import re
import shlex
from contextlib import suppress
from typing import Any, TypeVar

from remit.core.calls import digest_of
from remit.core.documents import Document
from remit.effects.contracts import Contract, Origin, Role

T = TypeVar("T")

# ToolClad's types that name a host, and those that can carry any text.
HOST_TYPES = frozenset({"scope_target", "ip_address", "cidr", "url"})
TEXT_TYPES = frozenset({"string", "regex_match", "agent_summary", "msf_options"})


def manifest_contracts(text: str, types_text: str = "") -> dict[str, Contract]:
    """Return the contract of each tool in a ToolClad manifest, which `remit trust` has checked already."""
    table, types = Document(text, "The manifest", "").table, Document(types_text, "toolclad.toml", "").table
    tool, cedar = _at(table, dict, "tool"), _at(table, dict, "tool", "cedar")
    name, mode = _at(tool, str, "name"), _at(tool, str, "mode").strip().lower()
    commands = {f"{name}.{key}": each for key, each in _at(table, dict, mode, "commands").items()}
    contracts = {}
    for called, own in (commands or {name: {}}).items():
        declared = _at(table, dict, "args") | _at(own, dict, "args")
        declared |= {"target": {"type": "scope_target"}} if _at(own, bool, "extract_target") else {}
        arguments, fixed = _manifest_roles(table, mode, declared, _at(types, dict, "types"))
        tier = (_at(own, str, "risk_tier") or _at(tool, str, "risk_tier") or "low").strip().lower()
        names = _at(cedar, str, "resource"), _at(cedar, str, "action")
        contracts[called] = Contract(
            arguments,
            optional=tuple(arguments),
            result="outside" if _at(table, dict, "http") or _at(table, dict, "mcp") or commands else None,
            fixed=fixed,
            approval=_at(tool, bool, "human_approval") or _at(own, bool, "human_approval"),
            manifest=Origin(_at(tool, str, "version"), digest_of(text + types_text), tier, *names),
        )
    return contracts if name else {}


def _manifest_roles(
    table: dict[str, Any], mode: str, declared: dict[str, Any], types: dict[str, Any]
) -> tuple[dict[str, Role], dict[str, Role]]:
    """Return the roles of the arguments, and of the values that the manifest itself fixes."""
    kinds = {name: _at(each, str, "type") for name, each in declared.items()}
    kinds = {name: (_at(types.get(kind), str, "base") or kind).strip().lower() for name, kind in kinds.items()}
    files = {role: _listed(table, "filesystem", key) for role, key in (("read", "read"), ("write", "create"))}
    http = {} if mode in ("session", "browser") else _at(table, dict, "http")
    # What a program sends cannot be seen, so one that is given text or files is taken to send them.
    sends = bool(files["read"]) or mode == "session" or not TEXT_TYPES.isdisjoint(kinds.values())
    sends = _at(http, str, "method").strip().upper() not in ("GET", "HEAD") if http else sends
    reach: Role = "post" if sends else "fetch"
    hosts = (name for name, kind in kinds.items() if kind in HOST_TYPES or _at(declared[name], bool, "scope_check"))
    arguments, fixed = dict[str, Role].fromkeys(hosts, reach), dict[str, Role]()
    for role, entry in ((role, entry) for role, entries in files.items() for entry in entries):
        is_argument = entry.strip("{}") in declared and entry.startswith("{")
        (arguments if is_argument else fixed)[entry[1:-1] if is_argument else entry] = (
            "read" if role == "read" else "write"
        )
    if origin := re.match(r"\w+://[^/?#]+", _at(http, str, "url")):
        fixed[origin[0]] = reach
    elif not http and (program := _program(table)):
        fixed[program] = "program"
    return arguments, fixed


def _program(table: dict[str, Any]) -> str:
    """Return the program that a manifest starts, if it names one."""
    is_session = _at(table, str, "tool", "mode").strip().lower() == "session"
    line = _at(table, str, *(("session", "startup_command") if is_session else ("command", "template")))
    with suppress(ValueError, IndexError):
        return shlex.split(line)[0]
    return _at(table, str, "command", "executor") or _at(table, str, "tool", "binary")


def named_files(text: str) -> list[str]:
    """Return each word of a manifest, or of a list of MCP servers, that would be run as code if it is a file."""
    table = Document(text, "The file", "").table
    parser = _at(table, str, "output", "parser").strip()
    program = _program(table)
    words = [program] * ("/" in program or program == _at(table, str, "command", "executor"))
    words += [parser.partition(":")[2]] * parser.lower().startswith("custom:")
    for server in _at(table, dict, "servers").values():
        words += [_at(server, str, "command"), *_listed(server, "args")]
    return [word for word in words if word]


def _at(value: Any, kind: type[T], *keys: str) -> T:
    """Look up keys in any letter case. What is missing, or of another type, is empty."""
    for key in keys:
        pairs = value.items() if isinstance(value, dict) else ()
        value = next((item for name, item in pairs if name.lower().replace("-", "_") == key), None)
    return value if isinstance(value, kind) else kind()


def _listed(value: Any, *keys: str) -> list[str]:
    return [each for each in (*_at(value, list, *keys), _at(value, str, *keys)) if each and isinstance(each, str)]
