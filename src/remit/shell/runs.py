"""Starts runs on this machine. Each reads the project afresh, since the shell is where it changes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from remit.agents.project import AgentProject
from remit.agents.results import Event, RunResult
from remit.agents.running import Request, run_agents
from remit.agents.runtime import Runtime
from remit.agents.teams import Pattern
from remit.core.errors import RemitError
from remit.core.labels import Label
from remit.core.text import some_of
from remit.gate import projects, upkeep
from remit.gate.holds import HOLD_SECONDS
from remit.shell import saving
from remit.shell.assistant import AssistantRuntime, Drafts
from remit.shell.checking import ASSISTANT
from remit.shell.conversations import Turn
from remit.shell.lines import Line, line, quoted
from remit.shell.progress import Progress
from remit.shell.review import Review

if TYPE_CHECKING:
    from remit.shell.workspace import Workspace


async def run(
    work: "Workspace", names: Sequence[str], task: str, pattern: Pattern | None = None, *, remembers: bool = False
) -> None:
    """With `remembers`, it is one more turn of the conversation with that agent."""
    project = AgentProject(work.root)
    agents = tuple(project.definition(each).name for each in names)
    require_trust(work, project)
    runtime = Runtime(work.home, project, model=work.model)
    result = await _carry_out(work, runtime, Request(agents, task, pattern), remembers=remembers)
    if remembers:
        _remember(work, task, result)


async def assist(work: "Workspace", task: str) -> tuple[Drafts, RunResult]:
    project = AgentProject(work.root)
    drafts = Drafts(project)
    if work.overview.no_model:
        raise work.overview.no_model
    require_trust(work, project)
    await _confirm_addresses(work, project)
    request = Request((ASSISTANT,), task, tools=(drafts.tool,), listener=drafts.name_in)
    runtime = AssistantRuntime(work.home, project, drafts.rules, work.model)
    result = await _carry_out(work, runtime, request, remembers=True)
    # The next turn may ask for a change to a draft that was never saved.
    _remember(work, task, result, *(f"[My draft of {each.path}]\n{each.after}" for each in drafts.edits.values()))
    return drafts, result


def require_trust(work: "Workspace", project: AgentProject) -> None:
    known = upkeep.authority_or_empty(work.home)
    if changed := project.untrusted(known):
        raise RemitError(
            f"Nothing runs until you have read and signed {some_of(changed, 3)}", "/trust shows what changed."
        )
    if projects.trust_of(known, str(project.root)) is None:
        # A run needs a Trust. Here there are no files, so this one is of nothing.
        saving.sign(work.home, project.root, {})


async def _confirm_addresses(work: "Workspace", project: AgentProject) -> None:
    """A Trust covers these only once there are agents. Before that, a repository's .env could still draw a key away."""
    addresses = projects.model_addresses(project.variables)
    if project.files or addresses in ("", work.confirmed_addresses):
        return
    lines = [line("This folder's .env says where a model is. Your words and your API key may be sent there."), Line()]
    if not await work.window.review(
        Review("Use these addresses?", lines + quoted(addresses.rstrip()), {"y": "use them"})
    ):
        raise RemitError("Nothing was sent", "Take those lines out of .env, or agree to them.")
    work.confirmed_addresses = addresses


async def _carry_out(work: "Workspace", runtime: Runtime, request: Request, *, remembers: bool) -> RunResult:
    progress, conversation = Progress(work.transcript), work.conversation

    def listen(event: Event) -> None:
        request.listener(event)
        progress(event)

    async def tell(hold: int) -> None:
        await work.look_for_holds()

    async def unless_paused() -> None:
        await work.tasks.while_paused(request.agents)

    try:
        _export_secrets(work, runtime.project)
        earlier, carried = conversation.earlier(request.agents[0]) if remembers else ((), Label())
        whole = replace(request, earlier=earlier, carried=carried, listener=listen)
        whole = replace(whole, wait=HOLD_SECONDS, asker=tell, before_acting=unless_paused)
        with work.tasks.running(request.agents):
            result, _ = await run_agents(runtime, whole)
    finally:
        await runtime.close()
    progress.end(result)
    conversation.spent.add(result)
    return result


def _export_secrets(work: "Workspace", project: AgentProject) -> None:
    """What an earlier run took from .env would otherwise pass for a real variable, and hide an edit."""
    for name in (each for each in work.exported if os.environ.get(each) != project.variables.get(each)):
        os.environ.pop(name, None)
    before = set(os.environ)
    project.export_secrets()
    work.exported |= os.environ.keys() - before


def _remember(work: "Workspace", task: str, result: RunResult, *more: str) -> None:
    if answer := "\n\n".join(filter(None, (result.answer, *more))):
        work.conversation.remember(Turn(result.agents[0], task, answer, Label(result.label, result.outsider)))
