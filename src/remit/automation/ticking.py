"""Turns the ticks of schedules into jobs. Every worker does so, and a tick fires once however many do.

A tick's job has an id made from the schedule and the time, and is added in the transaction that moves the schedule on.
"""

import contextlib
import logging
import random
import uuid
from typing import Any

import sqlalchemy as sa

from remit.agents.results import RunResult, Termination
from remit.automation.jobs import Jobs
from remit.automation.schedules import Schedule, Schedules
from remit.automation.store import NotFoundError, Tx, id_of
from remit.automation.tables import schedules
from remit.automation.work import OPEN, NewJob, State
from remit.core import limits
from remit.core.errors import RemitError

# A tick that is this late was missed.
LATE_SECONDS = 60

_AT_ONCE = 200

log = logging.getLogger(__name__)


class Ticker:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs, self._store, self._schedules = jobs, jobs.store, Schedules(jobs.store)

    def next_due(self, tx: Tx) -> float | None:
        due: float | None = tx.scalar(sa.select(sa.func.min(schedules.c.due)))
        return due

    def tick(self, now: float) -> None:
        query = sa.select(schedules).where(schedules.c.due <= now).order_by(schedules.c.due).limit(_AT_ONCE)
        with self._store.writing() as tx:
            for row in tx.execute(query.with_for_update(skip_locked=True)).all():
                try:
                    self._fire(tx, self._schedules.of_row(row), now)
                except RemitError as error:
                    log.error("The schedule %s is switched off. %s", row.id, error)
                    self._schedules.change(tx, row.id, status="DeadLetter", due=None, next_run=None)

    def rewind(self, now: float) -> None:
        """After a clock that was ahead has been put right, no schedule waits for the date that it showed."""
        with self._store.writing() as tx:
            for row in tx.execute(sa.select(schedules).where(schedules.c.due > now).with_for_update()).all():
                with contextlib.suppress(RemitError):
                    terms = self._schedules.of_row(row).terms
                    if not terms.is_once and (following := terms.after(now)) and following < row.next_run:
                        self._schedules.change(tx, row.id, due=following, next_run=following)

    def trigger(self, tx: Tx, schedule: Schedule) -> str:
        """Run it now as well, whatever its status."""
        self._jobs.add(tx, new := NewJob(str(uuid.uuid4()), schedule.terms.work(schedule.id), schedule.id))
        self._schedules.change(tx, schedule.id, runs=schedule.runs + 1)
        return new.id

    def note(self, tx: Tx, name: str, state: State, now: float, *, could_retry: bool) -> bool:
        """Count an attempt of one of a schedule's jobs, and return whether the schedule allows another."""
        with contextlib.suppress(NotFoundError):
            schedule = self._schedules.locked(tx, name)
            has_failed = state in (State.FAILED, State.UNCERTAIN)
            failures = schedule.failures + 1 if has_failed else 0 if state is State.SUCCEEDED else schedule.failures
            values: dict[str, Any] = {"failures": failures, "last_run": now}
            if has_failed and failures >= schedule.terms.max_retries:
                values |= {"status": "DeadLetter", "due": None, "next_run": None}
                could_retry = False
            elif schedule.status == "Active" and schedule.next_run is None and not could_retry:
                values["status"] = "Completed" if state is State.SUCCEEDED else "Failed"
            self._schedules.change(tx, name, **values)
            return could_retry
        return False

    def _fire(self, tx: Tx, schedule: Schedule, now: float) -> None:
        terms, tick = schedule.terms, schedule.next_run or now
        is_late, is_busy = (
            now - tick > LATE_SECONDS,
            self._jobs.count(tx, *OPEN, schedule=schedule.id) >= terms.max_concurrent,
        )
        is_dropped = is_late and terms.missed == "skip"
        if is_busy and not is_dropped and (terms.overlap == "wait" or terms.missed == "all" or terms.is_once):
            self._schedules.change(tx, schedule.id, due=now + 1)
            return
        delay = random.uniform(0, terms.jitter)  # noqa: S311 - it only spreads load.
        new = NewJob(id_of("tick", schedule.id, tick), terms.work(schedule.id), schedule.id, delay)
        following, runs = self._following(schedule, tick, now), schedule.runs
        if is_dropped or is_busy:
            why = "It was missed" if is_dropped else "An earlier run had not ended"
            result = RunResult(
                invocation_id=new.id, agents=[terms.agent], termination=Termination.CANCELLED, problem=why
            )
            self._jobs.add(tx, new, State.SKIPPED, result)
        else:
            runs += self._jobs.add(tx, new)
        status = "Completed" if following is None and runs == schedule.runs else "Active"
        self._schedules.change(tx, schedule.id, due=following, next_run=following, runs=runs, status=status)

    def _following(self, schedule: Schedule, tick: float, now: float) -> float | None:
        terms = schedule.terms
        if terms.is_once:
            return None
        if now - tick <= LATE_SECONDS:
            return terms.after(tick)
        if terms.missed != "all":
            return terms.after(now - LATE_SECONDS * (terms.missed == "skip"))
        owed = schedule.next_runs(limits.MISSED_RUNS + 1)
        return terms.after(now if len(owed) > limits.MISSED_RUNS and owed[-1] <= now else tick)
