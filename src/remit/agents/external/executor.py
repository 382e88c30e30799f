"""Checks that Claude Code can be used, and has it do an agent's task as one call."""

import asyncio
import os
import shutil
from pathlib import Path

from remit.agents import gating, journal, loop
from remit.agents.external.calls import InnerCalls
from remit.agents.external.session import HOST, TOOL, USUAL, Session, target_of
from remit.agents.models.conversation import Model
from remit.agents.project import Definition
from remit.agents.results import EndedError, Termination
from remit.agents.run import Actor, Run
from remit.agents.settings import ModelSettings
from remit.agents.tools.base import Done, Ready
from remit.authority.terms import profile_text
from remit.core.calls import digest_of, freeze
from remit.core.errors import RemitError
from remit.core.labels import Sensitivity
from remit.effects.contracts import Contract, Origin
from remit.effects.network import endpoint
from remit.effects.repository import find_project
from remit.gate.admin import Admin
from remit.gate.changes import Issue
from remit.gate.requests import Caller
from remit.gate.reserving import Reserved
from remit.gate.sessions import Memory, own_prompt_note

_MODES = ("acceptEdits", "bypassPermissions", "default", "dontAsk", "manual", "plan")


def is_external(definition: Definition) -> bool:
    executor = definition.meta("executor").strip().lower().replace("-", "_")
    if executor not in ("", TOOL):
        raise RemitError(f"{definition.file}: there is no executor {executor!r}", f'Use "{TOOL}", or leave it out.')
    return bool(executor)


def check(run: Run, actor: Actor) -> None:
    if not shutil.which(HOST.program):
        raise RemitError(f"{actor.name} needs Claude Code, and `{HOST.program}` is not on the PATH")
    if (mode := actor.definition.meta("permission_mode")) and mode not in _MODES:
        raise RemitError(
            f"{actor.definition.file}: there is no permission_mode {mode!r}", f"Use one of: {', '.join(_MODES)}."
        )
    settings = HOST.settings_path(os.environ)
    # Its hooks are how its calls reach the gate.
    for problem in HOST.off_switches(settings, Path(target_of(run))):
        raise RemitError(problem.rstrip("."))
    gate, project = run.runtime.gate, find_project(target_of(run))
    run.runtime.ensure_grant(actor.definition, project)
    if not gate.authority.current().has_ever_covered(HOST.name, project, is_host=True):
        Admin(gate, "command-line").apply(Issue(profile_text("coding"), "coding", HOST.name, project))


def overhear(run: Run, outsider: str, *, is_the_task: bool) -> None:
    """The program has a session of its own, whose hook would report the task as the user's words."""
    gate = run.runtime.gate
    with gate.vault.transaction():
        memory = Memory(gate.vault, gate.home, Caller(HOST.name, run.id, target_of(run), {}))
        memory.meet_outsider(outsider)
        memory.add([own_prompt_note(run.task.encode(errors="replace").decode())] * is_the_task)


async def converse(run: Run, actor: Actor, task: str) -> str:
    # If its answer was held and the run parked, the program has done its work.
    finished = run.journal.results if run.journal else {}
    if TOOL in finished:
        return await loop.respond(run, actor, finished[TOOL].text)
    definition, session = actor.definition, Session(run, actor)
    is_local = endpoint(run.runtime.variables.get("ANTHROPIC_BASE_URL", "api.anthropic.com")).is_loopback
    model = Model(ModelSettings("anthropic", definition.meta("model") or TOOL), "", is_local)
    if run.sensitivity is Sensitivity.SECRET or (run.sensitivity is Sensitivity.CONFIDENTIAL and not is_local):
        problem = f"The data is {run.sensitivity}, and Claude Code's model may not see it"
        run.record_route(actor, None, problem)
        raise EndedError(Termination.POLICY_DENIAL, problem)
    run.record_route(actor, model, f"Sends {run.sensitivity} data to Claude Code's {model.place} model")

    given = {key: definition.meta(key) for key in ("model", "allowed_tools", "permission_mode") if definition.meta(key)}
    call = freeze(TOOL, {"task": task, "target": target_of(run)} | given)
    origin = Origin(definition.meta("version"), digest_of(definition.source.text))
    needs_approval = definition.meta("human_approval").lower() == "true"
    contract = Contract(fixed={HOST.program: "program"}, result="outside", approval=needs_approval, manifest=origin)

    async def launch(reserved: Reserved) -> Done:
        reserved.spend(call)
        soon = asyncio.get_running_loop().call_soon_threadsafe
        return await run.runtime.in_thread(lambda gate: session.play(gate, task, lambda each: soon(run.listener, each)))

    calls = InnerCalls(run, actor)
    watching = asyncio.create_task(calls.watch(session.wait))
    try:
        async with run.within(run.options.get("seconds") or definition.agent.timeout or USUAL["seconds"]):
            outcome = await gating.carry_out(run, actor, Ready(call, contract, launch))
    finally:
        watching.cancel()
        run.turns += len(session.counts)
        run.spend(model, session.usage)
        run.calls += calls.finish(was_cut_short=session.is_working)
        await asyncio.wait([watching])
    if outcome.record.status != "ran":
        refused = outcome.record.status == "refused"
        raise EndedError(
            Termination.POLICY_DENIAL if refused else session.termination, outcome.record.reason.rstrip(".")
        )
    finished[TOOL] = journal.Result(outcome.text, is_error=False)
    return await loop.respond(run, actor, outcome.text)
