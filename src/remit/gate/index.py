"""An index of the ledger by task and by hour, so that no question has to read every receipt.

It is made from the ledger by whoever reads it, and never while a call waits. Nothing in it is signed, and it can be
deleted at any time. `remit task check` does not rely on it.
"""

import contextlib
import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from remit.core import database
from remit.core.decisions import Verdict
from remit.core.effects import OUTBOUND_KINDS, Effect, Kind, Place
from remit.core.errors import DamagedError, RemitError
from remit.core.home import Home
from remit.gate.completion import Account, account_for
from remit.gate.requests import task_of
from remit.ledger.receipts import Receipt
from remit.ledger.store import Ledger

_SCHEMA = """
CREATE TABLE IF NOT EXISTS progress (chain TEXT, pruned INTEGER, last INTEGER, mark TEXT);
CREATE TABLE IF NOT EXISTS tasks (
    key INTEGER PRIMARY KEY, id TEXT UNIQUE, purpose TEXT, reference TEXT, agent TEXT, project TEXT,
    began REAL, ended REAL, first INTEGER, last INTEGER,
    allow INTEGER, redact INTEGER, hold INTEGER, deny INTEGER, is_stale INTEGER, account BLOB);
CREATE INDEX IF NOT EXISTS by_time ON tasks (ended, last, agent, allow, redact, hold, deny);
CREATE INDEX IF NOT EXISTS by_agent ON tasks (agent, ended, last, allow, redact, hold, deny);
CREATE INDEX IF NOT EXISTS by_reference ON tasks (reference) WHERE reference IS NOT NULL;
CREATE INDEX IF NOT EXISTS stale ON tasks (key) WHERE is_stale;
CREATE TABLE IF NOT EXISTS members (task INTEGER, id INTEGER, PRIMARY KEY (task, id)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS marked (
    task INTEGER, mark TEXT, id INTEGER, PRIMARY KEY (task, mark, id)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS agents (agent TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS quarters (
    quarter INTEGER, agent TEXT, verdict TEXT, calls INTEGER, PRIMARY KEY (quarter, agent, verdict)) WITHOUT ROWID
"""
_UPSERT = """
INSERT INTO tasks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL) ON CONFLICT (id) DO UPDATE SET
    agent = coalesce(excluded.agent, agent), project = coalesce(excluded.project, project),
    ended = excluded.ended, last = excluded.last, is_stale = is_stale OR excluded.is_stale,
    allow = allow + excluded.allow, redact = redact + excluded.redact,
    hold = hold + excluded.hold, deny = deny + excluded.deny
RETURNING key
"""
_COLUMNS = "id, purpose, reference, agent, project, began, ended, first, last, allow, redact, hold, deny, account"
_BATCH = 2000
# Every time zone begins its days on a quarter of an hour.
QUARTER = 900


class Task(Struct, frozen=True):
    """`verdicts` counts its decisions. `first` and `last` are receipts."""

    id: str
    purpose: str | None
    reference: str | None
    agent: str | None
    project: str | None
    began: datetime
    ended: datetime
    first: int
    last: int
    verdicts: dict[str, int]
    account: Account

    @property
    def title(self) -> str:
        return _title(self.id, self.purpose, self.project)


class _DamagedError(RemitError):
    pass


class Filter(NamedTuple):
    """`named` is the start of a task's id, or the whole of its reference. `sought` may also be in its title."""

    since: datetime | None = None
    until: datetime | None = None
    agent: str | None = None
    verdict: Verdict | None = None
    named: str | None = None
    sought: str | None = None


def verdict_of(receipt: Receipt) -> Verdict | None:
    """What the rules said, even if a mode or a pause let the call through."""
    return (receipt.advisory or receipt.verdict) if receipt.kind == "decision" else None


class Index:
    def __init__(self, home: Home, ledger: Ledger) -> None:
        self._path, self._ledger = home.index, ledger
        self._connection: sqlite3.Connection | None = None
        self._identity: object = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def behind(self) -> int:
        """Return how many receipts have still to be read."""
        span = self._ledger.span()
        try:
            reached = self._reached(span.chain)
        except _DamagedError:
            reached = None
        return span.last - max(span.pruned, reached or 0)

    def catch_up(self) -> None:
        try:
            self._catch_up()
        except _DamagedError:
            self._catch_up()

    def _catch_up(self) -> None:
        while self._advance():
            pass
        for task in map(_task, self._run(f"SELECT {_COLUMNS} FROM tasks WHERE is_stale")):  # noqa: S608
            # Calls bear on completion only where there is evidence for them to explain.
            weighed = list(self.receipts(task, "weighed"))
            has_evidence = any(each.kind == "evidence" for each in weighed)
            account = account_for(list(self.receipts(task)) if has_evidence else weighed)
            update = "UPDATE tasks SET account = ?, is_stale = last != ? WHERE id = ?"
            self._run(update, msgspec.json.encode(account), task.last, task.id)

    def tasks(self, wanted: Filter, count: int | None, before: tuple[float, int] | None = None) -> list[Task]:
        """Return the tasks that were last active, the latest first. `before` is the `ended` and `last` of one."""
        conditions: dict[str, tuple[Any, ...]] = {"1": ()}
        if wanted.since:
            conditions["ended >= ?"] = (wanted.since.timestamp(),)
        if wanted.until:
            conditions["ended < ?"] = (wanted.until.timestamp(),)
        if wanted.agent:
            conditions["agent = ?"] = (wanted.agent,)
        if wanted.verdict:
            conditions[f"{Verdict(wanted.verdict)} > 0"] = ()
        if name := wanted.named:
            values = name, name, name + "\U0010ffff"
            # Sorting very many matches is slower than meeting the latest of them on the way. `+` tells SQLite so.
            is_common = self._run("SELECT 1 FROM tasks WHERE id BETWEEN ? AND ? LIMIT 1 OFFSET 5000", *values[1:])
            conditions[f"(reference = ? OR {'+' * bool(is_common)}id BETWEEN ? AND ?)"] = values
        if text := wanted.sought:
            fits = "(reference = ? OR id BETWEEN ? AND ? OR is_in_title(?, id, purpose, project))"
            conditions[fits] = text, text, text + "\U0010ffff", text.casefold()
        if before:
            conditions["(ended, last) < (?, ?)"] = before
        query = f"SELECT {_COLUMNS} FROM tasks WHERE {' AND '.join(conditions)} ORDER BY ended DESC, last DESC LIMIT ?"  # noqa: S608
        bound = (value for each in conditions.values() for value in each)
        return list(map(_task, self._run(query, *bound, -1 if count is None else min(count, 2**62))))

    def task(self, name: str) -> Task | None:
        return next(map(_task, self._run(f"SELECT {_COLUMNS} FROM tasks WHERE id = ?", name)), None)  # noqa: S608

    def numbers(
        self, task: Task, mark: str | None = None, *, after: int = 0, before: int | None = None, count: int = -1
    ) -> list[int]:
        """Return the ids of a task's receipts in order, or of those with one of `_marks`.

        They are the first `count` after one receipt, or else the last `count` before one.
        """
        table, values = ("marked WHERE mark = ? AND", (mark,)) if mark else ("members WHERE", ())
        order = "id > ? ORDER BY id" if before is None else "id < ? ORDER BY id DESC"
        query = f"SELECT id FROM {table} task = (SELECT key FROM tasks WHERE id = ?) AND {order} LIMIT ?"  # noqa: S608
        rows = self._run(query, *values, task.id, after if before is None else before, count)
        return sorted(number for (number,) in rows)

    def receipts(self, task: Task, mark: str | None = None, **bounds: Any) -> Iterator[Receipt]:
        found = self._ledger.several(self.numbers(task, mark, **bounds))
        return (receipt for receipt in found if task_of(receipt) == task.id)

    def agents(self) -> list[str]:
        return [agent for (agent,) in self._run("SELECT agent FROM agents LIMIT 500")]

    def activity(self, since: datetime, until: datetime, agent: str | None) -> list[tuple[int, str, int]]:
        """Return each quarter of an hour, as a timestamp, with a verdict and how many calls had it."""
        query = "SELECT quarter, verdict, sum(calls) FROM quarters WHERE quarter >= ? AND quarter < ?"
        grouped = f"{query} AND agent = coalesce(?, agent) GROUP BY quarter, verdict"
        return self._run(grouped, since.timestamp(), until.timestamp(), agent)

    def _reached(self, chain: str) -> int | None:
        """Return the last receipt that was read, unless the index was made from some other ledger."""
        for known, _, last, mark in self._run("SELECT * FROM progress"):
            is_same = last <= self._ledger.span().pruned or mark == _mark_of(list(self._ledger.several([last])))
            return int(last) if known == chain and is_same else None
        return None

    def _advance(self) -> bool:
        span = self._ledger.span()
        if self._reached(span.chain) == span.last and self._run("SELECT pruned FROM progress")[0][0] == span.pruned:
            return False
        self._run("BEGIN IMMEDIATE")
        try:
            if (reached := self._reached(span.chain)) is None:
                for table in ("tasks", "members", "marked", "agents", "quarters"):
                    self._run(f"DELETE FROM {table}")  # noqa: S608
            elif self._run("SELECT pruned FROM progress")[0][0] != span.pruned:
                self._forget(span.pruned)
            start = max(reached or 0, span.pruned)
            end = max(start, min(span.last, start + _BATCH))
            self._add(list(self._ledger.several(range(start + 1, end + 1))))
            self._run("DELETE FROM progress")
            mark = _mark_of(list(self._ledger.several([end] if end else [])))
            self._run("INSERT INTO progress VALUES (?, ?, ?, ?)", span.chain, span.pruned, end, mark)
            self._run("COMMIT")
        except BaseException:
            self.close()
            raise
        return end < span.last

    def _add(self, receipts: list[Receipt]) -> None:
        tasks: dict[str, list[Receipt]] = {}
        quarters = Counter[tuple[int, str, str]]()
        for receipt in receipts:
            if name := task_of(receipt):
                tasks.setdefault(name, []).append(receipt)
                if verdict := verdict_of(receipt):
                    quarters[int(_seconds(receipt)) // QUARTER * QUARTER, receipt.agent or "", verdict] += 1
        members, marked = list[tuple[int, int]](), list[tuple[int, str, int]]()
        for name, own in tasks.items():
            [(key,)] = self._run(_UPSERT, name, *_summary(own))
            members += ((key, receipt.id) for receipt in own)
            marked += ((key, mark, receipt.id) for receipt in own for mark in _marks(receipt))
        more = "ON CONFLICT DO UPDATE SET calls = calls + excluded.calls"
        with self._connected() as connection:
            connection.executemany("INSERT INTO members VALUES (?, ?)", members)
            connection.executemany("INSERT INTO marked VALUES (?, ?, ?)", marked)
            connection.executemany("INSERT OR IGNORE INTO agents VALUES (?)", {(each[1],) for each in quarters})
            rows = ((*key, calls) for key, calls in quarters.items())
            connection.executemany(f"INSERT INTO quarters VALUES (?, ?, ?, ?) {more}", rows)  # noqa: S608

    def _forget(self, pruned: int) -> None:
        self._run("DELETE FROM tasks WHERE last <= ?", pruned)
        self._run("DELETE FROM members WHERE id <= ?", pruned)
        self._run("DELETE FROM marked WHERE id <= ?", pruned)
        for oldest in self._ledger.several([pruned + 1]):
            self._run("DELETE FROM quarters WHERE quarter < ?", _seconds(oldest) - QUARTER)

    def _run(self, query: str, *values: object) -> list[Any]:
        with self._connected() as connection:
            return connection.execute(query, values).fetchall()

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._connection is None or not (
                self._connection.in_transaction or database.identity(self._path) == self._identity
            ):
                self.close()
                self._path.parent.mkdir(mode=0o700, exist_ok=True)
                self._connection = database.connect(self._path, _SCHEMA, version=1)
                self._connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
                self._connection.create_function("is_in_title", 4, _is_in_title, deterministic=True)
                self._identity = database.identity(self._path)
            yield self._connection
        except database.FAILURES as error:
            found = database.failure("The ledger's index", self._path, error, f"Delete {self._path.parent}.")
            self.close()
            if not isinstance(found, DamagedError):
                raise found from None
            shutil.rmtree(self._path.parent, ignore_errors=True)
            raise _DamagedError("The ledger's index was damaged, and is being made again", "Try again.") from None


def is_destination(effect: Effect) -> bool:
    return effect.kind in OUTBOUND_KINDS or (effect.kind is Kind.REQUEST and effect.place is not Place.LOOPBACK)


def _title(name: str, purpose: str | None, project: str | None) -> str:
    return purpose or f"Session {name[:8]}" + (f" in {project.rpartition('/')[2] or '/'}" if project else "")


def _is_in_title(text: str, name: str, purpose: str | None, project: str | None) -> bool:
    """SQLite's own matching knows the letter case of ASCII alone."""
    return text in _title(name, purpose, project).casefold()


def _marks(receipt: Receipt) -> Iterator[str]:
    if (verdict := verdict_of(receipt)) not in (None, Verdict.ALLOW):
        yield str(verdict)
    if receipt.event == "unauthorised" or receipt.kind in ("authority", "evidence"):
        yield "weighed"
    if receipt.steering or "outsider" in receipt.labels or any(map(is_destination, receipt.effects)):
        yield "traced"


def _summary(own: list[Receipt]) -> tuple[Any, ...]:
    intent = own[0] if own[0].event == "intent" else Receipt(kind="authority")
    agent = next((each.agent for each in reversed(own) if each.agent), None)
    project = next((each.project for each in reversed(own) if each.project), None)
    verdicts = Counter(map(verdict_of, own))
    is_stale = any(each.task or each.event == "unauthorised" for each in own)
    span = _seconds(own[0]), _seconds(own[-1]), own[0].id, own[-1].id
    return intent.reason, intent.reference, agent, project, *span, *(verdicts[each] for each in Verdict), is_stale


def _task(row: tuple[Any, ...]) -> Task:
    began, ended = (datetime.fromtimestamp(each, UTC) for each in row[5:7])
    verdicts = {str(name): count for name, count in zip(Verdict, row[9:13], strict=True) if count}
    account = msgspec.json.decode(row[13], type=Account) if row[13] else account_for([])
    return Task(row[0], row[1], row[2], row[3], row[4], began, ended, row[7], row[8], verdicts, account)


def _seconds(receipt: Receipt) -> float:
    return receipt.time.timestamp() if receipt.time else 0


def _mark_of(last: list[Receipt]) -> str:
    """A restored ledger keeps its chain's id, and then grows differently."""
    return "".join(f"{each.previous} {each.time}" for each in last)
