"""Sealed documents, such as keys, agents and conversations, each kind on a shelf of its own."""

import time
from dataclasses import dataclass
from typing import Generic, TypeVar

import sqlalchemy as sa

from remit.automation.store import Store, Tx
from remit.automation.tables import documents

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Shelf(Generic[T]):
    store: Store
    name: str
    shape: type[T]

    def get(self, tx: Tx, name: str, *, to_change: bool = False) -> T | None:
        place = self._place(name)
        if to_change and self.store.is_shared:
            # A row that is not there yet cannot be locked.
            tx.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(place, 0))))
        sealed = tx.scalar(sa.select(documents.c.body).where(documents.c.id == place))
        return None if sealed is None else self.store.unseal(place, sealed, self.shape)

    def put(self, tx: Tx, name: str, value: T, seconds: float | None = None) -> None:
        place, now = self._place(name), time.time()
        body, expires = self.store.seal(place, value), seconds and now + seconds
        self.store.put(tx, documents, place, shelf=self.name, saved=now, expires=expires, body=body)

    def remove(self, tx: Tx, name: str) -> bool:
        return bool(tx.execute(sa.delete(documents).where(documents.c.id == self._place(name))).rowcount)

    def clear(self, tx: Tx) -> None:
        tx.execute(sa.delete(documents).where(documents.c.shelf == self.name))

    def newest(self, tx: Tx, most: int | None = None) -> list[T]:
        query = sa.select(documents).where(documents.c.shelf == self.name).order_by(documents.c.saved.desc())
        return [self.store.unseal(row.id, row.body, self.shape) for row in tx.execute(query.limit(most))]

    def count(self, tx: Tx) -> int:
        return tx.scalar(sa.select(sa.func.count()).where(documents.c.shelf == self.name)) or 0

    def _place(self, name: str) -> str:
        return f"{self.name}/{name.encode('unicode_escape').decode()}"
