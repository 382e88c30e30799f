"""How a job moves from state to state. Each step is one transaction, on the job's locked row.

A worker marks the row `acted` before the first call of a leg goes to the gate, and may do so only while the row has
its token. So after a crash, a leg that had not acted is safe to run again, and one that had is uncertain. A worker
that was only thought dead finds that it has lost the token, and does not begin.
"""

import contextlib
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from remit.agents.journal import Journal
from remit.agents.results import RunResult, Termination
from remit.automation.destinations import Chat, Delivery
from remit.automation.holds import Holds, View
from remit.automation.jobs import Jobs
from remit.automation.schedules import Schedules
from remit.automation.store import ConflictError, NotFoundError, Tx, id_of
from remit.automation.tables import jobs
from remit.automation.threads import Thread, Threads
from remit.automation.ticking import Ticker
from remit.automation.work import OPEN, NewJob, Report, State, Work
from remit.core import limits
from remit.core.errors import RemitError
from remit.core.labels import Label

# Holds, each with when it expires; and what makes the notices of one, from its id.
Waiting = Sequence[tuple[View, float]]
Tell = Callable[[str, View], Sequence[NewJob]]

_STATES = {
    Termination.COMPLETED: State.SUCCEEDED,
    Termination.UNCONFIRMED_EFFECTS: State.UNCERTAIN,
    Termination.CANCELLED: State.CANCELLED,
}
_CUT_SHORT = "Its worker died after it had begun to act, so nobody knows how far it got"


class Leg(NamedTuple):
    job: str
    token: str
    work: Work
    journal: Journal
    thread: Thread


class Legs:
    def __init__(self, rows: Jobs, retry_seconds: float = 5) -> None:
        self._jobs, self._store, self.retry_seconds = rows, rows.store, retry_seconds
        self._holds, self._threads, self._ticker = Holds(rows.store), Threads(rows.store), Ticker(rows)

    def claim(self, job: str, number: int, worker: str) -> Leg | None:
        with self._store.writing() as tx, contextlib.suppress(NotFoundError):
            row = self._jobs.locked(tx, job)
            if row.leg != number or row.state not in (State.QUEUED, State.RUNNING):
                return None
            if (leg := self._opened(tx, row)) is None:
                return None
            crashes = row.crashes + (row.state == State.RUNNING)
            if row.acted:
                self._end(tx, row, _result_of(row, Termination.UNCONFIRMED_EFFECTS, _CUT_SHORT))
            elif row.stop:
                self._end(tx, row, _result_of(row, Termination.CANCELLED, "It was cancelled"))
            elif crashes >= limits.JOB_CRASHES:
                self._end(tx, row, _result_of(row, Termination.ERROR, f"Its worker died {crashes} times"))
            elif row.machine not in (None, self._store.machine):
                self._requeue(tx, row, crashes=crashes)
            else:
                taken = {"token": leg.token, "worker": worker, "started": row.started or time.time()}
                self._jobs.change(tx, row.id, state=State.RUNNING, crashes=crashes, **taken)
                return leg
        return None

    def act(self, leg: Leg) -> None:
        update = sa.update(jobs).where(jobs.c.id == leg.job, jobs.c.token == leg.token).values(acted=True)
        with self._store.writing() as tx:
            if not tx.execute(update).rowcount:
                raise RemitError("Another worker has taken this job")

    def park(self, leg: Leg, held: Waiting, tell: Tell) -> None:
        """With no holds, it was only interrupted, and goes back on the queue."""
        sealed, machine = self._store.seal(f"journal/{leg.job}", leg.journal), self._store.machine
        if len(sealed) > limits.JOURNAL_BYTES:
            raise RemitError(f"What it had done is more than the {limits.JOURNAL_BYTES:,} bytes that can be parked")
        with self._store.writing() as tx:
            row = self._jobs.locked(tx, leg.job)
            if row.token != leg.token:
                return
            if row.stop:
                self._end(tx, row, _result_of(row, Termination.CANCELLED, "It was cancelled"))
            elif held:
                due, parked = min(until for _, until in held), {"state": State.PARKED, "token": None, "acted": False}
                self._jobs.change(tx, row.id, journal=sealed, machine=machine, due=due, **parked)
                self._publish(tx, leg, held, tell)
            else:
                self._requeue(tx, row, 0, **({"journal": sealed, "machine": machine} if row.acted else {}))

    def show(self, leg: Leg, held: Waiting, tell: Tell) -> None:
        """Let holds be answered while their job goes on running."""
        with self._store.writing() as tx:
            self._publish(tx, leg, held, tell)

    def resume(self, tx: Tx, job: str) -> None:
        with contextlib.suppress(NotFoundError):
            if (row := self._jobs.locked(tx, job)).state == State.PARKED:
                self._requeue(tx, row)

    def finish(self, leg: Leg, result: RunResult) -> None:
        with self._store.writing() as tx:
            if (row := self._jobs.locked(tx, leg.job)).token != leg.token:
                return
            if result.termination is Termination.CANCELLED and not (row.stop or row.acted):
                self._requeue(tx, row)
            else:
                self._end(tx, row, result, may_retry=True)

    def cancel(self, job: str) -> None:
        """One that is running is stopped by its worker, within a second or two."""
        with self._store.writing() as tx:
            if (row := self._jobs.locked(tx, job)).state not in OPEN:
                raise ConflictError(f"Job {job} has ended already, as {row.state}")
            if row.state == State.RUNNING:
                self._jobs.change(tx, job, stop=True)
            elif self._opened(tx, row):
                self._end(tx, row, _result_of(row, Termination.CANCELLED, "It was cancelled"))

    def abandon(self, living: Sequence[str], before: float) -> None:
        """End the jobs that were due on a machine that has gone, and that no other could go on with."""
        waiting = jobs.c.state.in_([State.QUEUED, State.PARKED]), jobs.c.machine.is_not(None), jobs.c.due < before
        query = sa.select(jobs).where(*waiting, jobs.c.machine.not_in(living)).limit(100)
        with self._store.writing() as tx:
            for row in tx.execute(query.with_for_update(skip_locked=True)).all():
                if self._opened(tx, row):
                    self._end(tx, row, _result_of(row, Termination.ERROR, "The machine that has its session has gone"))

    def _publish(self, tx: Tx, leg: Leg, held: Waiting, tell: Tell) -> None:
        for view, until in held:
            if name := self._holds.publish(tx, leg.job, leg.work.agent, view, until):
                for each in tell(name, view):
                    self._jobs.add(tx, each)

    def _opened(self, tx: Tx, row: sa.Row[Any]) -> Leg | None:
        """A job that cannot be read ends here, with nothing following from it."""
        try:
            work = self._jobs.work_of(row)
            return Leg(row.id, secrets.token_hex(8), work, self._journal(row), self._threads.of(tx, work))
        except RemitError as error:
            result = _result_of(row, Termination.UNCONFIRMED_EFFECTS if row.acted else Termination.ERROR, error.problem)
        state, sealed = _STATES.get(result.termination, State.FAILED), self._store.seal(f"result/{row.id}", result)
        self._jobs.change(tx, row.id, state=state, ended=time.time(), token=None, result=sealed)
        self._holds.end_of(tx, row.id)
        return None

    def _journal(self, row: sa.Row[Any]) -> Journal:
        return self._store.unseal(f"journal/{row.id}", row.journal, Journal) if row.journal else Journal()

    def _requeue(self, tx: Tx, row: sa.Row[Any], delay: float = 0, **values: Any) -> None:
        queued = {"state": State.QUEUED, "leg": row.leg + 1, "token": None, "acted": False, "due": time.time() + delay}
        self._jobs.change(tx, row.id, **queued, **values)
        self._jobs.queue.add(tx, row.id, row.leg + 1, delay, values.get("machine", row.machine))

    def _end(self, tx: Tx, row: sa.Row[Any], result: RunResult, *, may_retry: bool = False) -> None:
        state, work, now = _STATES.get(result.termination, State.FAILED), self._jobs.work_of(row), time.time()
        if not result.calls and (before := self._journal(row).so_far):
            result.calls, result.label, result.outsider = before.calls, before.label, before.outsider
        attempts, sealed = row.attempts + 1, self._store.seal(f"result/{row.id}", result)
        # Another attempt starts from the beginning, so it must have nothing to repeat, and no refusal to ask again.
        is_untouched = not (row.acted or row.journal or row.stop)
        is_passing = result.termination in (Termination.ERROR, Termination.TIMEOUT)
        retries = may_retry and is_passing and is_untouched and attempts < work.attempts
        if row.schedule:
            retries = self._ticker.note(tx, row.schedule, state, now, could_retry=retries)
        if retries:
            self._requeue(tx, row, min(self.retry_seconds * 2**row.attempts, 3600), attempts=attempts, result=sealed)
            return
        self._jobs.change(
            tx, row.id, state=state, ended=now, attempts=attempts, result=sealed, journal=None, token=None
        )
        self._holds.end_of(tx, row.id)
        self._threads.extend(tx, work, result)
        if work.delivery.channels and not work.report:
            self._jobs.add(tx, self._delivery(tx, row, work, state, result))

    def _delivery(self, tx: Tx, row: sa.Row[Any], work: Work, state: State, result: RunResult) -> NewJob:
        name = work.agent
        with contextlib.suppress(NotFoundError):
            name = Schedules(self._store).locked(tx, row.schedule).terms.name if row.schedule else name
        # What went wrong can name files and servers, which are not for everyone in a chat.
        problem = f"job {row.id}" if work.trigger == "chat" else result.problem
        text = result.answer if state is State.SUCCEEDED else f"{name} ended as {state}: {problem}."
        report, label = Report(row.id, name, state, text), Label(result.label)
        sending = Work(agent=work.agent, trigger="delivery", report=report, delivery=work.delivery, label=label)
        return NewJob(id_of("delivery", row.id), sending)


def _result_of(row: Any, termination: Termination, problem: str) -> RunResult:
    return RunResult(invocation_id=row.id, agents=[row.agent], termination=termination, problem=problem)


def notice(name: str, agent: str, place: Chat, text: str) -> NewJob:
    """Return the job that says something of remit's own in a chat. It is never held, or it would need a notice too."""
    report, delivery = Report(name, agent, "notice", text), Delivery((place,))
    work = Work(agent=agent, trigger="delivery", report=report, delivery=delivery, may_park=False)
    return NewJob(id_of("notice", name, place.title, place.thread_id), work)
