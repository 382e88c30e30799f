"""What each worker does every second: shows that it lives, sees to the dead, fires ticks, and passes on answers."""

import contextlib
import logging
import math
import time
from typing import Any

import sqlalchemy as sa

from remit.automation import tables
from remit.automation.holds import Status
from remit.automation.instance import HEARTBEAT_SECONDS, Instance
from remit.automation.ticking import LATE_SECONDS
from remit.automation.work import State
from remit.core.errors import RemitError
from remit.gate import holds
from remit.gate.admin import Admin
from remit.gate.changes import Approve, Refuse
from remit.gate.gate import Gate

# How long after it was due a job waits for the only machine that can go on with it.
_ABANDON_SECONDS = 600
_STATUSES: dict[holds.State, Status] = {
    holds.State.APPROVED: "approved",
    holds.State.UNCERTAIN: "approved",
    holds.State.COMPLETED: "approved",
    holds.State.DENIED: "denied",
}

log = logging.getLogger(__name__)


class Chores:
    """For one thread at a time."""

    def __init__(self, instance: Instance, worker: str) -> None:
        self._instance, self._store, self._worker = instance, instance.store, worker
        self.gate = Gate(instance.home)
        # Each other worker's last heartbeat, and when this one first saw it. So no two clocks are ever compared.
        self._seen: dict[str, tuple[float, float]] = {}
        self._beaten = self._abandoned = 0.0
        # The clock may have been set back while no worker ran.
        self._looked = math.inf

    def close(self) -> None:
        self.gate.close()

    def beat(self, lease: float) -> None:
        now, workers = time.monotonic(), tables.workers
        if now - self._beaten < max(HEARTBEAT_SECONDS, min(lease / 5, 5 * HEARTBEAT_SECONDS)):
            return
        with self._store.writing() as tx:
            self._store.put(tx, workers, self._worker, machine=self._store.machine, seen=time.time())
            rows = tx.execute(sa.select(workers)).all()
        # If it was this worker that was cut off, the others' silence shows nothing.
        earlier, self._beaten = self._seen if now - self._beaten < lease else {}, now
        self._seen = {
            row.id: earlier[row.id] if earlier.get(row.id, (None,))[0] == row.seen else (row.seen, now) for row in rows
        }
        for row in (row for row in rows if now - self._seen[row.id][1] > lease):
            if count := self._instance.queue.recover(row.id):
                log.warning("The worker %s has gone, and its %d jobs are queued again", row.id, count)
            with self._store.writing() as tx:
                tx.execute(sa.delete(workers).where(workers.c.id == row.id, workers.c.seen == row.seen))
        # A machine that has been down with all the others is given time to come back.
        if not earlier:
            self._abandoned = now + _ABANDON_SECONDS
        elif now > self._abandoned:
            self._abandoned = now + 60
            self._instance.legs.abandon([row.machine for row in rows], time.time() - _ABANDON_SECONDS)

    def leave(self) -> None:
        self._instance.queue.recover(self._worker)
        with self._store.writing() as tx:
            tx.execute(sa.delete(tables.workers).where(tables.workers.c.id == self._worker))

    def look(self, is_running_jobs: bool) -> tuple[float | None, str, list[str]]:
        """Return when the next tick is due, the revision of the agents, and the jobs here that are to be stopped."""
        instance, jobs = self._instance, tables.jobs
        if time.time() < self._looked - LATE_SECONDS:
            instance.ticker.rewind(time.time())
        self._looked = time.time()
        with self._store.reading() as tx:
            due, revision, waiting = (
                instance.ticker.next_due(tx),
                instance.registry.revision(tx),
                instance.holds.own_open(tx),
            )
            own = jobs.c.state == State.RUNNING, jobs.c.worker == self._worker, jobs.c.stop
            stopping = list(tx.scalars(sa.select(jobs.c.id).where(*own))) if is_running_jobs else []
        for row in waiting:
            self._settle(row)
        if due is not None and due <= time.time():
            instance.ticker.tick(time.time())
            instance.queue.wake()
            with self._store.reading() as tx:
                due = instance.ticker.next_due(tx)
        return due, revision, stopping

    def _settle(self, row: sa.Row[Any]) -> None:
        """The gate has the last word on a hold, since a person may also answer it there."""
        instance, gate = self._instance, self.gate
        if row.answer:
            with contextlib.suppress(RemitError):
                answer = instance.holds.answer_in(row)
                change = Refuse(row.number) if answer.digest is None else Approve(row.number, answer.digest)
                Admin(gate, answer.channel).apply(change)
        elif row.state == "expired":
            gate.withdraw(row.number)
        state = gate.hold_state(row.number)
        if state is not holds.State.PENDING or row.expires <= time.time():
            with self._store.writing() as tx:
                instance.legs.resume(tx, row.job)
                instance.holds.close(tx, row.id, _STATUSES.get(state, "expired"))
            instance.queue.wake()
