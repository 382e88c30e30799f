"""The holds of jobs, where every worker can see and answer them.

The hold itself is in the gate of the machine that raised it. An answer waits here until that machine gives it to its
own gate, which checks the digest again.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, Literal

import sqlalchemy as sa
from msgspec import Struct

from remit.automation.store import ConflictError, NotFoundError, Store, Tx, id_of
from remit.automation.tables import holds
from remit.core.calls import is_digest
from remit.core.errors import UsageError
from remit.core.labels import Sensitivity
from remit.gate.gate import Gate
from remit.gate.summaries import what
from remit.gate.wording import why

Status = Literal["pending", "approved", "denied", "expired"]


class ExpiredError(ConflictError):
    pass


class View(Struct, frozen=True):
    """The whole of a held call. `number` is the hold's in the gate of its own machine, and `label` is its run's."""

    number: int
    digest: str
    tool: str
    arguments: dict[str, Any]
    summary: str
    reasons: tuple[str, ...]
    label: Sensitivity

    @classmethod
    def of(cls, gate: Gate, number: int, label: Sensitivity) -> "View":
        with gate.vault.reading():
            request = gate.holds.request(hold := gate.holds.require(number))
        receipt = gate.ledger.get(number)
        reasons = tuple(why(each, effects_shown=len(each.effects)) for each in receipt.refusals)
        return cls(number, hold.digest, hold.tool, request.arguments, what(receipt), reasons or (hold.reason,), label)


class Answer(Struct, frozen=True):
    """With no `digest` it is a denial. `channel` is how it came, for the receipt."""

    digest: str | None
    channel: str


class Held(Struct, frozen=True):
    id: str
    job: str
    agent: str
    status: Status
    created: float
    expires: float
    view: View


class Holds:
    def __init__(self, store: Store) -> None:
        self._store = store

    def publish(self, tx: Tx, job: str, agent: str, view: View, until: float) -> str | None:
        """Return its id, if it is new."""
        name = id_of("hold", self._store.machine, job, view.number)
        if tx.execute(sa.update(holds).where(holds.c.id == name).values(is_open=True)).rowcount:
            return None
        row = {"id": name, "job": job, "agent": agent, "machine": self._store.machine, "number": view.number}
        state = {"state": "pending", "is_open": True, "created": time.time(), "expires": until}
        tx.execute(sa.insert(holds), {**row, **state, "view": self._store.seal(f"hold/{name}", view)})
        return name

    def pending(self, agents: Sequence[str] = (), job: str | None = None, most: int | None = None) -> list[Held]:
        query = sa.select(holds).where(holds.c.state == "pending", holds.c.expires > time.time())
        query = query.where(*[holds.c.agent.in_(agents)] * bool(agents), *[holds.c.job == job] * bool(job))
        with self._store.reading() as tx:
            return list(map(self._held, tx.execute(query.order_by(holds.c.created).limit(most))))

    def get(self, start: str) -> Held:
        """The first eight characters of an id will do."""
        fits = holds.c.id.startswith(start.lower(), autoescape=True)
        with self._store.reading() as tx:
            is_id = len(start) >= 8 and start.isascii() and start.isprintable()
            rows = tx.execute(sa.select(holds).where(fits).limit(2)).all() if is_id else []
        if len(rows) != 1:
            raise NotFoundError("There is no such hold", "List them again. An old hold is forgotten.")
        return self._held(rows[0])

    def answer(self, held: Held, answer: Answer, record: Callable[[], None] = lambda: None) -> None:
        """It stands only if `record` returns."""
        is_approval = answer.digest is not None
        if is_approval and not is_digest(answer.digest or "", held.view.digest):
            raise UsageError("That is not the digest of this call", "Read the whole call, and give its digest.")
        sealed = self._store.seal(f"answer/{held.id}", answer)
        waiting = (holds.c.id == held.id, holds.c.state == "pending", holds.c.expires > time.time())
        update = sa.update(holds).where(*waiting).values(state="approved" if is_approval else "denied", answer=sealed)
        with self._store.writing() as tx:
            if tx.execute(update).rowcount:
                record()
                return
        status = self.get(held.id).status
        if status == "expired":
            raise ExpiredError("That hold has expired, or its job has ended")
        raise ConflictError(f"That hold has been {status} already")

    def own_open(self, tx: Tx) -> Sequence[sa.Row[Any]]:
        columns = (holds.c[name] for name in ("id", "job", "number", "state", "expires", "answer"))
        return tx.execute(sa.select(*columns).where(holds.c.machine == self._store.machine, holds.c.is_open)).all()

    def answer_in(self, row: sa.Row[Any]) -> Answer:
        return self._store.unseal(f"answer/{row.id}", row.answer, Answer)

    def close(self, tx: Tx, name: str, status: Status) -> None:
        tx.execute(sa.update(holds).where(holds.c.id == name).values(state=status, is_open=False))

    def end_of(self, tx: Tx, job: str) -> None:
        """Their machine then withdraws them from its gate."""
        tx.execute(sa.update(holds).where(holds.c.job == job, holds.c.is_open).values(state="expired", answer=None))

    def _held(self, row: sa.Row[Any]) -> Held:
        status: Status = "expired" if row.state == "pending" and row.expires <= time.time() else row.state
        view = self._store.unseal(f"hold/{row.id}", row.view, View)
        return Held(row.id, row.job, row.agent, status, row.created, row.expires, view)
