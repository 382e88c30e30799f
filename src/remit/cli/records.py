"""What the commands that list, show and revoke signed records have in common."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from cyclopts import Parameter

from remit.agents import SYMBI_PREFIX
from remit.authority.records import Grant, Record
from remit.authority.store import Authority
from remit.authority.terms import profile_text
from remit.cli import terminal
from remit.cli.terminal import Json, say
from remit.core import times
from remit.core.decisions import Mode
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.effects.repository import find_project
from remit.gate import upkeep
from remit.gate.admin import Admin
from remit.gate.changes import Change, Issue, Revoke
from remit.gate.gate import Gate
from remit.hosts.registry import HOSTS
from remit.mcp.names import PROXY_PREFIX
from remit.service import client
from remit.service.broker import AGENT_PREFIX

R = TypeVar("R", bound=Record)

Id = Annotated[str, Parameter(name="ID", help="Its id, from the list.")]
# Spelled as in a Grant, where the parser would otherwise make it `audit-only`.
ModeChoice = Annotated[Mode | None, Parameter(name_transform=lambda name: name.lower().replace("-", "_"))]
All = Annotated[bool, Parameter(name="--all", help="Include those that have ended.", show_default=False)]


def authority() -> Authority:
    home = Home.locate()
    return upkeep.authority_or_empty(home)


@contextlib.contextmanager
def open_gate() -> Iterator[Gate]:
    home = Home.locate()
    home.require_set_up()
    with contextlib.closing(Gate(home)) as gate:
        yield gate


def sign(change: Change) -> list[Record]:
    home = Home.locate()
    if not home.is_set_up:
        upkeep.set_up(home)
    return client.apply(home, change)


def first_use(home: Home) -> None:
    """Make the state folder and a `coding` Grant. One that was revoked or has expired was meant to end."""
    with upkeep.first_use_lock(home), contextlib.closing(Gate(home)) as gate:
        if not any(
            isinstance(each, Grant) and not (each.agent or each.project or each.skill)
            for each in gate.authority.current().records
        ):
            Admin(gate, "command-line").apply(Issue(profile_text("coding"), "coding"))


def project_of(folder: Path | None = None) -> str:
    if folder and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    return find_project(os.path.realpath(folder or "."))


def agent_named(name: str) -> str:
    if name.lower() in (*HOSTS, "sandbox", "tools"):
        return name.lower()
    if name.startswith(prefixes := (AGENT_PREFIX, PROXY_PREFIX, SYMBI_PREFIX)) and name not in prefixes:
        return name
    raise UsageError(
        f"{name!r} is not an agent",
        f"Use one of: {', '.join(HOSTS)}, sandbox, tools, {AGENT_PREFIX}NAME, {PROXY_PREFIX}NAME, {SYMBI_PREFIX}NAME.",
    )


def find(name: str, kind: type[R], words: str) -> R:
    record = authority().find(name)
    if not isinstance(record, kind):
        raise RemitError(f"{name} is not the id of {words}")
    return record


def listed(kind: type[R], *, everything: bool) -> list[R]:
    known, now = authority(), times.now()
    return [
        each for each in known.records if isinstance(each, kind) and (everything or known.state(each, now) == "active")
    ]


def fields(record: Record, known: Authority) -> dict[str, Any]:
    absent = dict.fromkeys(record.__struct_fields__)
    return absent | dict(msgspec.to_builtins(record)) | {"state": known.state(record, times.now())}


def show_list(records: list[R], summary: Callable[[R], str], if_none: str, *, json: bool) -> None:
    known, now = authority(), times.now()
    if json:
        terminal.print_json([fields(record, known) for record in records])
    elif records:
        rows = ([each.id, known.state(each, now), expiry(each), summary(each)] for each in records)
        terminal.table(rows, ["ID", "STATE", "EXPIRES", "WHAT"])
    else:
        say(if_none)


def expiry(record: Record) -> str:
    return times.local(record.expires_at) if record.expires_at else "never"


def revoker(words: str, *kinds: type[Record]) -> Callable[..., None]:
    """Return a command that ends only these kinds of record, so that a mistaken id cannot end a Grant."""

    def revoke(name: Id, /, *, json: Json = False) -> None:
        if not isinstance(authority().find(name), kinds):
            raise RemitError(f"{name} is not the id of {words}")
        [record] = client.apply(Home.locate(), Revoke(name))
        terminal.print_json(record) if json else say(f"Revoked {name}, from the next call on.")

    return revoke
