"""Everything that is kept for one project's `remit up`. Commands use it as the server does, and need no server."""

import os
import time
from pathlib import Path

import sqlalchemy as sa

from remit.automation import tables
from remit.automation.chat.channels import Channels
from remit.automation.holds import Holds
from remit.automation.inboxes import Inboxes
from remit.automation.jobs import Jobs
from remit.automation.legs import Legs
from remit.automation.queue import Queue
from remit.automation.registry import Registry
from remit.automation.schedules import Schedules
from remit.automation.store import Store
from remit.automation.ticking import Ticker
from remit.automation.work import OPEN
from remit.core.home import Home
from remit.gate import upkeep
from remit.gate.vault import DAY

HEARTBEAT_SECONDS = 1

_AT_ONCE = 2000


class Instance:
    def __init__(self, home: Home, root: Path, url: str | None = None) -> None:
        self.home, self.root = home, Path(os.path.realpath(root))
        self.store = store = Store(home, self.root, url)
        self.queue = Queue(store, store.machine)
        self.jobs = Jobs(store, self.queue)
        self.legs, self.ticker = Legs(self.jobs), Ticker(self.jobs)
        self.holds, self.schedules, self.inboxes = Holds(store), Schedules(store), Inboxes(store)
        self.registry, self.channels = Registry(store), Channels(store)

    def close(self) -> None:
        self.store.close()

    def record(self, channel: str, event: str, subject: str, reason: str) -> None:
        """Call this inside the transaction that makes the change, so that there is none without a receipt."""
        upkeep.record_notice(self.home, event, subject, reason, channel)

    def living_workers(self) -> int:
        recent = tables.workers.c.seen > time.time() - 15 * HEARTBEAT_SECONDS
        with self.store.reading() as tx:
            return tx.scalar(sa.select(sa.func.count()).where(recent)) or 0

    def forget_old(self, days: int) -> None:
        now, jobs = time.time(), tables.jobs
        old, waiting = now - days * DAY, sa.select(jobs.c.id).where(jobs.c.state.in_(OPEN))
        for table, conditions in (
            (jobs, (jobs.c.created < old, jobs.c.state.not_in(OPEN), jobs.c.ended < old)),
            # Only its hold wakes a parked job, however long its machine was down.
            (tables.holds, (tables.holds.c.expires < now - DAY, tables.holds.c.job.not_in(waiting))),
            (tables.messages, (tables.messages.c.expires < now - DAY,)),
            (tables.documents, (tables.documents.c.expires < now,)),
        ):
            some, count = sa.select(table.c.id).where(*conditions).limit(_AT_ONCE), _AT_ONCE
            while count == _AT_ONCE:
                with self.store.writing() as tx:
                    count = tx.execute(sa.delete(table).where(table.c.id.in_(some))).rowcount
        self.queue.forget_finished()
