"""Reads a typed line: which command it is, and how much of it may be shown and kept."""

import difflib
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple

from remit.agents.screening import screened
from remit.core.errors import RemitError
from remit.core.redaction import MASK, secrets_in
from remit.provenance.labels import surely_secret
from remit.provenance.screening import without_secrets
from remit.shell.commands import authoring, running
from remit.shell.commands.base import Command
from remit.shell.commands.table import BY_NAME, describe

if TYPE_CHECKING:
    from remit.shell.workspace import Workspace

_COMMAND = re.compile(r"(/[\w?-]*)(?:\s+|$)(.*)", re.DOTALL)
_SECRET_VALUE = re.compile(r"(?i)(?:set|add|put)\s+[^\s=]+(?=[\s=])(?!\s+--agent[\s=]\S+$)")
_REFERENCE = r"--[\w-]+[\s=]+env:\w+"
_HARMLESS = re.compile(rf"[^\s-]\S*(?:\s+(?:{_REFERENCE}|--(?:agent|name|[a-z-]+-(?:id|url))[\s=]+\S+)(?!\S))*|")
# These name a secret, and do not hold one.
_NAMING = re.compile(rf"{_REFERENCE}|--secret[\s=]+[A-Z_][A-Z0-9_]*(?:=\S+)?(?!\S)")


class Entry(NamedTuple):
    """`shown` is for the screen, the history and the saved conversation."""

    title: str
    shown: str
    carry_out: Callable[["Workspace"], Awaitable[None]]
    is_worth_keeping: bool = False


def read(text: str, *, is_dsl: bool) -> Entry:
    found = _COMMAND.fullmatch(text)
    if found is None:
        text = screened(text)
        if is_dsl:
            return Entry("checking", text, lambda work: authoring.check_source(work, text))
        return Entry("working", text, lambda work: running.talk(work, text), is_worth_keeping=True)
    name, rest = found[1].lower(), found[2]
    if (command := BY_NAME.get(name)) is None:
        close = difflib.get_close_matches(name, BY_NAME, 1)
        # It may be a misspelt /secrets, so the rest is not kept.
        return _refused(name, f"There is no command {name}", f"Did you mean {close[0]}?" if close else "See /help.")
    if rest.lower() in ("help", "--help", "-h"):
        return Entry(name, text, lambda work: describe(work, name))
    if command.takes_prose:
        rest = screened(rest)
    elif (safe := _without_values(command, rest)) != rest:
        remedy = "Leave the value out, and you are asked for it."
        return _refused(f"{name} {safe}", "That line may have had a secret on it, so it was not run or kept", remedy)
    return Entry(name, f"{name} {rest}".strip(), lambda work: command.run(work, rest), command.takes_prose)


def _without_values(command: Command, rest: str) -> str:
    """Such a line may become a program's arguments, which any process can read."""
    if command.name == "/secrets" and (found := _SECRET_VALUE.match(rest)):
        return found[0]
    # What these take besides their first word is mostly secret, so only what is known not to be is kept.
    if command.name in ("/attach", "/connect") and (found := _HARMLESS.match(rest)):
        rest = found[0]
    values = {*surely_secret(rest), *secrets_in(" " + _NAMING.sub("", rest))} - {MASK, ""}
    return str(without_secrets(rest, sorted(values, key=len, reverse=True)))


def _refused(shown: str, problem: str, remedy: str) -> Entry:
    async def refuse(_: "Workspace") -> None:
        raise RemitError(problem, remedy)

    return Entry("", shown, refuse)
