"""The messages that wait for an agent to fetch them."""

import time

import sqlalchemy as sa
from msgspec import Struct

from remit.automation.store import BusyError, NotFoundError, Store, Tx
from remit.automation.tables import messages
from remit.core import limits

_AT_ONCE = 100


class Letter(Struct, frozen=True):
    """`proof` says how the sender is known to be that, if it is."""

    id: str
    sender: str
    payload: str
    ttl_seconds: int = 300
    topic: str | None = None
    proof: str | None = None


class Inboxes:
    def __init__(self, store: Store) -> None:
        self._store = store

    def put(self, tx: Tx, recipient: str, letter: Letter) -> None:
        now = time.time()
        if (tx.scalar(sa.select(sa.func.count()).where(*_waiting(recipient))) or 0) >= limits.INBOX_MESSAGES:
            raise BusyError(f"{recipient} has {limits.INBOX_MESSAGES:,} messages waiting", "Try again later.")
        row = {"id": letter.id, "recipient": recipient, "state": "pending", "created": now}
        kept = {"expires": now + letter.ttl_seconds, "body": self._store.seal(f"message/{letter.id}", letter)}
        tx.execute(self._store.insert(messages).on_conflict_do_nothing(), {**row, **kept})

    def take(self, recipient: str) -> list[tuple[Letter, float]]:
        """Return the oldest, each with when it came. None is given twice."""
        query = sa.select(messages).where(*_waiting(recipient)).order_by(messages.c.created).limit(_AT_ONCE)
        with self._store.writing() as tx:
            rows = tx.execute(query.with_for_update(skip_locked=True)).all()
            taken = messages.c.id.in_([row.id for row in rows])
            tx.execute(sa.update(messages).where(taken).values(state="delivered", body=None))
            return [(self._store.unseal(f"message/{row.id}", row.body, Letter), row.created) for row in rows]

    def status(self, name: str) -> str:
        with self._store.reading() as tx:
            if (row := tx.execute(sa.select(messages).where(messages.c.id == name)).first()) is None:
                raise NotFoundError(f"There is no message {name}")
        return "expired" if row.state == "pending" and row.expires <= time.time() else str(row.state)


def _waiting(recipient: str) -> tuple[sa.ColumnElement[bool], ...]:
    return messages.c.recipient == recipient, messages.c.state == "pending", messages.c.expires > time.time()
