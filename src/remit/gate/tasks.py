"""Tasks, as the ledger tells of them."""

import contextlib
from collections.abc import Iterator

from msgspec.structs import replace

from remit.authority.records import Binding, Intent
from remit.core import times
from remit.core.errors import RemitError
from remit.gate import evidence
from remit.gate.completion import account_for
from remit.gate.gate import Gate
from remit.gate.index import Filter, Index, Task
from remit.gate.requests import task_of
from remit.ledger.receipts import Receipt


@contextlib.contextmanager
def open_index(gate: Gate) -> Iterator[Index]:
    with contextlib.closing(Index(gate.home, gate.ledger)) as index:
        index.catch_up()
        yield index


def latest_tasks(gate: Gate, count: int | None) -> list[Task]:
    """Return the tasks that were last active, oldest first."""
    with open_index(gate) as index:
        return index.tasks(Filter(), count)[::-1]


def find(gate: Gate, name: str) -> Task:
    """Return the task with this id, or else the latest whose id begins with `name` or whose reference it is."""
    with open_index(gate) as index:
        found = name and (index.task(name) or next(iter(index.tasks(Filter(named=name), 1)), None))
    if not found:
        raise RemitError(f"There is no task {name}", "See `remit task list`.")
    return found


def read(gate: Gate, name: str) -> tuple[Task, list[Receipt]]:
    """Return a task and its receipts. Its completion is worked out from the ledger, with no trust in the index."""
    task = find(gate, name)
    found = list(gate.ledger.newest_first("task", task.id)) or list(gate.ledger.newest_first("session", task.id))
    receipts = [receipt for receipt in reversed(found) if task_of(receipt) == task.id]
    return replace(task, account=account_for(receipts)), receipts


def look_again(gate: Gate, only: str | None = None) -> None:
    """Have the file observer look now. Once an Intent has ended, what happens to its files is no part of the task."""
    authority, now = gate.authority.current(), times.now()
    bound = (
        (authority.by_id.get(binding.intent), binding)
        for binding in authority.standing(Binding)
        if only in (None, binding.intent)
    )
    active = [
        (each, binding)
        for each, binding in bound
        if isinstance(each, Intent) and authority.state(each, now) == "active"
    ]
    if active:
        with gate.turn() as turn:
            for intent, binding in active:
                evidence.look_at_files(turn, intent, binding)
