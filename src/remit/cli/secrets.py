"""`remit secrets`. No command takes a value as an argument, or prints one."""

import getpass
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from remit.cli import records, terminal
from remit.cli.terminal import Flag, Json, say
from remit.core import limits
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.core.text import counted
from remit.gate import upkeep
from remit.secrets.finding import find, open_store
from remit.secrets.local import LocalStore
from remit.secrets.names import SHARED, checked_name, checked_value, folded, is_name
from remit.secrets.settings import Encryption, Format
from remit.secrets.store import Store

app = App(name="secrets", help="A tool gets a secret only as it runs. Each use has a receipt, and output is masked.")

Name = Annotated[str, Parameter(name="NAME", help="The secret's name.")]
Agent = Annotated[
    str | None,
    Parameter(help="Whose it is, such as sandbox or python:mailer. Without this, it is shared by all agents."),
]


@app.command(name="set")
def set_secret(
    name: Name,
    /,
    *stray: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    agent: Agent = None,
    json: Json = False,
) -> None:
    """Keep a secret. Its value is asked for, or read from standard input."""
    if stray:
        raise UsageError(
            "Only a name goes on the command line, where other programs and your shell's history can see it",
            "Run `remit secrets set NAME [--agent AGENT]`, and type the value or pipe it in.",
        )
    home, namespace, name = Home.locate(), _namespace(agent), checked_name(name)
    store = open_store(home)
    _put(home, store, namespace, {name: checked_value(name, _read_value(f"Value of {name}"))})
    _report(f"Kept {name} for {_whom(namespace)}, in {store.title}.", _fields(store, namespace, name), json=json)


@app.command(name="list")
def list_secrets(
    *, agent: Annotated[str | None, Parameter(help="Only those that this agent can get.")] = None, json: Json = False
) -> None:
    """Show the names of the secrets, and whose each is."""
    store = open_store(Home.locate())
    namespaces = dict.fromkeys((_namespace(agent), SHARED)) if agent else [None]
    found = sorted(each for namespace in namespaces for each in store.names(namespace))
    if json:
        terminal.print_json([_fields(store, *each) for each in found])
    elif found:
        terminal.table(([name, namespace] for namespace, name in found), ["NAME", "AGENT"])
    else:
        say(f"There are none in {store.title}. Add one with `remit secrets set NAME`.")


@app.command
def remove(name: Name, /, *, agent: Agent = None, json: Json = False) -> None:
    """Delete a secret."""
    home, namespace, name = Home.locate(), _namespace(agent), checked_name(name)
    store = open_store(home)
    alike = [each for _, each in store.names(namespace) if folded(each) == folded(name)]
    if not alike:
        raise RemitError(
            f"There is no secret {name} for {_whom(namespace)}", "`remit secrets list` shows which --agent each has."
        )
    name = name if name in alike else alike[0]
    _record(home, "secret-removed", [name], f"Removing from {store.title} ({namespace}) the value of")
    store.remove(namespace, name)
    _report(f"Removed {name} for {_whom(namespace)}.", _fields(store, namespace, name), json=json)


@app.command(name="import")
def import_file(
    file: Annotated[Path, Parameter(name="FILE", help="It is left as it is.")],
    /,
    *,
    kind: Annotated[Format | None, Parameter(name="--format", help="If the file's name does not say.")] = None,
    agent: Agent = None,
    json: Json = False,
) -> None:
    """Copy in a .env, JSON, YAML or TOML file, or one that Symbiont encrypted."""
    from remit.secrets.files import read_file  # Its parsers are slow to import.

    home, namespace = Home.locate(), _namespace(agent)
    store, values = open_store(home), read_file(file, kind, Encryption())
    for position, (name, value) in enumerate(values.items(), 1):
        if not is_name(name):
            raise RemitError(f"{file}: entry {position} has no usable name", "Use letters, digits, `_`, `.` and `-`.")
        checked_value(name, value)
    if len(set(map(folded, values))) < len(values):
        raise RemitError(f"{file} has two names that differ only in letter case or punctuation", "Keep one.")
    if not values:
        raise RemitError(f"{file} has no values in it")
    _put(home, store, namespace, values)
    done = f"Kept {counted(len(values), 'secret')} for {_whom(namespace)}, in {store.title}."
    _report(f"{done} {file} is as it was.", [_fields(store, namespace, name) for name in values], json=json)


@app.command
def check(*names: Name, agent: Agent = None, json: Json = False) -> int:
    """Show that the store opens, or where each name or reference would be found."""
    store, namespace = open_store(Home.locate()), _namespace(agent)

    def opens() -> str:
        return f"{store.title} has {len(store.names(namespace)):,} for {_whom(namespace)}"

    def source_of(name: str) -> upkeep.Check:
        return upkeep.run_check(name, lambda: find(store, namespace, name).source)

    checks = list(map(source_of, names)) or [upkeep.run_check("store", opens)]
    if json:
        terminal.print_json(checks)
    else:
        terminal.table([("ok", "green") if each.ok else ("no", "red"), each.name, each.detail] for each in checks)
    return int(not all(each.ok for each in checks))


@app.command
def rekey(
    *,
    key_file: Annotated[Flag, Parameter(help="Use a key in the state folder, and no master key.")] = False,
    json: Json = False,
) -> None:
    """Encrypt the local store under a new master key, which is asked for or read from standard input."""
    home = Home.locate()
    store = open_store(home)
    if not isinstance(store, LocalStore):
        raise RemitError(f"Your secrets are in {store.title}, whose keys are not remit's to change")
    store.names()
    key = None if key_file else checked_value("the master key", _read_value("New master key", twice=True).strip())
    _record(home, "secrets-rekeyed", [store.title], "Changing the key of")
    store.rekey(key)
    needs = "opens with the key in the state folder" if key_file else "needs that key in REMIT_MASTER_KEY"
    _report(f"The local store now {needs}.", {"key": "key-file" if key_file else "master-key"}, json=json)


def _namespace(agent: str | None) -> str:
    return SHARED if agent is None or agent.lower() == SHARED else records.agent_named(agent)


def _whom(namespace: str) -> str:
    return "all agents" if namespace == SHARED else namespace


def _fields(store: Store, namespace: str, name: str) -> dict[str, str]:
    return {"name": name, "agent": namespace, "store": store.title}


def _report(text: str, fields: Any, *, json: bool) -> None:
    terminal.print_json(fields) if json else say(text)


def _read_value(prompt: str, *, twice: bool = False) -> str:
    """Leave out what an editor or `echo` adds: a byte-order mark, and the end of a single line."""
    if sys.stdin.isatty():
        try:
            typed = getpass.getpass(f"{prompt} (not shown): ")
            if twice and typed != getpass.getpass("Once more: "):
                raise RemitError("The two differ, so nothing was changed")
        except EOFError:
            return ""
        return typed
    data = sys.stdin.buffer.read(limits.SECRET_BYTES + 8).removeprefix(b"\xef\xbb\xbf")
    line = data.removesuffix(b"\n").removesuffix(b"\r")
    return (data if b"\n" in line else line).decode(errors="surrogateescape")


def _put(home: Home, store: Store, namespace: str, values: dict[str, str]) -> None:
    _record(home, "secret-set", list(values), f"Writing to {store.title} ({namespace}) the value of")
    store.put(namespace, values)


def _record(home: Home, event: str, subjects: list[str], reason: str) -> None:
    with upkeep.first_use_lock(home):
        for subject in subjects:
            upkeep.record_notice(home, event, subject, f"{reason} {subject}")
