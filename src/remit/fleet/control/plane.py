"""The one way in. An action runs in one transaction, for one tenant, with its audit row and outbox event."""

import contextlib
import inspect
import re
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from pydantic import BaseModel, ValidationError

from remit.automation.databases import Database, Tx
from remit.automation.store import NotFoundError
from remit.core import times
from remit.core.errors import UsageError
from remit.core.signing import Signer
from remit.fleet.control import tables
from remit.fleet.control.roles import Permission, Principal
from remit.fleet.control.settings import Settings
from remit.service.http.replies import ForbiddenError

Row = dict[str, Any]
F = TypeVar("F", bound=Callable[..., Any])

# What each name in an action's path stands for.
_KINDS = {
    "environment": tables.environments,
    "device": tables.devices,
    "schedule": tables.schedules,
    "asset": tables.assets,
    "binding": tables.bindings,
    "finding": tables.findings,
    "policy": tables.policies,
    "change": tables.changes,
    "hold": tables.holds,
}
_KIND_OF = {table: kind for kind, table in _KINDS.items()}
_AUDIT, _ANNOUNCE = sa.insert(tables.audit).returning(tables.audit.c.id), sa.insert(tables.outbox)


@dataclass(frozen=True, slots=True)
class Action:
    """`given` is the model of its `body` or its `query`. One that `writes` has its tenant to itself meanwhile."""

    method: str
    path: str
    permission: Permission
    function: Callable[..., Any]
    given: tuple[str, type[BaseModel]] | None
    writes: bool

    @property
    def objects(self) -> list[str]:
        return re.findall(r"\{(\w+)\}", self.path)


ACTIONS: dict[Callable[..., Any], Action] = {}


def action(method: str, path: str, permission: Permission, *, writes: bool = False) -> Callable[[F], F]:
    def register(function: F) -> F:
        hints, names = typing.get_type_hints(function), inspect.signature(function).parameters
        given = next(((name, hints[name]) for name in ("body", "query") if name in names), None)
        ACTIONS[function] = Action(method, path, permission, function, given, writes or method != "GET")
        return function

    return register


@dataclass(slots=True)
class Act:
    """One transaction. Nothing that it reads or writes through these methods can be another tenant's."""

    plane: "Plane"
    tx: Tx
    who: Principal

    def need(self, permission: Permission) -> None:
        if not self.who.may(permission):
            raise ForbiddenError(f"None of your roles has the permission `{permission}`")

    def select(self, table: sa.Table, *conditions: Any, **equal: Any) -> sa.Select[Any]:
        return sa.select(table).where(*self._own(table, conditions, equal))

    def rows(self, query: sa.Select[Any], parameters: Row | None = None) -> list[Row]:
        return [dict(each) for each in self.tx.execute(query, parameters).mappings()]

    def every(self, table: sa.Table, *conditions: Any, **equal: Any) -> list[Row]:
        if conditions or None in equal.values():
            return self.rows(self.select(table, *conditions, **equal).order_by(table.c.id))
        return self.rows(_selecting(table, *equal), equal | {"tenant": self.who.tenant})

    def first(self, table: sa.Table, *conditions: Any, **equal: Any) -> Row | None:
        return next(iter(self.rows(self.select(table, *conditions, **equal).limit(1))), None)

    def get(self, table: sa.Table, name: str) -> Row:
        if found := self.first(table, id=name) if name.isascii() and name.isalnum() else None:
            return found
        raise NotFoundError(f"There is no such {_KIND_OF[table]}")

    def count(self, table: sa.Table, *conditions: Any, **equal: Any) -> int:
        return self.tx.scalar(sa.select(sa.func.count()).where(*self._own(table, conditions, equal))) or 0

    def counts(self, table: sa.Table, column: str, *conditions: Any, **equal: Any) -> dict[Any, int]:
        query = sa.select(table.c[column], sa.func.count()).where(*self._own(table, conditions, equal))
        return {row[0]: row[1] for row in self.tx.execute(query.group_by(table.c[column]))}

    def add(self, table: sa.Table, /, **values: Any) -> Row:
        return self.add_all(table, [values])[0]

    def add_all(self, table: sa.Table, values: list[Row]) -> list[Row]:
        blank = dict.fromkeys(table.c.keys()) | {"tenant": self.who.tenant, "created_at": times.now()}
        if rows := [blank | {"id": tables.new_id()} | each for each in values]:
            self.tx.execute(sa.insert(table), rows)
        return rows

    def set(self, table: sa.Table, row: Row, /, **values: Any) -> Row:
        self.tx.execute(_setting(table), values | {"own_tenant": self.who.tenant, "own_id": row["id"]})
        row.update(values)
        return row

    def update(self, table: sa.Table, values: Row, *conditions: Any, **equal: Any) -> int:
        return self.tx.execute(sa.update(table).where(*self._own(table, conditions, equal)).values(values)).rowcount

    def delete(self, table: sa.Table, *conditions: Any, **equal: Any) -> None:
        self.tx.execute(sa.delete(table).where(*self._own(table, conditions, equal)))

    def record(self, name: str, subject: str, /, **details: Any) -> None:
        """`name` is like `change.approved`, and begins with the kind of thing that `subject` is."""
        own, who = {"tenant": self.who.tenant, "created_at": times.now()}, self.who
        about = {"actor": who.subject, "actor_name": who.name, "action": name, "kind": name.partition(".")[0]}
        row = own | about | {"subject": subject, "details": msgspec.to_builtins(details)}
        number = self.tx.scalar(_AUDIT, row)
        event = msgspec.to_builtins(row | {"id": number})
        self.tx.execute(_ANNOUNCE, own | {"event": event, "tries": 0, "due_at": own["created_at"]})

    def _own(self, table: sa.Table, conditions: tuple[Any, ...], equal: Row) -> list[Any]:
        return [table.c.tenant == self.who.tenant, *conditions, *(table.c[key] == each for key, each in equal.items())]


class Plane:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.database = settings, Database(settings.file or settings.database)
        self.signers = [Signer(each) for each in settings.seeds]

    def perform(self, function: Callable[..., Any], who: Principal, /, **arguments: Any) -> Any:
        """`arguments` are the ids in its path, and its `body` or `query` as a dict.

        Another tenant's object is not found, whatever the caller's role.
        """
        own = ACTIONS[function]
        with self.acting(who, writes=own.writes) as act:
            given: dict[str, Any] = {name: act.get(_KINDS[name], arguments[name]) for name in own.objects}
            assigned = act.first(tables.users, subject=who.subject)
            roles = (*who.roles, *(assigned["roles"] if assigned else ()))
            act.who = msgspec.structs.replace(who, roles=tuple(dict.fromkeys(roles)))
            act.need(own.permission)
            if own.given:
                given[own.given[0]] = _validated(own.given[1], arguments.get(own.given[0]))
            return function(act, **given)

    @contextlib.contextmanager
    def acting(self, who: Principal, *, writes: bool = True) -> Iterator[Act]:
        with self.database.writing() if writes else self.database.reading() as tx:
            if writes and self.database.is_shared:
                tx.execute(sa.select(sa.func.pg_advisory_xact_lock(lock_of(who.tenant))))
            yield Act(self, tx, who)


def lock_of(tenant: Any) -> Any:
    """People and the worker take a tenant's lock alone. Its devices share it, and each locks its own row."""
    return sa.func.hashtextextended(tenant, 0)


def itself(tenant: str) -> Principal:
    """The control plane, in its background work."""
    return Principal(tenant, "remit:worker", "the worker")


@cache
def _selecting(table: sa.Table, *names: str) -> sa.Select[Any]:
    """Building a statement takes longer than running it, so those that every heartbeat needs are built once."""
    return sa.select(table).where(*(table.c[each] == sa.bindparam(each) for each in ("tenant", *names))).order_by("id")


@cache
def _setting(table: sa.Table) -> sa.Update:
    return sa.update(table).where(table.c.tenant == sa.bindparam("own_tenant"), table.c.id == sa.bindparam("own_id"))


def _validated(model: type[BaseModel], given: Any) -> BaseModel:
    try:
        return given if isinstance(given, model) else model.model_validate({} if given is None else given)
    except ValidationError as error:
        first = error.errors()[0]
        field, problem = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise UsageError(f"{field or 'The body'}: {problem}") from None
