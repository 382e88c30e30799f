"""The agents, jobs and holds of the `remit up` that the shell is attached to."""

import asyncio
import contextlib
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct

from remit.agents.results import Event, RunResult
from remit.core import times
from remit.core.errors import RemitError
from remit.shell.holds import Held, Waiting
from remit.shell.lines import Line, Rows, hint, line, table
from remit.shell.link import Link
from remit.shell.progress import Progress
from remit.shell.review import Review

if TYPE_CHECKING:
    from remit.shell.workspace import Workspace

Moment = Annotated[datetime, Meta(tz=True)]

_OPEN = ("queued", "running", "parked")
_WAIT_SECONDS = 20
_JOBS = 30


class _Agent(Struct):
    name: str
    state: str


class _Call(Struct):
    tool: str
    arguments: dict[str, Any]


class _Approval(Struct):
    id: str
    agent: str
    job_id: str
    summary: str
    reason: str
    digest: str
    context_snapshot: _Call
    expires_at: Moment
    status: str


class _Started(Struct):
    execution_id: str


class _Job(Struct):
    id: str
    agent: str
    trigger: str
    state: str
    created_at: Moment
    result: RunResult | None


class Remote:
    poll_seconds = 1.0

    def __init__(self, link: Link) -> None:
        self.link, self.title, self.names = link, link.title, list[str]()
        self._is_leaving = False

    def leave(self) -> None:
        """From now on, a run that the shell stops following goes on there."""
        self._is_leaving = True

    async def waiting(self) -> list[Waiting]:
        found = await self.link.get(list[_Approval], "approvals")
        return [Waiting(each.id, each.status, each.agent, each.summary, each.expires_at) for each in found]

    async def held(self, name: str) -> Held:
        one = await self.link.get(_Approval, "approvals", name)
        call, about = one.context_snapshot, (name, one.status, one.agent, one.summary, one.expires_at)
        return Held(*about, call.tool, one.digest, {"job": one.job_id}, [one.reason], call.arguments)

    async def answer(self, held: Held, *, approves: bool) -> None:
        body = {"digest": held.digest} if approves else {}
        await self.link.post(object, "approvals", held.id, "approve" if approves else "deny", **body)

    async def agents(self) -> list[_Agent]:
        found = await self.link.get(list[_Agent], "agents")
        self.names = [each.name for each in found]
        return found

    async def named(self, wanted: str) -> str:
        for each in (each for each in await self.agents() if each.name.lower() == wanted.lower()):
            return each.name
        raise RemitError(f"{self.title} has no agent {wanted}", "/agents lists them.")

    async def list_agents(self, work: "Workspace") -> None:
        rows: Rows = [[(each.name, "bold"), each.state.lower()] for each in await self.agents()]
        work.say(*table(rows, ["NAME", "STATE"]) if rows else [line(f"{self.title} has none for this key.")])

    async def describe_agent(self, work: "Workspace", name: str) -> None:
        work.say(*facts(await self.link.get(dict[str, Any], "agents", name, "status")))

    async def run(self, work: "Workspace", name: str, task: str, thread: str = "") -> None:
        """Its turns and their labels are kept there, under the `thread`."""
        started = await self.link.post(_Started, "agents", name, "execute", input=task, thread=thread)
        try:
            while (job := await self.link.get(_Job, "jobs", started.execution_id, wait=_WAIT_SECONDS)).state in _OPEN:
                await asyncio.sleep(self.poll_seconds)
        except asyncio.CancelledError:
            if not self._is_leaving:
                await self.link.post(object, "jobs", started.execution_id, "cancel")
            raise
        except RemitError as error:
            raise RemitError(error.problem, f"Job {started.execution_id[:8]} may still be running: /logs.") from None
        if job.result is None:
            raise RemitError(f"Job {job.id[:8]} ended as {job.state}")
        progress = Progress(work.transcript)
        for call in job.result.calls:
            progress(Event("call", call.agent, call=call))
        progress.end(job.result)
        work.conversation.spent.add(job.result)

    async def stop(self, name: str) -> int:
        found = [each for state in _OPEN for each in await self.link.get(list[_Job], "jobs", agent=name, state=state)]
        for each in found:
            await self.link.post(object, "jobs", each.id, "cancel")
        return len(found)

    async def destroy(self, work: "Workspace", wanted: str) -> None:
        name = await self.named(wanted)
        lines = [line(name, lead=("agent ", "dim")), hint("Its schedules are paused.")]
        if await work.window.review(Review(f"Delete it from {self.title}?", lines, {"y": "delete"})):
            await self.link.ask("DELETE", object, "agents", name)
            work.say(line(f"Deleted {name}."))
        else:
            work.say(hint("Nothing was changed."))

    async def list_jobs(self, work: "Workspace", agent: str) -> None:
        work.say(*_listed(await self._jobs(agent)) or [line("There are no jobs.")])

    async def monitor(self, work: "Workspace", agent: str) -> None:
        states = {each.id: each.state for each in await self._jobs(agent) if each.state not in _OPEN}
        work.say(hint(f"Showing each job of {self.title} as it changes. Esc stops."))
        while True:
            found = await self._jobs(agent)
            work.say(*_listed([each for each in found if states.get(each.id) != each.state]))
            states = {each.id: each.state for each in found}
            await asyncio.sleep(self.poll_seconds)

    async def _jobs(self, agent: str) -> list[_Job]:
        return (await self.link.get(list[_Job], "jobs", agent=agent, limit=_JOBS))[::-1]


def facts(fields: dict[str, Any]) -> list[Line]:
    return table(
        [(name.replace("_", " ")[:24], "dim"), str(value)] for name, value in fields.items() if value not in (None, [])
    )


def when(moment: datetime | None) -> str:
    with contextlib.suppress(OverflowError, ValueError):
        return times.local(moment)[5:] if moment else ""
    return ""


def _listed(jobs: list[_Job]) -> list[Line]:
    return table(
        [each.id[:8], (when(each.created_at), "dim"), (each.state.ljust(9), "cyan"), f"{each.agent}, by {each.trigger}"]
        for each in jobs
    )
