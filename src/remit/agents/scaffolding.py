"""Writes a new project, and its AGENTS.md."""

import json
import os
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from msgspec import Struct

from remit.agents.project import Definition
from remit.core import limits
from remit.core.data import shipped
from remit.core.errors import RemitError
from remit.core.files import read_text, write_atomically
from remit.core.text import visible
from remit.gate.projects import SETTINGS, VARIABLES

COMPOSE = "docker-compose.yml"

_START, _END = "<!-- agents-md:auto-start -->", "<!-- agents-md:auto-end -->"


class Part(Struct):
    """Its `permits` go in the file `policies/POLICY.cedar`. `first` is a command to run before its agent."""

    about: str = ""
    files: dict[str, str] = {}
    builtin: list[str] = []
    permits: list[str] = []
    policy: str = "default"
    settings: str = ""
    includes: str = ""
    first: str = ""


class Scaffolds(Struct):
    profiles: dict[str, list[str]]
    templates: dict[str, str]
    common: dict[str, str]
    parts: dict[str, Part]


@dataclass
class Written:
    made: dict[str, str] = field(default_factory=dict)
    kept: list[str] = field(default_factory=list)


@cache
def scaffolds() -> Scaffolds:
    return shipped("remit.agents", "scaffolds.toml", Scaffolds)


def files_for(names: Sequence[str], schemapin: str, sandbox: str) -> dict[str, str]:
    """`sandbox` is the text of the [sandbox] tables, if there are any."""
    known = scaffolds()
    parts = [known.parts[each] for name in names for each in (name, known.parts[name].includes) if each]
    files, permits = dict(known.common), dict[str, dict[str, None]]()
    builtin = list(dict.fromkeys(tool for part in parts for tool in part.builtin))
    permits["default"] = dict.fromkeys(f"tool_call::{tool}" for tool in builtin)
    for part in parts:
        files |= part.files
        permits.setdefault(part.policy, {}).update(dict.fromkeys(part.permits))
    for name, actions in ((f"policies/{name}.cedar", actions) for name, actions in permits.items() if actions):
        listed = ",\n".join(f'        Action::"{each}"' for each in actions)
        permit = f"permit (\n    principal,\n    action in [\n{listed}\n    ],\n    resource\n);\n"
        files[name] = f"{files[name]}\n{permit}" if name in files else permit
    settings = "".join(f"\n{each}" for each in (sandbox, *(part.settings for part in parts)) if each)
    files["remit.toml"] = files["remit.toml"].format(
        builtin=json.dumps(builtin), schemapin=schemapin, settings=settings
    )
    if "[models.default]" in settings:
        files["remit.toml"] = files["remit.toml"].partition("\n# With no [models.default]")[0]
    example = files[".env.example"]
    return files | {VARIABLES: example.format(key=secrets.token_hex(32)), ".env.example": example.format(key="")}


def write_project(root: Path, files: dict[str, str], *, force: bool) -> Written:
    """Only the settings are ever written over, and the earlier ones are kept beside them."""
    for name in (name for name in SETTINGS if (root / name).exists() and not force):
        remedy = "Pass --force to write remit.toml anyway. To use the project as it is, run `remit trust`."
        raise RemitError(f"{root / name} is there already", remedy)
    written = Written()
    for name, text in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if name in SETTINGS and path.exists():
            path.rename(path.with_name(f"{name}.before-{secrets.token_hex(3)}"))
        if os.path.lexists(path):
            written.kept.append(name)
        else:
            write_atomically(path, text.encode(), 0o600 if name == VARIABLES else 0o644, replace=False)
            written.made[name] = text
    ignore = root / ".gitignore"
    before = read_text(ignore, limits.SETTINGS_BYTES) if ignore.exists() else ""
    if not {VARIABLES, f"/{VARIABLES}"} & set(map(str.strip, before.splitlines())):
        with ignore.open("a", encoding="utf-8") as file:
            file.write("\n" * (before[-1:] not in ("", "\n")) + f"{VARIABLES}\n")
    return written


def agents_md(definitions: Iterable[Definition]) -> str:
    lines = ["## Agents", ""]
    for each in definitions:
        signature = ", ".join(f"{name}: {kind}" for name, kind in each.agent.parameters)
        lines += [f"### {each.name}", "", *filter(None, [_plain(each.meta("description"))]), ""]
        lines += [f"- Defined in `{_plain(each.file)}`", f"- Run it with `remit run {each.name} --input TEXT`"]
        lines += [f"- Takes `{signature}`"] * bool(signature)
        lines += [f"- Capabilities: {_plain(', '.join(each.agent.capabilities))}"] * bool(each.agent.capabilities) + [
            ""
        ]
    return "\n".join(lines)


def write_agents_md(path: Path, definitions: Iterable[Definition]) -> None:
    """Only the part between the two marks is remit's."""
    text = read_text(path, limits.SETTINGS_BYTES, "utf-8") if path.exists() else "# AGENTS.md\n"
    ending = "\r\n" if "\r\n" in text else "\n"
    before, start, rest = text.partition(_START)
    if text.count(_START) > 1 or (text.count(_START), rest.count(_END)) != (text.count(_END),) * 2:
        raise RemitError(f"The marks in {path} are not one pair", f"Keep one {_START}, and one {_END} after it.")
    part = ending.join([_START, *agents_md(definitions).split("\n"), _END])
    text = before + part + rest.partition(_END)[2] if start else f"{text.rstrip()}{ending * 2}{part}{ending}"
    write_atomically(path.resolve(), text.encode(), path.stat().st_mode & 0o777 if path.exists() else 0o644)


def _plain(text: str) -> str:
    return visible(" ".join(text.split())).replace("<", "&lt;")
