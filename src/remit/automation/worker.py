"""Runs the legs that the queue hands to this process."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from remit.agents.acting import Hands
from remit.agents.journal import ParkedError
from remit.agents.results import EndedError, Event, Listener, RunResult, Termination
from remit.agents.run import Actor, Run
from remit.agents.running import Request, run_agents
from remit.agents.tools.offering import tools_of
from remit.automation.chat.approving import notices
from remit.automation.delivering import Courier, KeepConfidential
from remit.automation.holds import View
from remit.automation.legs import Leg
from remit.automation.messaging import Messenger
from remit.automation.roster import Roster
from remit.automation.store import UnavailableError
from remit.automation.work import ToolCall
from remit.core.errors import RemitError
from remit.core.labels import Sensitivity

if TYPE_CHECKING:
    from remit.automation.node import Node


log = logging.getLogger(__name__)


class Worker:
    """`running` has each leg's task. `listeners` are told of the progress of the jobs that run here."""

    def __init__(self, node: "Node") -> None:
        self._node, self._legs, self._loop = node, node.legs, asyncio.get_running_loop()
        self.running: dict[str, tuple[Leg, asyncio.Task[tuple[RunResult, bool]]]] = {}
        self.listeners: dict[str, Listener] = {}

    def take(self, job: str, number: int) -> None:
        """On one of the queue's threads."""
        if leg := self._claim(job, number):
            asyncio.run_coroutine_threadsafe(self._run(leg), self._loop).result()
        # This leg counts against the worker until it has returned.
        self._loop.call_soon_threadsafe(self._node.note_progress, job)

    def interrupt(self) -> None:
        """Stop every run. One that is between calls is parked, and goes on later."""
        for leg, task in self.running.values():
            leg.journal.is_pausing = True
            task.cancel()

    def _claim(self, job: str, number: int) -> Leg | None:
        while not self._loop.is_closed():
            try:
                return self._legs.claim(job, number, self._node.name)
            except UnavailableError:
                time.sleep(1)
        raise UnavailableError("The worker has stopped, and the leg stays on the queue")

    async def _run(self, leg: Leg) -> None:
        roster = self._node.roster
        roster.users += 1
        try:
            await self._see_through(roster, leg)
        finally:
            roster.users -= 1

    async def _see_through(self, roster: Roster, leg: Leg) -> None:
        watch = self._node.telemetry.watch(leg.job, leg.work)
        try:
            result = await self._attempt(roster, leg, watch)
        except RemitError as error:
            result = _failure(leg, str(error).rstrip("."))
        except asyncio.CancelledError:
            result = _failure(leg, "It was stopped", Termination.CANCELLED)
        except Exception as error:  # The job must end somehow, whatever the cause.
            log.exception("Job %s could not be run", leg.job)
            result = _failure(leg, f"remit failed ({type(error).__name__})", Termination.UNCONFIRMED_EFFECTS)
        watch.end(result)
        if result:
            await _stubbornly(partial(self._legs.finish, leg, result))
        outcome = f"{result.termination}{f': {result.problem}' * bool(result.problem)}" if result else "parked"
        log.info("Job %s (%s, %s): %s", leg.job, leg.work.agent, leg.work.trigger, outcome)

    async def _attempt(self, roster: Roster, leg: Leg, watch: Listener) -> RunResult | None:
        """Return None if it has parked."""
        runtime = roster.runtime(leg.work.surface)
        task = asyncio.create_task(run_agents(runtime, self._request(roster, leg, watch)))
        self.running[leg.job] = leg, task
        try:
            return (await task)[0]
        except ParkedError:
            label = leg.journal.so_far.label if leg.journal.so_far else Sensitivity.CONFIDENTIAL
            held = [(View.of(runtime.gate, wait.hold, label), wait.until) for wait in leg.journal.waits.values()]
            tell = partial(notices, roster, leg.work)
            await _stubbornly(partial(self._legs.park, leg, held, tell))
            return None
        finally:
            # Its next leg may have begun here already.
            if self.running.get(leg.job) == (leg, task):
                del self.running[leg.job]

    def _request(self, roster: Roster, leg: Leg, watch: Listener) -> Request:
        node, work, wait = self._node, leg.work, roster.settings.escalation.timeout_seconds * leg.work.may_park
        acted: asyncio.Future[None] | None = None
        carried = leg.thread.label | work.label

        def listen(event: Event) -> None:
            watch(event)
            if listener := self.listeners.get(leg.job):
                listener(event)

        async def before_acting() -> None:
            nonlocal acted
            acted = acted or asyncio.ensure_future(asyncio.to_thread(self._legs.act, leg))
            try:
                await asyncio.shield(acted)
            except RemitError as error:
                raise EndedError(Termination.ERROR, error.problem) from None

        async def ask(hold: int) -> None:
            """An external executor's own calls cannot park, so they wait."""
            held = [(View.of(roster.runtime(work.surface).gate, hold, carried.sensitivity), time.time() + wait)]
            await asyncio.to_thread(self._legs.show, leg, held, partial(notices, roster, work))

        request = Request(
            (roster.runnable(work.agent),),
            work.input,
            invocation_id=leg.job,
            wait=wait,
            asker=ask,
            listener=listen,
            outsider=work.outsider,
            earlier=leg.thread.said,
            carried=carried,
            policies=roster.judges(work.policies),
            journal=leg.journal,
            before_acting=before_acting,
        )
        if work.report:
            courier = Courier(roster, node.lines, node.client, work, work.report)
            return replace(request, work=courier.deliver, policies=(KeepConfidential(),))
        request = replace(request, tools=(Messenger(node, roster, node.client, leg.job, work).tool(),))
        return replace(request, work=partial(_call, work.call)) if work.call else request


async def _call(call: ToolCall, run: Run, actor: Actor) -> str:
    with tools_of(run, actor) as tools:
        outcome = await Hands(run, actor, tools, None).use(call.tool.replace(".", "__"), call.arguments)
    if outcome.record.status == "ran":
        return outcome.text
    termination = Termination.POLICY_DENIAL if outcome.record.status == "refused" else Termination.ERROR
    raise EndedError(termination, outcome.record.reason.rstrip("."), outcome.text)


def _failure(leg: Leg, problem: str, termination: Termination = Termination.ERROR) -> RunResult:
    return RunResult(invocation_id=leg.job, agents=[leg.work.agent], termination=termination, problem=problem)


async def _stubbornly(step: Callable[[], None]) -> None:
    """What a run has done is not given up because the database is away. It keeps no thread while it waits."""
    while True:
        try:
            return await asyncio.to_thread(step)
        except UnavailableError:
            await asyncio.sleep(1)
