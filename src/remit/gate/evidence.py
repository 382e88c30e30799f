"""The observers: they record what they see themselves, whatever a tool has said."""

from msgspec.structs import replace

from remit.authority.folders import current_digest
from remit.authority.intents import parse_intent
from remit.authority.records import Binding, Intent
from remit.core import shapes, times
from remit.core.calls import digest_of
from remit.core.effects import Kind, Outcome
from remit.core.errors import RemitError
from remit.gate.turn import Turn
from remit.gate.vault import MONTH
from remit.ledger.receipts import Receipt

_UNREADABLE = "unreadable"
_RECEIPTS_SEARCHED = 1000


def snapshot(intent: Intent) -> dict[str, str]:
    """Return the digest of each file that the Intent requires and that is there now."""
    found = {}
    for required in parse_intent(intent.terms).required(intent.project):
        try:
            digest = current_digest(required.target) if required.kind is Kind.WRITE else None
        except (RemitError, OSError):
            digest = _UNREADABLE
        if digest:
            found[required.target] = digest
    return found


def look_at_files(turn: Turn, intent: Intent | None, binding: Binding | None) -> None:
    """Record each required file that has changed since it was last looked at. This runs before and after each call."""
    if intent is None or binding is None:
        return
    now, before = snapshot(intent), turn.vault.get(("seen", intent.id), dict[str, str])
    before = binding.baseline if before is None else before
    for path in sorted(now.keys() | before.keys()):
        if (digest := now.get(path)) != before.get(path):
            event = "gone" if digest is None else _UNREADABLE if digest == _UNREADABLE else "written"
            seen = Outcome(Kind.WRITE, path, digest if event == "written" else None)
            turn.commit.add(
                Receipt(kind="evidence", channel="file-observer", event=event, task=intent.id, outcomes=(seen,))
            )
    if now != before:
        turn.vault.put(("seen", intent.id), now, MONTH)


def record_delivery(turn: Turn, url: str, body: bytes) -> Receipt:
    """Record what a receiver was sent, for the task that requires a delivery there and was last allowed a call."""
    seen, now = Outcome(Kind.SEND, shapes.canonical("url", url), digest_of(body)), times.now()
    waiting = [
        intent.id
        for intent in reversed(turn.authority.current().records)
        if isinstance(intent, Intent) and not intent.has_expired(now)
        if any(
            replace(each, digest=seen.digest) == seen for each in parse_intent(intent.terms).required(intent.project)
        )
    ]
    recent = turn.ledger.newest_first(after=turn.commit.next_id - _RECEIPTS_SEARCHED)
    calling = (
        each.task for each in recent if each.task in waiting and each.kind == "decision" and each.verdict != "deny"
    )
    task = next(calling, waiting[0]) if waiting else None
    receipt = Receipt(kind="evidence", channel="receiver", event="delivered", task=task, outcomes=(seen,))
    return turn.commit.add(receipt)
