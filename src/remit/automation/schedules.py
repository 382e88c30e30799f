"""Schedules: what each says, and what a person or a project's files can do to it."""

import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

import sqlalchemy as sa
from msgspec import Struct

from remit.automation.cron import Cron, moment_of, zone_of
from remit.automation.destinations import Delivery
from remit.automation.store import ConflictError, NotFoundError, Store, Tx, id_of
from remit.automation.tables import schedules
from remit.automation.work import Work
from remit.core import limits
from remit.core.documents import check_ranges
from remit.core.errors import UsageError

Status = Literal["Active", "Paused", "Completed", "Failed", "DeadLetter"]
SessionMode = Literal["EphemeralWithSummary", "SharedPersistent", "FullyEphemeral"]
Overlap = Literal["skip", "wait"]
Missed = Literal["once", "skip", "all"]

# The origin of the schedules that `schedule` blocks make.
BLOCK = "block"

_TURNS = {"FullyEphemeral": 0, "EphemeralWithSummary": 1, "SharedPersistent": limits.THREAD_TURNS}


class Terms(Struct, frozen=True, kw_only=True):
    """docs/schedules.md explains each field."""

    name: str
    agent: str
    cron: str | None = None
    at: str | None = None
    timezone: str = "UTC"
    input: str = ""
    policies: tuple[str, ...] = ()
    one_shot: bool = False
    jitter: int = 0
    max_concurrent: int = 1
    overlap: Overlap = "skip"
    missed: Missed = "once"
    max_retries: int = 3
    session_mode: SessionMode = "EphemeralWithSummary"
    delivery: Delivery = Delivery()

    def check(self) -> None:
        if not (0 < len(self.name) <= limits.NAME_CHARS and self.name.isprintable()):
            raise UsageError(f"A schedule's name is 1 to {limits.NAME_CHARS} printable characters")
        if (self.cron is None) == (self.at is None):
            raise UsageError("A schedule needs either a cron expression or a time, and not both")
        if len(self.input) > limits.PROMPT_CHARS:
            raise UsageError(f"A schedule's input is {limits.PROMPT_CHARS:,} characters at most")
        try:
            check_ranges(self, jitter=(0, 86_400), max_concurrent=(1, 100), max_retries=(1, 100))
        except ValueError as error:
            raise UsageError(str(error)) from None
        self.after(time.time())

    @property
    def is_once(self) -> bool:
        return self.one_shot or self.at is not None

    def after(self, moment: float) -> float | None:
        zone = zone_of(self.timezone)
        if self.cron is None:
            return when if (when := moment_of(self.at or "", zone).timestamp()) > moment else None
        found = Cron(self.cron, zone).after(datetime.fromtimestamp(moment, UTC))
        return found.timestamp() if found else None

    def work(self, schedule: str) -> Work:
        turns = _TURNS[self.session_mode]
        return Work(
            agent=self.agent,
            trigger="schedule",
            input=self.input or f"It is time for the schedule {self.name}. Do your task.",
            thread=f"schedule {schedule}" * bool(turns),
            turns=turns,
            policies=self.policies,
            delivery=self.delivery,
            attempts=self.max_retries,
        )


class Schedule(Struct, frozen=True):
    """`next_run` is the tick that it owes, and `failures` counts the failed attempts since its last success."""

    id: str
    origin: str
    status: Status
    next_run: float | None
    last_run: float | None
    runs: int
    failures: int
    created: float
    updated: float
    terms: Terms

    def next_runs(self, count: int) -> list[float]:
        found = [self.next_run] if self.next_run else []
        while 0 < len(found) < count and not self.terms.is_once and (following := self.terms.after(found[-1])):
            found.append(following)
        return found


class Schedules:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, tx: Tx, name: str, terms: Terms, origin: str) -> Schedule:
        terms.check()
        if (first := terms.after(now := time.time())) is None and origin != BLOCK:
            raise UsageError("That schedule would never run", "Give it a time that is still to come.")
        if sum(self.counts(tx).values()) >= limits.SCHEDULES:
            raise ConflictError(f"There are {limits.SCHEDULES:,} schedules already", "Remove some.")
        row = {"id": name, "agent": terms.agent, "origin": origin, "status": "Active" if first else "Completed"}
        times = {"due": first, "next_run": first, "created": now, "updated": now, "runs": 0, "failures": 0}
        sealed = self._store.seal(f"schedule/{name}", terms)
        tx.execute(self._store.insert(schedules).on_conflict_do_nothing(), {**row, **times, "terms": sealed})
        return self.locked(tx, name)

    def rewrite(self, tx: Tx, old: Schedule, terms: Terms) -> Schedule:
        """A tick that is owed stays owed, unless the times have changed."""
        terms.check()
        self.change(tx, old.id, agent=terms.agent, terms=self._store.seal(f"schedule/{old.id}", terms))
        is_retimed = (terms.cron, terms.at, terms.timezone) != (old.terms.cron, old.terms.at, old.terms.timezone)
        if is_retimed and old.status in ("Active", "Completed", "Failed"):
            self._arm(tx, old.id, terms.after(time.time()))
        return self.locked(tx, old.id)

    def pause(self, tx: Tx, schedule: Schedule) -> None:
        if schedule.status not in ("Active", "Paused"):
            raise ConflictError(f"{schedule.terms.name} is not active: its status is {schedule.status}")
        # Resuming it would then run it again.
        if schedule.status == "Active" and schedule.next_run is None:
            raise ConflictError(f"{schedule.terms.name} has begun its last run", "To stop that, cancel its job.")
        self.change(tx, schedule.id, status="Paused", due=None, next_run=None)

    def resume(self, tx: Tx, schedule: Schedule) -> None:
        """The ticks of the pause are not made up. One that was to run once, and never has succeeded, runs now."""
        if schedule.status == "Completed":
            raise ConflictError(f"{schedule.terms.name} has completed", "To run it again, use `remit cron run`.")
        if schedule.status != "Active":
            now, terms = time.time(), schedule.terms
            is_owed = terms.is_once and (schedule.status != "Paused" or terms.after(now) is None)
            self._arm(tx, schedule.id, now if is_owed else terms.after(now), failures=0)

    def remove(self, tx: Tx, schedule: Schedule) -> None:
        require_own(schedule)
        tx.execute(sa.delete(schedules).where(schedules.c.id == schedule.id))

    def follow(self, tx: Tx, blocks: Mapping[str, Terms], unread: Sequence[str]) -> None:
        """Make the schedules of blocks match them. Those of the `unread` names stay as they are."""
        rows = tx.execute(sa.select(schedules).where(schedules.c.origin == BLOCK).with_for_update())
        old = {row.id: self.of_row(row) for row in rows}
        for name, terms in blocks.items():
            if (known := old.pop(id_of("schedule", name), None)) is None:
                self.add(tx, id_of("schedule", name), terms, BLOCK)
            elif known.terms != terms:
                self.rewrite(tx, known, terms)
        gone = [each.id for each in old.values() if each.terms.name not in unread and "*" not in unread]
        tx.execute(sa.delete(schedules).where(schedules.c.id.in_(gone)))

    def locked(self, tx: Tx, name: str) -> Schedule:
        if (row := tx.execute(sa.select(schedules).where(schedules.c.id == name).with_for_update()).first()) is None:
            raise NotFoundError(f"There is no schedule {name}", "See `remit cron list`.")
        return self.of_row(row)

    def every(self, tx: Tx, agents: Sequence[str] = ()) -> list[Schedule]:
        query = sa.select(schedules).order_by(schedules.c.created)
        return list(map(self.of_row, tx.execute(query.where(schedules.c.agent.in_(agents)) if agents else query)))

    def counts(self, tx: Tx) -> dict[str, int]:
        query = sa.select(schedules.c.status, sa.func.count()).group_by(schedules.c.status)
        return {status: count for status, count in tx.execute(query)}  # noqa: C416 - `dict` would take it for a mapping.

    def change(self, tx: Tx, name: str, **values: Any) -> None:
        tx.execute(sa.update(schedules).where(schedules.c.id == name).values(updated=time.time(), **values))

    def of_row(self, row: sa.Row[Any]) -> Schedule:
        terms = self._store.unseal(f"schedule/{row.id}", row.terms, Terms)
        values: list[Any] = [terms if name == "terms" else getattr(row, name) for name in Schedule.__struct_fields__]
        return Schedule(*values)

    def _arm(self, tx: Tx, name: str, when: float | None, **more: Any) -> None:
        self.change(tx, name, status="Active" if when else "Completed", due=when, next_run=when, **more)


def require_own(schedule: Schedule) -> None:
    if schedule.origin == BLOCK:
        remedy = "Change that block, and run `remit trust`. Or pause it."
        raise ConflictError(f"{schedule.terms.name} comes from a `schedule` block", remedy)
