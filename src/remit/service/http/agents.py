"""Listing, adding and changing agents."""

import asyncio
import json
import re
import uuid
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from remit.automation.registry import Registered, Reported
from remit.automation.roster import Listed, Roster
from remit.automation.store import ConflictError
from remit.automation.work import State
from remit.core import limits, times
from remit.core.calls import digest_of
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.gate import upkeep
from remit.service.http.access import Caller, Manager, Reader
from remit.service.http.replies import moment

router = APIRouter(prefix="/agents", tags=["agents"])

AgentState = Literal[
    "Created", "Initializing", "Ready", "Running", "Suspended", "Waiting", "Completed", "Failed", "Terminating",
    "Terminated", "Unreachable",
]  # fmt: skip
_Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_]([A-Za-z0-9_ .-]{0,62}[A-Za-z0-9_])?$")]
_SILENT_SECONDS = 180


class Summary(BaseModel):
    id: str
    name: str
    state: str


class Creation(BaseModel):
    """With no `dsl`, one is made from the other fields. An `External` agent runs elsewhere, and needs none."""

    name: _Name
    dsl: str | None = None
    execution_mode: str | dict[str, Any] | None = None
    capabilities: list[str] | None = None
    metadata: dict[str, str] | None = None
    description: str = ""
    system_prompt: str = ""
    tools: list[str] | None = None


class Update(BaseModel):
    name: _Name | None = None
    dsl: str | None = None


class Changed(BaseModel):
    id: str
    status: str


class Usage(BaseModel):
    """Agents share a process, so memory and CPU are not known for one."""

    memory_bytes: int | None = None
    cpu_percent: float | None = None
    active_tasks: int


class AgentStatus(BaseModel):
    agent_id: str
    state: str
    last_activity: datetime
    resource_usage: Usage
    execution_mode: str
    metadata: dict[str, str] | None
    last_result: str | None
    recent_events: list[dict[str, Any]]


@router.get("")
def list_agents(caller: Reader) -> list[Summary]:
    counts = caller.node.jobs.open_by_agent()
    own = (each for each in caller.node.roster.agents.values() if caller.key.covers(each.name))
    return [Summary(id=each.id, name=each.name, state=_state(caller, each, counts)) for each in own]


@router.post("")
async def create_agent(caller: Manager, body: Creation) -> Changed:
    """It runs under the project's policies, with the project's tools."""
    modes = [body.execution_mode] if isinstance(body.execution_mode, str) else list(body.execution_mode or ())
    if not set(modes) <= {"Ephemeral", "Persistent", "External"}:
        raise UsageError("`execution_mode` is Ephemeral, Persistent or External", "To repeat an agent, add a schedule.")
    new = Registered(str(uuid.uuid4()), body.name, None if "External" in modes else body.dsl or _source(body))
    return await _change(caller, None, new, "created")


@router.put("/{agent}")
async def update_agent(caller: Manager, agent: str, body: Update) -> Changed:
    old = _registered(caller.agent(agent))
    if body.name not in (None, old.name):
        raise ConflictError("Grants, keys and schedules know an agent by its name", "Add another, and delete this one.")
    return await _change(caller, old, Registered(old.id, old.name, body.dsl or old.source), "updated")


@router.delete("/{agent}")
async def delete_agent(caller: Manager, agent: str) -> Changed:
    """Its schedules are paused."""
    return await _change(caller, _registered(caller.agent(agent)), None, "deleted")


@router.get("/{agent}/status")
def agent_status(caller: Reader, agent: str) -> AgentStatus:
    node, found = caller.node, caller.agent(agent)
    counts, report = node.jobs.open_by_agent(), _report(caller, found)
    worked = [moment(each.ended or each.started or each.created) for each in node.jobs.newest(1, agent=[found.name])]
    return AgentStatus(
        agent_id=found.id,
        state=_state(caller, found, counts),
        last_activity=max([*worked, *filter(None, [report.heard_at])], default=times.now()),
        resource_usage=Usage(active_tasks=counts.get((found.name, State.RUNNING), 0)),
        execution_mode="External" if found.is_elsewhere else "Ephemeral",
        metadata=report.metadata,
        last_result=report.last_result,
        recent_events=[{name: getattr(each, name) for name in each.__struct_fields__} for each in report.events],
    )


async def _change(caller: Caller, old: Registered | None, new: Registered | None, what: str) -> Changed:
    node, subject = caller.node, new or old or Registered("", "", None)

    def change() -> None:
        if new:
            _check(node.home, Roster(node, without=old), new)
        with node.store.writing() as tx:
            node.registry.revise(tx)
            others = [each.name.lower() for each in node.registry.agents.newest(tx) if each.id != subject.id]
            if new and (new.name.lower() in others or len(others) >= limits.API_AGENTS):
                raise ConflictError(f"There is already an agent {new.name}, or {limits.API_AGENTS:,} have been added")
            source = f" as {digest_of(new.source)}" if new and new.source else ""
            caller.record("agent", subject.name, f"The agent {subject.name} was {what}{source}")
            if new:
                node.registry.agents.put(tx, new.id, new)
                return
            node.registry.agents.remove(tx, subject.id)
            node.registry.reports.remove(tx, subject.id)
            for schedule in (each for each in node.schedules.every(tx, [subject.name]) if each.next_run):
                node.schedules.pause(tx, schedule)

    await asyncio.to_thread(change)
    await node.reload_or_say_why()
    return Changed(id=subject.id, status=what)


def _check(home: Home, trial: Roster, new: Registered) -> None:
    """Refuse whatever would keep it, or any block of it, from being served."""
    known = len(trial.problems)
    trial.project.require_trust(upkeep.read_authority(home))
    trial.add(new)
    if new.source is not None:
        trial.project.definition(new.name).check_rules()
    for problem in trial.problems[known:]:
        raise RemitError(problem.removesuffix("."))


def _registered(agent: Listed) -> Registered:
    if agent.registered is None:
        raise ConflictError(
            f"{agent.name} is defined in the project's files", "Change it there, and run `remit trust`."
        )
    return agent.registered


def _source(body: Creation) -> str:
    about = {"description": body.description, "system_prompt": body.system_prompt}
    metadata = ", ".join(f"{name} = {json.dumps(text)}" for name, text in about.items())
    rule = "" if body.tools is None else f"allow: {json.dumps(body.tools)}" if body.tools else "deny: true"
    inside = f"capabilities = {json.dumps(body.capabilities or [])}" + f"\npolicy tools {{ {rule} }}" * bool(rule)
    return f"metadata {{ {metadata} }}\nagent _{re.sub('[ .-]', '_', body.name)} {{\n{inside}\n}}\n"


def _report(caller: Caller, agent: Listed) -> Reported:
    with caller.node.store.reading() as tx:
        return caller.node.registry.reports.get(tx, agent.id) or Reported()


def _state(caller: Caller, agent: Listed, counts: dict[tuple[str, str], int]) -> str:
    if agent.is_elsewhere:
        report = _report(caller, agent)
        is_silent = report.heard_at and (times.now() - report.heard_at).total_seconds() > _SILENT_SECONDS
        return "Unreachable" if is_silent else report.state
    if (agent.name, State.RUNNING) in counts:
        return "Running"
    return "Waiting" if (agent.name, State.PARKED) in counts else "Ready"
