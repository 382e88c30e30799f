"""Tasks, as the ledger tells of them. A task is the work done under one Intent, or else in one session."""

from collections import Counter
from datetime import datetime

from msgspec import Struct

from remit.authority.records import Binding, Intent
from remit.core import times
from remit.core.errors import RemitError
from remit.gate import evidence
from remit.gate.completion import Account, account_for
from remit.gate.gate import Gate
from remit.gate.requests import CHECK_SESSION
from remit.ledger.receipts import Receipt
from remit.ledger.store import Ledger


class Task(Struct, frozen=True):
    id: str
    purpose: str | None
    agent: str | None
    project: str | None
    began: datetime | None
    ended: datetime | None
    verdicts: dict[str, int]
    account: Account


def task_of(receipt: Receipt) -> str | None:
    is_call = receipt.kind in ("decision", "observation", "approval") and receipt.session != CHECK_SESSION
    return receipt.task or (receipt.session if is_call else None)


def latest_tasks(ledger: Ledger, count: int | None) -> list[Task]:
    """Return the tasks that were last active, oldest first."""
    wanted: dict[str, list[Receipt]] = {}
    for receipt in ledger.newest_first():
        name = task_of(receipt)
        if name and (name in wanted or count is None or len(wanted) < count):
            # A session's task has nothing to verify, so its receipts need not be kept whole.
            is_whole = receipt.task or name not in wanted
            brief = Receipt(
                id=receipt.id, time=receipt.time, kind=receipt.kind, verdict=receipt.verdict, event=receipt.event
            )
            wanted.setdefault(name, []).append(receipt if is_whole else brief)
    return [describe(name, receipts[::-1]) for name, receipts in reversed(wanted.items())]


def receipts_of(ledger: Ledger, name: str) -> tuple[str, list[Receipt]]:
    """Return the id and the receipts of the latest task whose id begins with `name`."""
    found = next((task for each in ledger.newest_first() if (task := task_of(each)) and task.startswith(name)), None)
    if not name or found is None:
        raise RemitError(f"There is no task {name}", "See `remit task list`.")
    receipts = list(ledger.newest_first("task", found)) or list(ledger.newest_first("session", found))
    return found, [receipt for receipt in reversed(receipts) if task_of(receipt) == found]


def describe(name: str, receipts: list[Receipt]) -> Task:
    purpose = next((each.reason for each in receipts if each.event == "intent"), None)
    last_call = next((each for each in reversed(receipts) if each.agent), receipts[-1])
    verdicts = Counter(str(each.verdict) for each in receipts if each.kind == "decision")
    began, ended = receipts[0].time, receipts[-1].time
    return Task(name, purpose, last_call.agent, last_call.project, began, ended, dict(verdicts), account_for(receipts))


def look_again(gate: Gate) -> None:
    """Have the file observer look now. Once an Intent has ended, what happens to its files is no part of the task."""
    authority, now = gate.authority.current(), times.now()
    with gate.turn() as turn:
        for binding in authority.standing(Binding):
            intent = authority.by_id.get(binding.intent)
            if isinstance(intent, Intent) and authority.state(intent, now) == "active":
                evidence.look_at_files(turn, intent, binding)
