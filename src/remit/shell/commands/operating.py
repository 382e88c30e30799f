"""Commands that are remit's own, run as they would be in a terminal."""

import asyncio
import re
from typing import TYPE_CHECKING

from remit.core.decisions import Verdict
from remit.core.errors import RemitError, UsageError
from remit.shell.children import printed
from remit.shell.commands import running
from remit.shell.commands.base import Handler, first_word, only_here, words_of
from remit.shell.lines import hint, line, problem
from remit.shell.review import Review

if TYPE_CHECKING:
    from remit.shell.workspace import Workspace

TARGETS = ("local", "cloudrun", "aws")
_AUDITS = ("list", "verify", "show", "inspect", "key", "reconcile", "retain", "prune", "export")


def passing(*command: str, usual: str = "") -> Handler:
    async def run(work: "Workspace", rest: str) -> None:
        await work.remit(*command, *words_of(rest or usual))

    return run


async def gate(work: "Workspace", _: str) -> None:
    work.window.action_gate()


async def logs(work: "Workspace", rest: str) -> None:
    if work.remote:
        await work.remote.list_jobs(work, first_word(rest)[0])
    elif rest and not rest.startswith("-"):
        running.show_receipts(work, first_word(rest)[0])
    else:
        await work.remit("logs", *words_of(rest))


async def audit(work: "Workspace", rest: str) -> None:
    only_here(work, "read its ledger")
    first, *more = words_of(rest) or ["list"]
    if first == "export":
        raise RemitError("An export is for a file, and not for this screen", "Run `remit audit export > FILE`.")
    if first == "prune":
        await _at_the_terminal(work, "audit", first, *more)
    elif first in _AUDITS:
        await work.remit("audit", first, *more)
    elif first.startswith("-"):
        await work.remit("audit", "list", first, *more)
    elif first in list(Verdict) or re.fullmatch(r"(?:[0-9]+[smhdw])+", first):
        await work.remit("audit", "list", "--verdict" if first.isalpha() else "--since", first, *more)
    elif first.isdigit():
        await work.remit("audit", "show", first, *more)
    else:
        running.show_receipts(work, first.removeprefix("@"))


async def skills(work: "Workspace", rest: str) -> None:
    verb, *more = words_of(rest) or ["list"]
    if verb in ("add", "install", "update", "remove") and more:
        await _at_the_terminal(work, "skills", "add" if verb == "install" else verb, *more)
    else:
        await work.remit("skills", "add" if verb == "install" else verb, *more)


async def secrets(work: "Workspace", rest: str) -> None:
    verb, *more = words_of(rest) or ["list"]
    if verb == "get":
        raise RemitError("remit never shows a secret", "/secrets check NAME says whether a tool would find it.")
    if verb == "rekey":
        await _at_the_terminal(work, "secrets", verb, *more)
    elif verb != "set" or not more:
        await work.remit("secrets", "remove" if verb == "delete" else verb, *more)
    elif value := await work.window.secret(f"Value of {more[0]}"):
        await work.remit("secrets", "set", *more, stdin=value)
    else:
        work.say(hint("Nothing was changed."))


async def deploy(work: "Workspace", rest: str) -> None:
    words = [each for each in words_of(rest) if each not in ("--yes", "-y")]
    if words and words[0] in ("list", "logs", "stop"):
        remedy = "Ask Docker, gcloud or aws. A deployment ends by printing the lines that do so."
        raise RemitError("remit keeps no list of what it has deployed", remedy)
    if not (target := next((each for each in words[:2] if each in TARGETS), None)):
        raise UsageError("Say where to", "Write it like: /deploy local AGENT. The others are cloudrun and aws.")
    words.remove(target)
    arguments = ["deploy", target, *(each.removeprefix("@") for each in words[:1]), *words[1:]]
    if any(each.partition("=")[0] in ("--plan", "--output", "--help", "-h") for each in words):
        await work.remit(*arguments)
        return
    if (plan := await _plan(work, arguments)) is None:
        return
    instead = f"Run `remit deploy {target}` in a terminal."
    if not await work.window.review(Review(f"Deploy to {target}?", printed(plan), {"y": "deploy"}, instead=instead)):
        work.say(hint("Nothing was changed."))
    elif await _plan(work, arguments) == plan:
        await work.remit(*arguments, "--yes")
    else:
        raise RemitError("The plan has changed since it was shown, so nothing was deployed", "Run /deploy again.")


async def _at_the_terminal(work: "Workspace", *arguments: str) -> None:
    """A command that shows something and then asks does both itself, so what is agreed to is what it showed."""
    with work.window.handed_over():
        status = await asyncio.to_thread(work.children.run_at_the_terminal, arguments)
    named = f"remit {' '.join(arguments[:2])}"
    work.say(*problem(RemitError(f"`{named}` ended with status {status}")) if status else [line(f"`{named}` is done.")])


async def _plan(work: "Workspace", arguments: list[str]) -> str | None:
    texts = [""]

    def keep(text: str) -> None:
        texts[0] = text

    if await work.children.run([*arguments, "--plan"], keep, columns=work.window.columns - 4):
        work.say(*printed(texts[0]))
        return None
    return texts[0]
