"""Prunes old receipts, and leaves a ledger that still verifies."""

import bisect
from datetime import datetime, timedelta

from remit.authority.records import Intent, Retention
from remit.core import times
from remit.gate.gate import Gate
from remit.gate.holds import State
from remit.gate.tasks import open_index
from remit.ledger.receipts import Receipt

# Pruning verifies the whole ledger first, so the service does it once a day and not at every chance.
_SLACK = timedelta(days=1)


def prunable(gate: Gate, before: datetime) -> range:
    """Return the receipts from before this moment, short of any that a hold or an Intent in force still needs."""
    authority, now, span = gate.authority.current(), times.now(), gate.ledger.span()
    before = min([before, *(each.issued_at for each in authority.standing(Intent) if not each.has_expired(now))])
    with gate.vault.reading():
        end = min([span.last + 1, *(hold.id for hold in gate.holds.in_states(State))])
    kept = range(span.pruned + 1, end)
    # If the clock was once set back, a search can land past a newer receipt. So each one before it is looked at too.
    old = kept[: bisect.bisect(kept, False, key=lambda number: not _is_before(gate.ledger.get(number), before))]
    return range(
        old.start, next((each.id for each in gate.ledger.several(old) if not _is_before(each, before)), old.stop)
    )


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
    if (retention := gate.authority.current().latest(Retention, now)) and prunable(gate, now - retention.keep - _SLACK):
        prune(gate, prunable(gate, now - retention.keep), "retention")


def _is_before(receipt: Receipt, moment: datetime) -> bool:
    return receipt.time is not None and receipt.time < moment
