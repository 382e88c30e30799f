"""The rows of jobs: taking them in, and reading them."""

import time
import uuid
from collections.abc import Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from remit.agents.results import RunResult
from remit.automation.queue import Queue
from remit.automation.store import BusyError, ConflictError, NotFoundError, Store, Tx
from remit.automation.tables import jobs
from remit.automation.work import OPEN, Job, NewJob, State, Work
from remit.core.calls import digest_of
from remit.core.errors import RemitError

_SHOWN = [jobs.c[name] for name in Job.__struct_fields__]


class Jobs:
    def __init__(self, store: Store, queue: Queue) -> None:
        self.store, self.queue = store, queue

    def add(self, tx: Tx, new: NewJob, state: State = State.QUEUED, result: RunResult | None = None) -> bool:
        """Return whether it is new. It is on the queue as soon as `tx` is committed, and not before."""
        now, work, is_queued = time.time(), new.work, state is State.QUEUED
        row = {"id": new.id, "agent": work.agent, "trigger": work.trigger, "state": state, "schedule": new.schedule}
        values: dict[str, Any] = row | {"created": now, "ended": None if is_queued else now, "due": now + new.delay}
        values |= {"leg": 0, "attempts": 0, "crashes": 0, "acted": False, "stop": False, "machine": new.machine}
        values |= {"request": self._request(work), "work": self.store.seal(f"work/{new.id}", work)}
        values["result"] = result and self.store.seal(f"result/{new.id}", result)
        is_new = tx.scalar(self.store.insert(jobs).on_conflict_do_nothing().returning(jobs.c.id), values) is not None
        if is_new and is_queued:
            self.queue.add(tx, new.id, 0, new.delay, new.machine)
        return is_new

    def admit(self, batch: Sequence[NewJob], limit: int) -> list[bool | RemitError]:
        """Take in jobs from outside, in one commit. Return whether each is new, or else why it was refused."""
        answers: dict[int, bool | RemitError] = {}
        with self.store.writing() as tx:
            room = limit - self.count(tx, State.QUEUED)
            query = sa.select(jobs.c.id, jobs.c.request).where(jobs.c.id.in_([each.id for each in batch]))
            known = {row.id: row.request for row in tx.execute(query)}
            # In order of id, so that two machines with the same ids cannot each wait for the other.
            for position, new in sorted(enumerate(batch), key=lambda each: each[1].id):
                if new.id not in known and room <= 0:
                    answers[position] = _full(limit)
                elif new.id not in known and self.add(tx, new):
                    answers[position], room = True, room - 1
                else:
                    earlier = known.get(new.id) or tx.scalar(sa.select(jobs.c.request).where(jobs.c.id == new.id))
                    # A sender signs its own retries afresh, and may word them otherwise.
                    is_same = earlier == self._request(new.work) or new.work.trigger in ("webhook", "chat")
                    reused = ConflictError("That Idempotency-Key was used for another request", "Use a new one.")
                    answers[position] = False if is_same else reused
        return [answers[position] for position in range(len(batch))]

    def require_room(self, tx: Tx, limit: int) -> None:
        if self.count(tx, State.QUEUED) >= limit:
            raise _full(limit)

    def again(self, tx: Tx, name: str) -> str:
        """Queue the work of a job that has ended as a new job, and return its id."""
        row = self.locked(tx, name)
        if row.state in OPEN or row.state == State.SUCCEEDED:
            raise ConflictError(f"Job {name} is {row.state}", "Only one that did not succeed can be run again.")
        self.add(tx, new := NewJob(str(uuid.uuid4()), self.work_of(row), row.schedule))
        return new.id

    def get(self, name: str) -> Job:
        with self.store.reading() as tx:
            if (row := tx.execute(sa.select(*_SHOWN).where(jobs.c.id == name)).first()) is None:
                raise _missing(name)
        return self._job(row)

    def whole_id(self, start: str) -> str:
        with self.store.reading() as tx:
            fits = jobs.c.id.startswith(start.strip().lower(), autoescape=True)
            found = tx.scalars(sa.select(jobs.c.id).where(fits).limit(2)).all()
        if not (found and start.strip()):
            raise _missing(repr(start))
        if found[1:]:
            raise ConflictError(f"Several jobs begin with {start}", "Give more of the id.")
        return str(found[0])

    def newest(self, most: int | None, **wanted: Sequence[str] | None) -> list[Job]:
        """Each of `wanted` is a column, and the values that it may have."""
        query = sa.select(*_SHOWN).where(*(jobs.c[name].in_(values) for name, values in wanted.items() if values))
        with self.store.reading() as tx:
            return list(map(self._job, tx.execute(query.order_by(jobs.c.created.desc()).limit(most))))

    def count(self, tx: Tx, *states: State, **equal: str) -> int:
        query = sa.select(sa.func.count()).where(jobs.c.state.in_(states))
        return tx.scalar(query.where(*(jobs.c[name] == value for name, value in equal.items()))) or 0

    def open_by_agent(self) -> dict[tuple[str, str], int]:
        """Return how many there are for each agent and state."""
        query = sa.select(jobs.c.agent, jobs.c.state, sa.func.count()).where(jobs.c.state.in_(OPEN))
        with self.store.reading() as tx:
            rows = tx.execute(query.group_by(jobs.c.agent, jobs.c.state))
            return {(agent, state): count for agent, state, count in rows}

    def locked(self, tx: Tx, name: str) -> sa.Row[Any]:
        if (row := tx.execute(sa.select(jobs).where(jobs.c.id == name).with_for_update()).first()) is None:
            raise _missing(name)
        return row

    def change(self, tx: Tx, name: str, **values: Any) -> None:
        tx.execute(sa.update(jobs).where(jobs.c.id == name).values(values))

    def work_of(self, row: sa.Row[Any]) -> Work:
        return self.store.unseal(f"work/{row.id}", row.work, Work)

    def _job(self, row: sa.Row[Any]) -> Job:
        result = row.result and self.store.unseal(f"result/{row.id}", row.result, RunResult)
        return msgspec.structs.replace(Job(**row._asdict()), state=State(row.state), result=result)

    def _request(self, work: Work) -> str:
        """Salted, so that the database's reader cannot test guesses at the input."""
        return digest_of(self.store.salt + ascii(msgspec.to_builtins(work)))


def _full(limit: int) -> BusyError:
    return BusyError(f"{limit:,} jobs are already waiting", "Try again later.")


def _missing(name: str) -> NotFoundError:
    return NotFoundError(f"There is no job {name}", "See `remit jobs list`. Old jobs are forgotten.")
