"""The conversation itself: saving it, trimming it, and what it has cost."""

import os
import uuid
from typing import TYPE_CHECKING

from msgspec.structs import replace

from remit.agents.project import AgentProject
from remit.core import times
from remit.core.errors import RemitError, UsageError
from remit.core.files import write_atomically
from remit.core.text import counted
from remit.shell.commands.base import needed
from remit.shell.conversations import Conversation
from remit.shell.holds import PENDING
from remit.shell.lines import Rows, hint, line, table
from remit.shell.overview import look_at
from remit.shell.progress import title_of

if TYPE_CHECKING:
    from remit.shell.workspace import Workspace


async def snapshot(work: "Workspace", rest: str) -> None:
    name = rest or f"{times.now().astimezone():%Y%m%d-%H%M%S}"
    work.saved.save(replace(work.conversation, id=str(uuid.uuid4()), name=name, shown=work.transcript.lines()))
    work.say(line(f"Saved. /resume {name} comes back to this point."))


async def resume(work: "Workspace", rest: str) -> None:
    if rest:
        _leave(work)
        work.resume(work.saved.find(rest))
        return
    rows: Rows = [
        [each.name or each.id[:8], (times.local(each.saved_at)[:16], "dim"), each.title] for each in work.saved.listed()
    ]
    work.say(
        *table(rows, ["NAME OR ID", "SAVED", "BEGINS"]) if rows else [line("This project has no saved conversations.")]
    )


def resumable(work: "Workspace") -> list[str]:
    try:
        return [each.name or each.id[:8] for each in work.saved.listed() if each.id != work.conversation.id]
    except (RemitError, OSError):
        return []


async def new(work: "Workspace", _: str) -> None:
    _leave(work)
    before, work.conversation, work.drafted = work.conversation, Conversation(), None
    work.window.clear()
    work.say(hint(f"This is a new conversation.{f' /resume {before.id[:8]} goes back.' * bool(before.title)}"))


async def branch(work: "Workspace", _: str) -> None:
    _leave(work)
    before = work.conversation.id[:8] if work.conversation.title else ""
    work.conversation.id = str(uuid.uuid4())
    work.say(line(f"This is now a copy. /resume {before} goes back." if before else "There is nothing to copy yet."))


async def export(work: "Workspace", rest: str) -> None:
    path = work.root / os.path.expanduser(needed(rest.strip("'\""), "/export notes.txt"))
    text = "".join(f"{each.text.rstrip()}\n" for each in work.transcript.lines())
    if not path.parent.is_dir():
        raise RemitError(f"{path.parent} is not a folder")
    try:
        write_atomically(path, text.encode(), replace=False)
    except FileExistsError:
        raise RemitError(f"{path} is there already", "Choose another name.") from None
    work.say(line(f"Wrote {path}."))


async def compact(work: "Workspace", rest: str) -> None:
    number = rest.replace(",", "").replace("_", "")
    if rest and not (number.isascii() and number.isdigit() and len(number) < 10):
        raise UsageError("That is not a number of tokens", "Write it like: /compact 4000")
    count = work.conversation.compact(int(number) if rest else _remembered(work) // 2)
    work.say(line(f"Forgot {counted(count, 'turn')}, oldest first. About {_remembered(work):,} tokens are left."))


async def context(work: "Workspace", _: str) -> None:
    budget, rows = AgentProject(work.root).settings.run.context_token_budget, []
    for agent in dict.fromkeys(each.agent for each in work.conversation.turns):
        earlier, label = work.conversation.earlier(agent)
        tokens = sum(each.tokens for each in work.conversation.turns if each.agent == agent)
        labelled = label.sensitivity + f", with an outsider's text from {label.outsider}" * bool(label.outsider)
        rows.append([title_of(agent), str(len(earlier)), f"{tokens:,}", labelled])
    work.say(*table(rows, ["WITH", "TURNS", "TOKENS", "LABEL"]) if rows else [line("Nothing is remembered yet.")])
    work.say(hint(f"A model is sent up to about {budget:,} tokens. The oldest turns are left out first."))


async def cost(work: "Workspace", _: str) -> None:
    spent = work.conversation.spent
    unknown = f" The price of {counted(spent.unpriced, 'run')} is not known." * bool(spent.unpriced)
    tokens = f"{spent.input:,} tokens in, {spent.output:,} out"
    work.say(line(f"{counted(spent.runs, 'run')}: {tokens}, about ${spent.cost:,.4f}.{unknown}"))


async def model(work: "Workspace", rest: str) -> None:
    wanted = None if rest == "default" else rest or work.model
    found = look_at(work.home, work.root, wanted)
    if error := found.problem or found.no_model:
        raise error
    work.model = wanted
    work.say(line("The model is ", (found.model, "bold"), "."))
    choose = (
        f"/model NAME picks one of: {', '.join(found.models)}."
        if found.models[1:]
        else "Add others as [models.NAME] in remit.toml."
    )
    work.say(*[hint(choose)] * (not rest))


async def status(work: "Workspace", _: str) -> None:
    found, conversation = work.overview, work.conversation
    signed = f"{counted(len(found.unsigned), 'file')} not signed: /trust" if found.unsigned else "all signed"
    rows = [
        ("project", str(work.root)),
        (
            "files",
            str(found.problem or (f"{counted(len(found.agents), 'agent')}, {signed}" if found.files else "none yet")),
        ),
        ("model", found.model or str(found.no_model or "not known")),
        ("attached", work.remote.title if work.remote else "no"),
        ("holds", f"{sum(each.state == PENDING for each in work.waiting)} waiting on {work.inbox.title}"),
        ("running", ", ".join(name for each in work.tasks.others for name in each.agents) or "nothing"),
        ("conversation", f"{conversation.id[:8]}, {counted(len(conversation.turns), 'turn')}"),
        ("state", str(work.home.root)),
    ]
    work.say(*table([(name, "dim"), text] for name, text in rows))


async def clear(work: "Workspace", _: str) -> None:
    work.window.clear()


async def leave(work: "Workspace", _: str) -> None:
    work.window.exit()


def _remembered(work: "Workspace") -> int:
    return sum(each.tokens for each in work.conversation.turns)


def _leave(work: "Workspace") -> None:
    """A run that ended later would put its turn in the wrong conversation."""
    if any(each.agents for each in work.tasks.others):
        raise RemitError("An agent is still running in this conversation", "Wait for it, or /stop it.")
    work.save()
