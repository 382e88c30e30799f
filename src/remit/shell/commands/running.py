"""Running agents, and looking into them."""

import asyncio
import re
import time
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from remit.agents.project import AgentProject
from remit.agents.teams import Pattern
from remit.core import times
from remit.core.errors import RemitError
from remit.core.text import counted
from remit.effects.repository import find_project
from remit.gate import upkeep
from remit.gate.summaries import is_routine, summary
from remit.ledger.receipts import Receipt
from remit.shell import runs
from remit.shell.commands import authoring
from remit.shell.commands.base import Handler, first_word, needed, only_here
from remit.shell.lines import Line, Rows, hint, line, prose, table

if TYPE_CHECKING:
    from remit.shell.workspace import Workspace

_RECEIPTS = 30
_STYLES = {"allow": "green", "redact": "blue", "hold": "yellow", "deny": "red"}


async def talk(work: "Workspace", text: str) -> None:
    name, after = first_word(text)
    if text.startswith("@") and after and name in (work.remote.names if work.remote else work.overview.agents):
        await _ask(work, name, after)
    elif work.conversation.focus:
        await _ask(work, work.conversation.focus, text)
    else:
        await authoring.assist(work, text)


async def run(work: "Workspace", rest: str) -> None:
    name, task = first_word(needed(rest, "/run AGENT TASK"))
    await (work.remote.run(work, name, task or "{}") if work.remote else runs.run(work, [name], task or "{}"))


async def ask(work: "Workspace", rest: str) -> None:
    name, task = first_word(rest)
    await _ask(work, name, needed(task, "/ask AGENT MESSAGE"))


async def send(work: "Workspace", rest: str) -> None:
    name, task = first_word(rest)
    work.tasks.own.is_in_front = False
    await _ask(work, name, needed(task, "/send AGENT MESSAGE"))


def team(pattern: Pattern) -> Handler:
    async def play(work: "Workspace", rest: str) -> None:
        only_here(work, "run several agents together")
        found = re.fullmatch(r"([^\s,]+(?:\s*,\s*[^\s,]+)+)\s+(.+)", rest, re.DOTALL)
        task = needed(found[2] if found else "", f"/{pattern} first,second TASK")
        names = [each.strip().removeprefix("@") for each in (found[1] if found else "").split(",")]
        await runs.run(work, names, task, pattern)

    return play


async def agents(work: "Workspace", rest: str) -> None:
    if first_word(rest)[0] == "load":
        raise RemitError(
            "Only this project's own agents can run, once signed", "Copy the files into agents/, then /trust."
        )
    if work.remote:
        await work.remote.list_agents(work)
        return
    project = AgentProject(work.root)
    rows: Rows = [
        [(name, "bold"), _state(work, name, each.file), each.meta("description")]
        for name, each in project.definitions.items()
    ]
    work.say(
        *table(rows, ["NAME", "STATE", "DOES"])
        if rows
        else [line("There are none yet. /spawn drafts one, and /init makes one.")]
    )
    project.check_sources()


async def focus(work: "Workspace", rest: str) -> None:
    verb, after = first_word(rest)
    name = first_word(needed(after, "/agent use AGENT"))[0] if verb == "use" else verb
    if name in ("clear", "orchestrator"):
        work.conversation.focus = ""
    elif name not in ("", "status"):
        work.conversation.focus = await work.remote.named(name) if work.remote else _named(work, name)
    chosen = work.conversation.focus
    work.say(
        line(
            f"What you type goes to {chosen}. /agent clear ends that."
            if chosen
            else "What you type goes to the assistant."
        )
    )


async def stop(work: "Workspace", rest: str) -> None:
    name = needed(first_word(rest)[0], "/stop AGENT")
    name = await work.remote.named(name) if work.remote else _named(work, name)
    count, where = (
        (await work.remote.stop(name), work.remote.title) if work.remote else (work.tasks.cancel(name), "This shell")
    )
    work.say(line(f"Stopping {counted(count, 'run')} of {name}." if count else f"{where} is not running {name}."))


async def pause(work: "Workspace", rest: str) -> None:
    only_here(work, "pause an agent")
    work.tasks.paused.add(name := _named(work, needed(first_word(rest)[0], "/pause AGENT")))
    work.say(
        line(f"This shell's runs of {name} now wait before their next call, until /resume-agent or their time limit.")
    )


async def unpause(work: "Workspace", rest: str) -> None:
    only_here(work, "pause an agent")
    name = _named(work, needed(first_word(rest)[0], "/resume-agent AGENT"))
    work.say(line(f"{name} goes on." if name in work.tasks.paused else f"{name} is not paused."))
    work.tasks.paused.discard(name)


async def debug(work: "Workspace", rest: str) -> None:
    name = needed(first_word(rest)[0], "/debug AGENT")
    if work.remote:
        await work.remote.describe_agent(work, name)
        return
    each = AgentProject(work.root).definition(name)
    grant = upkeep.authority_or_empty(work.home).grant_for(each.principal, find_project(str(work.root)))
    earlier, label = work.conversation.earlier(each.name)
    rows = [("file", each.file), ("state", _state(work, each.name, each.file)[0]), ("principal", each.principal)]
    rows += [("Grant", f"{grant.id}, from {grant.origin}" if grant else "none in force. Its first run issues one")]
    rows += [("remembers", f"{counted(len(earlier), 'turn')} of this conversation, labelled {label.sensitivity}")]
    work.say(*table([(title, "dim"), text] for title, text in rows), *prose(each.source.text.strip()))
    each.check_rules()


async def memory(work: "Workspace", rest: str) -> None:
    from remit.knowledge.memory import Memory

    only_here(work, "read an agent's memory")
    name, query = first_word(needed(rest, "/memory AGENT QUERY"))
    verb = name if query and name in ("inspect", "compact", "purge") and name not in work.overview.agents else ""
    name, query = first_word(query) if verb else (name, query)
    project = AgentProject(work.root)
    runs.require_trust(work, project)
    if (place := (each := project.definition(name)).memory) is None:
        raise RemitError(f"{each.name} keeps no memory", 'Give it `with memory = "persistent" {}`.')
    if verb in ("compact", "purge"):
        remedy = f"Notes expire after {times.spell(place.retention)}. To drop some now, edit or delete that file."
        raise RemitError(f"Its memory is a file of yours, {place.path}/{each.name}/memory.md", remedy)
    notes = Memory(work.home, work.root, place.path, each.name, place.retention)
    hits = await asyncio.to_thread(notes.recall, query, 10, place.weights, project.settings.knowledge.model)
    for hit in hits:
        whose = ", which an outsider may have written" * bool(hit.label.outsider)
        work.say(hint(f"{hit.source}:{hit.line}, {hit.label.sensitivity}{whose}"), *prose(hit.text))
    work.say(*[line("Nothing was found.")] * (not hits))


async def monitor(work: "Workspace", rest: str) -> None:
    if work.remote:
        await work.remote.monitor(work, first_word(rest)[0])
        return
    agent = _principal(work, first_word(rest)[0])
    rows = [
        [each.title, ", ".join(each.agents), f"{time.monotonic() - each.began:.0f} s"]
        for each in work.tasks.others
        if each.agents
    ]
    work.say(*table(rows), hint(f"Showing each new receipt{f' of {agent}' * bool(agent)}. Esc stops."))
    last = max((each.id for each in _receipts(work, "", 0)), default=0)
    while True:
        await asyncio.sleep(0.3)
        if new := _receipts(work, agent, last):
            last = new[-1].id
            work.say(*_listed(new))


def show_receipts(work: "Workspace", name: str) -> None:
    found = _receipts(work, agent := _principal(work, name), 0)
    work.say(*_listed(found) or [line(f"{agent} has no receipts.")])


def _receipts(work: "Workspace", agent: str, after: int) -> list[Receipt]:
    if not work.home.is_set_up:
        return []
    with upkeep.open_ledger(work.home) as ledger:
        found = (each for each in ledger.newest_first("agent" * bool(agent), agent, after) if not is_routine(each))
        return list(islice(found, _RECEIPTS * (10 if after else 1)))[::-1]


def _listed(receipts: Iterable[Receipt]) -> list[Line]:
    def row(each: Receipt) -> list[tuple[str, str]]:
        outcome = each.verdict or each.event or ""
        when = times.local(each.time)[11:] if each.time else ""
        return [
            (f"{each.id:>5}", ""),
            (when, "dim"),
            (outcome.ljust(9), _STYLES.get(outcome, "cyan")),
            (summary(each), ""),
        ]

    return table(map(row, receipts))


async def _ask(work: "Workspace", name: str, task: str) -> None:
    if work.remote:
        await work.remote.run(work, name, task, work.conversation.id)
    else:
        await runs.run(work, [name], task, remembers=True)


def _named(work: "Workspace", name: str) -> str:
    return AgentProject(work.root).definition(name).name


def _principal(work: "Workspace", name: str) -> str:
    """Any other name is left as it is, for a host such as claude-code."""
    return next((each.principal for own, each in work.overview.agents.items() if own.lower() == name.lower()), name)


def _state(work: "Workspace", name: str, file: str) -> tuple[str, str]:
    if name in work.tasks.paused:
        return "paused", "yellow"
    if any(name in each.agents for each in work.tasks.others):
        return "running", "cyan"
    return ("unsigned", "yellow") if file in work.overview.unsigned else ("ready", "green")
