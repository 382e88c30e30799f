"""Probes, status and metrics."""

import asyncio
import shutil
import time
from datetime import datetime

import psutil
import sqlalchemy as sa
from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

import remit
from remit.automation.store import UnavailableError
from remit.automation.tables import jobs
from remit.automation.work import State
from remit.core import times
from remit.service.http.access import Caller, Manager, Reader, door_of
from remit.service.http.replies import ForbiddenError

router = APIRouter(tags=["health"])
unprefixed = APIRouter(tags=["health"])

_PROCESS = psutil.Process()


class Health(BaseModel):
    status: str
    uptime_seconds: int
    timestamp: datetime
    version: str


class Status(BaseModel):
    version: str
    healthy: bool
    agent_count: int
    schedule_count: int
    channel_count: int
    worker: str
    workers: int
    public_key: str
    problems: list[str]


class Metrics(BaseModel):
    """The three counts of things that this process does not keep are always 0."""

    uptime_seconds: int
    memory_usage_bytes: int
    memory_usage_percent: float
    cpu_usage_percent: float
    disk_usage_bytes: int
    disk_usage_percent: float
    active_agents: int
    total_agents: int
    jobs: dict[str, int]
    secrets_count: int = 0
    mcp_connections: int = 0
    vector_db_items: int = 0


class SchedulerHealth(BaseModel):
    is_running: bool
    store_accessible: bool
    jobs_total: int
    jobs_active: int
    jobs_paused: int
    jobs_dead_letter: int
    global_active_runs: int
    max_concurrent: int
    runs_total: int
    runs_succeeded: int
    runs_failed: int
    average_execution_time_ms: float
    longest_run_ms: int


class Reloaded(BaseModel):
    agent_count: int
    problems: list[str]


@router.get("/health")
@router.get("/health/live")
async def health(request: Request) -> Health:
    node = door_of(request).node
    status = "degraded" if node.trouble or node.is_stopping else "healthy"
    uptime = int(time.monotonic() - node.began)
    return Health(status=status, uptime_seconds=uptime, timestamp=times.now(), version=remit.__version__)


@router.get("/health/ready")
async def ready(request: Request) -> Health:
    """503 while it starts or stops, or if it cannot reach its database."""
    if (found := await health(request)).status != "healthy":
        raise UnavailableError("It is not ready")
    return found


@router.get("/status")
def status(caller: Reader) -> Status:
    node, roster = caller.node, caller.node.roster
    with node.store.reading() as tx:
        own = len(node.schedules.every(tx, caller.key.agents)) if caller.key.agents else None
        schedules = sum(node.schedules.counts(tx).values()) if own is None else own
    return Status(
        version=remit.__version__,
        healthy=not node.trouble,
        agent_count=sum(map(caller.key.covers, roster.agents)),
        schedule_count=schedules,
        channel_count=len(roster.channels),
        worker=node.name,
        workers=node.living_workers(),
        public_key=node.store.signer.public_key,
        problems=roster.problems if caller.key.may("manage") else [],
    )


@router.get("/metrics")
def metrics(caller: Reader) -> Metrics:
    node, disk = caller.node, shutil.disk_usage(caller.node.home.root)
    counts = {pair: count for pair, count in node.jobs.open_by_agent().items() if caller.key.covers(pair[0])}
    return Metrics(
        uptime_seconds=int(time.monotonic() - node.began),
        memory_usage_bytes=_PROCESS.memory_info().rss,
        memory_usage_percent=_PROCESS.memory_percent(),
        cpu_usage_percent=_PROCESS.cpu_percent(),
        disk_usage_bytes=disk.used,
        disk_usage_percent=100 * disk.used / max(disk.total, 1),
        active_agents=sum(state == State.RUNNING for _, state in counts),
        total_agents=sum(map(caller.key.covers, node.roster.agents)),
        jobs={state: sum(count for (_, each), count in counts.items() if each == state) for _, state in counts},
    )


@router.get("/health/scheduler")
def scheduler(caller: Reader) -> SchedulerHealth:
    node, took = _for_all(caller).node, (jobs.c.ended - jobs.c.started) * 1000
    query = sa.select(jobs.c.state, sa.func.count(), sa.func.sum(took), sa.func.max(took), sa.func.count(took))
    with node.store.reading() as tx:
        schedules = node.schedules.counts(tx)
        rows = tx.execute(query.where(jobs.c.schedule.is_not(None)).group_by(jobs.c.state)).all()
    runs = {row[0]: row[1] for row in rows}
    return SchedulerHealth(
        is_running=not (node.trouble or node.is_stopping),
        store_accessible=True,
        jobs_total=sum(schedules.values()),
        jobs_active=schedules.get("Active", 0),
        jobs_paused=schedules.get("Paused", 0),
        jobs_dead_letter=schedules.get("DeadLetter", 0),
        global_active_runs=runs.get(State.RUNNING, 0),
        max_concurrent=node.roster.settings.up.concurrency,
        runs_total=sum(runs.values()),
        runs_succeeded=runs.get(State.SUCCEEDED, 0),
        runs_failed=runs.get(State.FAILED, 0) + runs.get(State.UNCERTAIN, 0),
        average_execution_time_ms=sum(row[2] or 0 for row in rows) / max(sum(row[4] for row in rows), 1),
        longest_run_ms=int(max((row[3] or 0 for row in rows), default=0)),
    )


@router.post("/reload")
async def reload(caller: Manager) -> Reloaded:
    """Read the project again. A worker also does so by itself after `remit trust`."""
    roster = await caller.node.reload()
    return Reloaded(agent_count=len(roster.agents), problems=roster.problems)


@unprefixed.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def prometheus(caller: Reader) -> Response:
    """For Prometheus."""
    node = _for_all(caller).node
    node.telemetry.open_jobs = await asyncio.to_thread(node.jobs.open_by_agent)
    return Response(await asyncio.to_thread(generate_latest), media_type=CONTENT_TYPE_LATEST)


def _for_all(caller: Caller) -> Caller:
    if caller.key.agents:
        raise ForbiddenError("This is about every agent, and the key is for only some")
    return caller
