"""Prunes old receipts, and leaves a ledger that still verifies."""

from datetime import datetime, timedelta

from remit.authority.records import Intent, Retention
from remit.core import times
from remit.gate.gate import Gate
from remit.gate.holds import State
from remit.gate.tasks import open_index
from remit.ledger.receipts import Receipt
from remit.ledger.store import Ledger

# Pruning verifies the whole ledger first, so the service does it once a day and not at every chance.
_SLACK = timedelta(days=1)
# A time with no receipts may be a clock that jumped, so it counts for no more than this.
_LONGEST_GAP = timedelta(days=3)


def prunable(gate: Gate, before: datetime, last: int = 2**62) -> range:
    """Return the receipts from before this moment, short of any that a hold or an Intent in force still needs."""
    authority, now, span = gate.authority.current(), times.now(), gate.ledger.span()
    before = min([before, *(each.issued_at for each in authority.standing(Intent) if not each.has_expired(now))])
    with gate.vault.reading():
        holds = (each for each in gate.holds.in_states(State) if each.held_at <= now or each.state is State.UNCERTAIN)
        end = min([last + 1, span.last + 1, *(hold.id for hold in holds)])
    stop = span.pruned + 1
    # One that is dated in the future was made under a wrong clock, and goes once an old one follows it.
    for receipt in gate.ledger.several(range(stop, end)):
        if _time_of(receipt) < before:
            stop = receipt.id + 1
        elif _time_of(receipt) <= now:
            break
    return range(span.pruned + 1, stop)


def prune(gate: Gate, receipts: range, channel: str) -> None:
    if receipts:
        with gate.home.locked("prune"):
            gate.ledger.verify()
            reason = f"Pruned the receipts up to {receipts[-1]}"
            gate.ledger.append([Receipt(kind="notice", channel=channel, event="prune", reason=reason)])
            gate.ledger.prune(receipts[-1])
        with open_index(gate):
            pass


def apply_retention(gate: Gate) -> None:
    now = times.now()

    def older_than(age: timedelta, gap: timedelta) -> range:
        return prunable(gate, now - age, _last_aged(gate.ledger, age, gap))

    if retention := gate.authority.current().latest(Retention, now):
        gap = min(_LONGEST_GAP, retention.keep / 2)
        if older_than(retention.keep + _SLACK, gap):
            prune(gate, older_than(retention.keep, gap), "retention")


def _last_aged(ledger: Ledger, age: timedelta, gap: timedelta) -> int:
    """Return the newest receipt that has this age when no step from one to the next counts for more than `gap`."""
    span = ledger.span()
    number, later, step = span.last + 1, times.now(), 1
    while age >= timedelta(0) and number > span.pruned + 1:
        step = min(step, number - span.pruned - 1)
        earlier = _time_of(ledger.get(number - step))
        # Stride over receipts that are close together, and go one by one over a gap and at the end.
        if step > 1 and not timedelta(0) <= later - earlier <= min(gap, age):
            step //= 2
            continue
        age -= max(timedelta(0), min(later - earlier, gap))
        number, later, step = number - step, earlier, step * 2
    return number if age < timedelta(0) else span.pruned


def _time_of(receipt: Receipt) -> datetime:
    return receipt.time or times.now()
