"""The agents that an admin key has added, and what agents that run elsewhere say about themselves."""

import uuid
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from msgspec import Struct

from remit.automation.shelves import Shelf
from remit.automation.store import Store, Tx
from remit.automation.tables import facts


class Registered(Struct, frozen=True):
    """With no `source`, it runs elsewhere, and has only an inbox here."""

    id: str
    name: str
    source: str | None


class Happening(Struct, frozen=True):
    event_type: str
    payload: Any
    timestamp: datetime


class Reported(Struct):
    state: str = "Created"
    heard_at: datetime | None = None
    metadata: dict[str, str] | None = None
    last_result: str | None = None
    events: list[Happening] = []


class Registry:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.agents, self.reports = Shelf(store, "agents", Registered), Shelf(store, "reports", Reported)

    def revision(self, tx: Tx) -> str:
        return tx.scalar(sa.select(facts.c.value).where(facts.c.id == "revision")) or ""

    def revise(self, tx: Tx) -> None:
        """Have every worker read the agents and channels again. Until `tx` ends, nobody else can change them."""
        self._store.put(tx, facts, "revision", value=str(uuid.uuid4()))
