"""Makes the records that say what is kept, and for how long."""

from datetime import datetime, timedelta

from remit.authority.records import RawPermit, RawStore, Record, Retention, Revocation, new_id
from remit.authority.store import Authority
from remit.core import limits, times
from remit.core.errors import RemitError, UsageError
from remit.gate.changes import KeepRaw, OfStorage, PermitRaw
from remit.ledger.receipts import Receipt

LONGEST_RAW_KEEP = timedelta(days=30)
LONGEST_RAW_PERMIT = timedelta(hours=24)
SHORTEST_RETENTION = timedelta(days=1)


def storage_records(authority: Authority, change: OfStorage, now: datetime) -> list[tuple[Record, Receipt]]:
    """Only one record of each kind stands, so a change first revokes the earlier ones."""
    earlier: list[RawStore | RawPermit | Retention]
    record: Record | None = None
    if isinstance(change, KeepRaw):
        earlier = [*authority.standing(RawStore), *(() if change.keep else authority.standing(RawPermit))]
        if change.keep:
            _check(change.keep <= LONGEST_RAW_KEEP, f"Raw content is kept for {times.spell(LONGEST_RAW_KEEP)} at most")
            record = RawStore(id=new_id("z"), issued_at=now, keep=change.keep)
            event, reason = "raw-store", f"Turned on the raw-content store, which keeps for {times.spell(change.keep)}"
    elif isinstance(change, PermitRaw):
        earlier = [*authority.standing(RawPermit)]
        if change.task is not None:
            if authority.latest(RawStore, now) is None:
                raise RemitError("The raw-content store is off", "Turn it on with `remit raw enable`.")
            _check(change.duration <= LONGEST_RAW_PERMIT, "A permit lasts 24 hours at most")
            is_id = 0 < len(change.task) <= limits.NAME_CHARS and change.task.isprintable()
            _check(is_id, "That is not the id of a task")
            record = RawPermit(id=new_id("z"), issued_at=now, expires_at=now + change.duration, task=change.task)
            event, reason = "raw-permit", f"Permitted raw content of {change.task} for {times.spell(change.duration)}"
    else:
        earlier = [*authority.standing(Retention)]
        if change.keep:
            _check(change.keep >= SHORTEST_RETENTION, "Receipts are kept for a day at least")
            record = Retention(id=new_id("z"), issued_at=now, keep=change.keep)
            event, reason = "retention", f"Receipts are kept for {times.spell(change.keep)}"
    records: list[tuple[Record, Receipt]] = [
        (
            Revocation(id=new_id("r"), issued_at=now, revokes=each.id),
            Receipt(kind="authority", event="revoke", reason=f"Ended {_described(each)} ({each.id})"),
        )
        for each in earlier
    ]
    return [*records, (record, Receipt(kind="authority", event=event, reason=reason))] if record else records


def _described(record: RawStore | RawPermit | Retention) -> str:
    if isinstance(record, RawPermit):
        return f"the permit to keep raw content of {record.task}"
    return (
        f"keeping {'raw content' if isinstance(record, RawStore) else 'receipts only'} for {times.spell(record.keep)}"
    )


def _check(holds: bool, problem: str) -> None:
    if not holds:
        raise UsageError(problem)
