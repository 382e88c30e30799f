"""Starting jobs and governed calls, and following them."""

import asyncio
import json
from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

import msgspec
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from remit.automation.node import Node
from remit.automation.store import id_of
from remit.automation.work import OPEN, Job, NewJob, State, ToolCall, Work
from remit.core import limits
from remit.core.labels import Label, Sensitivity
from remit.service.http.access import Caller, Once, Reader, Runner, job_id
from remit.service.http.replies import moment, moment_or_none

router = APIRouter(tags=["jobs"])

Limit = Annotated[int, Query(ge=1, le=limits.API_PAGE)]
_Wait = Annotated[float, Query(ge=0, le=300, description="How many seconds to wait for it to end or park")]
_Text = Annotated[str, Field(max_length=limits.RUN_INPUT_CHARS)]
_Short = Annotated[str, Field(max_length=limits.NAME_CHARS)]


class Execution(BaseModel):
    """Set `untrusted` if the input is not your own words. Jobs with the same `thread` are one conversation."""

    input: _Text = "{}"
    untrusted: bool = False
    label: Sensitivity = Sensitivity.PUBLIC
    thread: _Short = ""


class Started(BaseModel):
    execution_id: str
    status: str


class Workflow(BaseModel):
    """The agent is `agent_id`, or else `workflow_id`."""

    workflow_id: str
    parameters: Any = None
    agent_id: str | None = None


class BrokeredCall(BaseModel):
    """Calls of one `session` share what has been read. `prompt` is the user's own words, which can vouch."""

    agent: str
    tool: _Short
    arguments: dict[str, Any] = {}
    session: _Short = ""
    prompt: _Text = ""


class Waiting(BaseModel):
    id: str
    digest: str
    tool: str


class JobView(BaseModel):
    """`result` is what `remit run --json` prints. Its receipts are in the ledger of the machine of `worker`."""

    id: str
    agent: str
    trigger: str
    state: State
    schedule: str | None
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    attempts: int
    worker: str | None
    result: dict[str, Any] | None
    holds: list[Waiting]


class Past(BaseModel):
    execution_id: str
    status: str
    timestamp: datetime


class History(BaseModel):
    history: list[Past]


@router.post("/agents/{agent}/execute")
async def execute(caller: Runner, agent: str, body: Execution | None = None, once: Once = None) -> Started:
    """Queue a job. It is on disk when this answers."""
    body, name = body or Execution(), caller.runnable(agent)
    work = Work(
        agent=name,
        trigger="api",
        input=body.input,
        outsider="input that its caller called untrusted" if body.untrusted else None,
        label=Label(body.label),
        thread=id_of("thread", caller.key.id, name, body.thread) * bool(body.thread),
        turns=limits.THREAD_TURNS,
        attempts=3,
    )
    new = NewJob(job_id(caller.key.id, once), work)
    if await caller.node.intake.submit(new):
        return Started(execution_id=new.id, status="execution_started")
    return Started(execution_id=new.id, status=(await caller.node.wait(new.id, 0)).state)


@router.post("/workflows/execute")
async def execute_workflow(caller: Runner, body: Workflow, once: Once = None) -> Started:
    text = body.parameters if isinstance(body.parameters, str) else json.dumps(body.parameters or {})
    execution = Execution.model_construct(input=text)
    return await execute(caller, body.agent_id or body.workflow_id, execution, once)


@router.post("/broker/calls", responses={202: {"model": JobView, "description": "It is held, or has not ended yet"}})
async def call_tool(
    caller: Runner, body: BrokeredCall, response: Response, once: Once = None, wait: _Wait = 60
) -> JobView:
    """Make one call as an agent, through the gate and its sandbox. The tool's output is `result.answer`."""
    name, call = caller.runnable(body.agent), ToolCall(body.tool, body.arguments)
    thread = id_of("broker", caller.key.id, name, body.session)
    new = NewJob(
        job_id(caller.key.id, once), Work(agent=name, trigger="broker", input=body.prompt, call=call, thread=thread)
    )
    await caller.node.intake.submit(new)
    job = await caller.node.wait(new.id, wait)
    response.status_code = 202 if job.state in OPEN else 200
    return await asyncio.to_thread(view_of, caller.node, job)


@router.get("/agents/{agent}/history")
def history(caller: Reader, agent: str, limit: Limit = 100) -> History:
    found = caller.node.jobs.newest(limit, agent=[caller.agent(agent).name])
    return History(
        history=[Past(execution_id=each.id, status=each.state, timestamp=moment(each.created)) for each in found]
    )


@router.get("/jobs")
def list_jobs(
    caller: Reader, state: State | None = None, agent: str | None = None, limit: Limit = 100
) -> list[JobView]:
    """The newest first."""
    agents = caller.key.agents if agent is None else [caller.agent(agent).name]
    return [
        view_of(caller.node, each) for each in caller.node.jobs.newest(limit, agent=agents, state=state and [state])
    ]


@router.get("/jobs/{job}")
async def get_job(caller: Reader, job: UUID, wait: _Wait = 0) -> JobView:
    await asyncio.to_thread(_own, caller, job)
    return await asyncio.to_thread(view_of, caller.node, await caller.node.wait(str(job), wait))


@router.post("/jobs/{job}/cancel")
def cancel_job(caller: Runner, job: UUID) -> JobView:
    caller.node.legs.cancel(_own(caller, job).id)
    caller.record("job-cancelled", str(job), f"The job {job} was cancelled")
    return view_of(caller.node, _own(caller, job))


@router.post("/jobs/{job}/retry")
def retry_job(caller: Runner, job: UUID) -> JobView:
    """Run a job that did not succeed as a new one. Whatever the first did may then happen again."""
    node, old = caller.node, _own(caller, job)
    with node.store.writing() as tx:
        node.jobs.require_room(tx, node.roster.settings.up.queue_limit)
        new = node.jobs.again(tx, old.id)
        caller.record("job-retried", old.id, f"The {old.state} job {old.id} is to run again")
    node.queue.wake()
    return view_of(node, node.jobs.get(new))


def view_of(node: Node, job: Job) -> JobView:
    held = node.holds.pending(job=job.id) if job.state in (State.PARKED, State.RUNNING) else []
    return JobView(
        **{name: getattr(job, name) for name in ("id", "agent", "trigger", "state", "schedule", "attempts", "worker")},
        created_at=moment(job.created),
        started_at=moment_or_none(job.started),
        ended_at=moment_or_none(job.ended),
        result=msgspec.to_builtins(job.result),
        holds=[Waiting(id=each.id, digest=each.view.digest, tool=each.view.tool) for each in held],
    )


def _own(caller: Caller, job: UUID) -> Job:
    found = caller.node.jobs.get(str(job))
    caller.check(found.agent, "job")
    return found
