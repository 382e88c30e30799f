"""Schedules, which Symbiont's routes call jobs. Its SDK refuses a field that it does not know, so none is added."""

import uuid
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
from fastapi import APIRouter, Query
from pydantic import BaseModel

from remit.automation.destinations import Chat, Delivery
from remit.automation.schedules import Missed, Overlap, Schedule, SessionMode, Terms, require_own
from remit.automation.store import Tx
from remit.automation.work import Job, State
from remit.core.errors import UsageError
from remit.service.http.access import Caller, Reader, Runner
from remit.service.http.jobs import Limit
from remit.service.http.replies import moment, moment_or_none

router = APIRouter(prefix="/schedules", tags=["schedules"])

_TERMS = {
    "cron_expression": "cron",
    "policy_ids": "policies",
    "jitter_max_secs": "jitter",
    "delivery_config": "delivery",
}
_RUNS = {State.QUEUED: "Running", State.PARKED: "Running"}


class Update(BaseModel):
    """Only an admin key can say where results go."""

    cron_expression: str | None = None
    at: str | None = None
    timezone: str | None = None
    policy_ids: list[str] | None = None
    one_shot: bool | None = None
    input: str | None = None
    jitter_max_secs: int | None = None
    max_concurrent: int | None = None
    max_retries: int | None = None
    overlap: Overlap | None = None
    missed: Missed | None = None
    session_mode: SessionMode | None = None
    delivery_config: dict[str, Any] | None = None


class Creation(Update):
    name: str
    agent_name: str


class Created(BaseModel):
    job_id: str
    next_run: datetime | None
    status: str


class Summary(BaseModel):
    job_id: str
    name: str
    cron_expression: str
    timezone: str
    status: str
    enabled: bool
    next_run: datetime | None
    run_count: int


class Detail(Summary):
    one_shot: bool
    last_run: datetime | None
    failure_count: int
    created_at: datetime
    updated_at: datetime


class Acted(BaseModel):
    job_id: str
    action: str
    status: str


class Deleted(BaseModel):
    job_id: str
    deleted: bool


class Run(BaseModel):
    run_id: str
    started_at: datetime
    completed_at: datetime | None
    status: str
    error: str | None
    execution_time_ms: int | None


class History(BaseModel):
    job_id: str
    history: list[Run]


class NextRuns(BaseModel):
    job_id: str
    next_runs: list[datetime]


@router.get("")
def list_schedules(caller: Reader, status: str | None = None) -> list[Summary]:
    with caller.node.store.reading() as tx:
        every = caller.node.schedules.every(tx, caller.key.agents)
    return [Summary(**_fields(each)) for each in every if status is None or status.lower() == each.status.lower()]


@router.post("")
def create_schedule(caller: Runner, body: Creation) -> Created:
    terms = _revised(caller, Terms(name=body.name, agent=caller.runnable(body.agent_name)), body)
    with caller.node.store.writing() as tx:
        made = caller.node.schedules.add(tx, str(uuid.uuid4()), terms, "api")
        caller.record("schedule", made.id, f"Added the schedule {terms.name}, for {terms.agent}")
    return Created(job_id=made.id, next_run=moment_or_none(made.next_run), status=made.status)


@router.get("/{schedule}")
def get_schedule(caller: Reader, schedule: UUID) -> Detail:
    return Detail(**_fields(_read(caller, schedule)))


@router.put("/{schedule}")
def update_schedule(caller: Runner, schedule: UUID, body: Update) -> Detail:
    with caller.node.store.writing() as tx:
        require_own(old := _own(caller, tx, schedule))
        # Whoever could change its task or drop its policies would have those destinations to use as they liked.
        if old.terms.delivery.channels or old.terms.policies:
            caller.needing("manage")
        new = caller.node.schedules.rewrite(tx, old, _revised(caller, old.terms, body))
        caller.record("schedule", old.id, f"Changed the schedule {old.terms.name}")
    return Detail(**_fields(new))


@router.delete("/{schedule}")
def delete_schedule(caller: Runner, schedule: UUID) -> Deleted:
    with caller.node.store.writing() as tx:
        if (old := _own(caller, tx, schedule)).terms.delivery.channels:
            caller.needing("manage")
        caller.node.schedules.remove(tx, old)
        caller.record("schedule", old.id, f"Removed the schedule {old.terms.name}")
    return Deleted(job_id=old.id, deleted=True)


@router.post("/{schedule}/{action}")
def act(caller: Runner, schedule: UUID, action: Literal["pause", "resume", "trigger"]) -> Acted:
    """`resume` also revives one whose status is DeadLetter."""
    node = caller.node
    with node.store.writing() as tx:
        old = _own(caller, tx, schedule)
        if action == "trigger":
            node.jobs.require_room(tx, node.roster.settings.up.queue_limit)
        {"pause": node.schedules.pause, "resume": node.schedules.resume, "trigger": node.ticker.trigger}[action](
            tx, old
        )
        caller.record("schedule", old.id, f"Asked the schedule {old.terms.name} to {action}")
    node.queue.wake()
    return Acted(job_id=old.id, action=action, status={"pause": "paused", "resume": "active"}.get(action, "triggered"))


@router.get("/{schedule}/history")
def schedule_history(caller: Reader, schedule: UUID, limit: Limit = 50) -> History:
    name = _read(caller, schedule).id
    return History(job_id=name, history=list(map(_run, caller.node.jobs.newest(limit, schedule=[name]))))


@router.get("/{schedule}/next-runs")
def next_runs(caller: Reader, schedule: UUID, count: Annotated[int, Query(ge=1, le=100)] = 10) -> NextRuns:
    found = _read(caller, schedule)
    return NextRuns(job_id=found.id, next_runs=list(map(moment, found.next_runs(count))))


def _revised(caller: Caller, old: Terms, body: Update) -> Terms:
    given = body.model_dump(exclude_none=True, include=set(Update.model_fields))
    changes = {_TERMS.get(name, name): value for name, value in given.items()}
    changes = ({"cron": None, "at": None} if {"cron", "at"} & changes.keys() else {}) | changes
    try:
        terms = msgspec.convert(msgspec.to_builtins(old) | changes, Terms)
    except ValueError as error:
        raise UsageError(str(error).replace("$.delivery", "delivery_config"), "See `remit docs schedules`.") from None
    if terms.delivery not in (old.delivery, Delivery()):
        caller.needing("manage")
    # The bot's token would go there.
    if any(isinstance(each, Chat) and each.server for each in terms.delivery.channels):
        raise UsageError("A destination cannot name a `server`", "Set `service_url` on the channel.")
    caller.node.roster.judges(terms.policies)
    return terms


def _own(caller: Caller, tx: Tx, schedule: UUID) -> Schedule:
    found = caller.node.schedules.locked(tx, str(schedule))
    caller.check(found.terms.agent, "schedule")
    return found


def _read(caller: Caller, schedule: UUID) -> Schedule:
    with caller.node.store.reading() as tx:
        return _own(caller, tx, schedule)


def _fields(schedule: Schedule) -> dict[str, Any]:
    terms = schedule.terms
    return {
        "job_id": schedule.id,
        "name": terms.name,
        "cron_expression": terms.cron or terms.at,
        "timezone": terms.timezone,
        "status": schedule.status,
        "enabled": schedule.status == "Active",
        "next_run": moment_or_none(schedule.next_run),
        "run_count": schedule.runs,
        "one_shot": terms.is_once,
        "last_run": moment_or_none(schedule.last_run),
        "failure_count": schedule.failures,
        "created_at": moment(schedule.created),
        "updated_at": moment(schedule.updated),
    }


def _run(job: Job) -> Run:
    is_late = job.state is State.FAILED and job.result is not None and job.result.termination == "timeout"
    return Run(
        run_id=job.id,
        started_at=moment(job.started or job.created),
        completed_at=moment_or_none(job.ended),
        status="TimedOut" if is_late else _RUNS.get(job.state, job.state.capitalize()),
        error=job.problem or None,
        execution_time_ms=int((job.ended - job.started) * 1000) if job.ended and job.started else None,
    )
