"""The control plane's background work. Any number of workers may run.

An outbox event that needs work becomes a DBOS workflow, in the transaction that puts off its next try. It leaves the
outbox only when that work is done, so it may be done twice, and all of it is safe to.
"""

import hashlib
import hmac
import json
import logging
import threading
import time
import uuid
from collections.abc import Callable
from datetime import timedelta

import httpx2
import sqlalchemy as sa

from remit.automation.queue import Queue
from remit.core import times
from remit.core.errors import RemitError
from remit.fleet.control import classifying, rollout, sandboxes, sweeps
from remit.fleet.control.plane import Plane, Row, itself
from remit.fleet.control.tables import bindings, changes, environments, outbox, targets

_WORK: dict[str, Callable[[Plane, str, str], None]] = {
    "target.sent": sandboxes.apply,
    "asset.classification-asked": classifying.classify,
}
_AT_ONCE = 500
# Longer than any piece of work takes.
_LEASE = timedelta(minutes=10)
_SANDBOX = "sandbox"

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, plane: Plane) -> None:
        self._plane, self._database, self._queue = plane, plane.database, Queue(plane.database)
        self._name, self._swept, self._heard_since = uuid.uuid4().hex, 0.0, time.monotonic()

    def run(self, stop: threading.Event, on_ready: Callable[[], None] = lambda: None) -> None:
        self._queue.launch(self._name, 8, self._take)
        on_ready()
        trouble = ""
        while not stop.wait(0.5):
            try:
                self.round()
                trouble = ""
            except Exception as error:  # The work must go on, whatever the cause.
                if str(error) != trouble:
                    log.error("%s", error, exc_info=not isinstance(error, RemitError))
                trouble, self._heard_since = str(error), time.monotonic()
        self._queue.stop(20)
        self._queue.recover(self._name)

    def round(self) -> None:
        while self._relay() == _AT_ONCE:
            pass
        self._settle()
        if time.monotonic() - self._swept > self._plane.settings.heartbeat_seconds:
            self._swept = time.monotonic()
            self._sweep()

    def _relay(self) -> int:
        now = times.now()
        due = sa.select(outbox).where(outbox.c.due_at <= now).order_by(outbox.c.id).limit(_AT_ONCE)
        with self._database.writing() as tx:
            rows = tx.execute(due.with_for_update(skip_locked=True)).all()
            wanted = [each for each in rows if self._plane.settings.webhook_url or each.event["action"] in _WORK]
            for row in wanted:
                tx.execute(
                    sa.update(outbox).where(outbox.c.id == row.id).values(tries=row.tries + 1, due_at=now + _LEASE)
                )
                self._queue.add(tx, f"{row.id} {row.event['id']}", row.tries)
            if done := {each.id for each in rows} - {each.id for each in wanted}:
                tx.execute(sa.delete(outbox).where(outbox.c.id.in_(done)))
        if wanted:
            self._queue.wake()
        return len(rows)

    def _settle(self) -> None:
        unsettled = sa.exists().where(
            targets.c.change == changes.c.id, targets.c.state.not_in(("waiting", "effective", "gone"))
        )
        any_target = sa.exists().where(targets.c.change == changes.c.id, targets.c.state != "gone")
        ready = changes.c.state == "deploying", ~unsettled, any_target | changes.c.content.is_(None)
        with self._database.reading() as tx:
            rows = tx.execute(sa.select(changes.c.tenant, changes.c.id).where(*ready)).all()
        for row in rows:
            with self._plane.acting(itself(row.tenant)) as act:
                rollout.settle(act, act.get(changes, row.id))

    def _sweep(self) -> None:
        settings = self._plane.settings
        with self._database.reading() as tx:
            tenants = tx.scalars(sa.select(environments.c.tenant).distinct()).all()
            watched = bindings.c.backend == "openshell", bindings.c.state == "active"
            sandboxes_now = tx.execute(sa.select(bindings.c.tenant, bindings.c.id).where(*watched)).all()
        # After an outage of its own, every device would seem silent.
        hears_silence = time.monotonic() - self._heard_since > 2 * settings.heartbeat_seconds
        for tenant in tenants:
            with self._plane.acting(itself(tenant)) as act:
                sweeps.sweep(act, hears_silence=hears_silence)
        # Every worker names the same workflow for the same while, so it runs once.
        for row in sandboxes_now:
            with self._database.writing() as tx:
                self._queue.add(
                    tx, f"{_SANDBOX} {row.id} {row.tenant}", int(time.time() / (2 * settings.heartbeat_seconds))
                )
        self._queue.forget_finished()

    def _take(self, name: str, _: int) -> None:
        first, *rest = name.split(" ", 2)
        try:
            if first == _SANDBOX:
                sandboxes.check(self._plane, rest[1], rest[0])
            else:
                self._see_to(int(first), int(rest[0]))
        except Exception as error:  # It is still in the outbox, and will be tried again.
            log.error("%s", error, exc_info=not isinstance(error, RemitError))

    def _see_to(self, number: int, audited: int) -> None:
        own = outbox.c.id == number
        with self._database.reading() as tx:
            row = tx.execute(sa.select(outbox).where(own)).first()
        if row is None or row.event["id"] != audited:
            return
        event = dict(row.event)
        if (work := _WORK.get(event["action"])) and not event.pop("is_done", False):
            work(self._plane, row.tenant, event["subject"])
        later = {"event": event | {"is_done": True}, "due_at": times.now() + timedelta(seconds=min(2**row.tries, 3600))}
        is_sent = self._send({name: value for name, value in event.items() if name != "is_done"})
        with self._database.writing() as tx:
            tx.execute(sa.delete(outbox).where(own) if is_sent else sa.update(outbox).where(own).values(later))

    def _send(self, event: Row) -> bool:
        settings, body = self._plane.settings, json.dumps(event).encode()
        if not settings.webhook_url:
            return True
        signature = hmac.new(settings.webhook_secret.encode(), body, hashlib.sha256).hexdigest()
        headers = {"Content-Type": "application/json", "X-Signature": signature, "Idempotency-Key": str(event["id"])}
        try:
            with httpx2.stream("POST", settings.webhook_url, content=body, headers=headers, timeout=10) as response:
                return response.is_success
        except httpx2.HTTPError:
            return False
