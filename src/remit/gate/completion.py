"""Decides whether a task is complete, from its receipts alone. A tool's own account never verifies anything."""

from collections.abc import Sequence
from enum import StrEnum
from itertools import dropwhile

from msgspec import Struct

from remit.core import shapes
from remit.core.effects import Kind, Outcome
from remit.ledger.receipts import Receipt

# The gate cannot see inside these, so one of them may have had any effect, at any later time.
_OPAQUE = (Kind.EXEC, Kind.UNKNOWN)


class Completion(StrEnum):
    """From the best to the worst."""

    VERIFIED = "verified"
    INCOMPLETE = "incomplete"
    UNKNOWN = "unknown"
    CONFLICTING = "conflicting"


class Requirement(Struct, frozen=True):
    outcome: Outcome
    completion: Completion
    reason: str
    evidence: tuple[int, ...]


class Account(Struct, frozen=True):
    completion: Completion
    reason: str
    requirements: tuple[Requirement, ...] = ()


def account_for(receipts: Sequence[Receipt]) -> Account:
    """`receipts` are all of one task's, oldest first. The task takes the worst of its requirements."""
    required = [outcome for receipt in receipts if receipt.kind == "authority" for outcome in receipt.outcomes]
    requirements = tuple(_requirement(outcome, receipts) for outcome in required)
    if incident := next((receipt for receipt in receipts if receipt.event == "unauthorised"), None):
        return Account(
            Completion.CONFLICTING, f"A call ran although it was refused (receipt {incident.id})", requirements
        )
    if not requirements:
        return Account(Completion.UNKNOWN, "No Intent says what would show it to be done")
    worst = max(requirements, key=lambda each: list(Completion).index(each.completion))
    reason = "Everything that it requires was seen" if worst.completion is Completion.VERIFIED else worst.reason
    return Account(worst.completion, reason, requirements)


def _requirement(required: Outcome, receipts: Sequence[Receipt]) -> Requirement:
    # What happened before the task's first call was someone else's doing.
    seen = [
        receipt
        for receipt in dropwhile(lambda each: each.kind != "decision", receipts)
        if receipt.kind == "evidence"
        and (receipt.outcomes[0].kind, receipt.outcomes[0].target) == (required.kind, required.target)
    ]
    completion, reason = _weigh(required, seen, receipts)
    return Requirement(required, completion, reason, tuple(receipt.id for receipt in seen))


def _weigh(required: Outcome, seen: list[Receipt], receipts: Sequence[Receipt]) -> tuple[Completion, str]:
    is_file = required.kind is Kind.WRITE
    if not seen:
        return Completion.INCOMPLETE, "The file was not seen to be written" if is_file else "The receiver saw nothing"
    if unexplained := _unexplained(required, [each for each in seen if each.event != "gone"], receipts):
        return Completion.CONFLICTING, f"No call that was allowed accounts for what was seen (receipt {unexplained.id})"
    if seen[-1].event == "gone":
        return Completion.INCOMPLETE, "The file is no longer there"
    # A file may go through drafts. A delivery cannot be taken back.
    digests = {each.outcomes[0].digest for each in (seen[-1:] if is_file else seen)}
    if None in digests:
        return Completion.UNKNOWN, "The file could not be read"
    if required.digest and digests != {required.digest}:
        return Completion.CONFLICTING, f"Other content was {'written' if is_file else 'delivered'} than was required"
    return Completion.VERIFIED, "The file was seen to be written" if is_file else "The receiver got it"


def _unexplained(required: Outcome, seen: list[Receipt], receipts: Sequence[Receipt]) -> Receipt | None:
    """A write needs an allowed call that was still running. Each delivery needs an earlier allowed call of its own."""
    ended = {receipt.decision: receipt.id for receipt in receipts if receipt.kind == "observation"}
    ran = [each for each in receipts if each.lets_it_run or (each.delegated_to and each.id in ended)]
    opaque = [each for each in ran if each.effects_left_out or any(effect.kind in _OPAQUE for effect in each.effects)]
    causes = [each for each in ran if _names(each, required)]
    for count, evidence in enumerate(seen, 1):
        earlier = [cause for cause in causes if cause.id < evidence.id]
        if required.kind is Kind.WRITE:
            is_explained = any(ended.get(cause.id, evidence.id) >= evidence.id for cause in earlier)
        else:
            is_explained = len(earlier) >= count
        if not is_explained and not (opaque and opaque[0].id < evidence.id):
            return evidence
    return None


def _names(decision: Receipt, required: Outcome) -> bool:
    if required.kind is Kind.WRITE:
        return any(
            each.kind is Kind.WRITE and required.target in (each.target, each.resolved) for each in decision.effects
        )
    host = shapes.link_host(required.target)
    return any(
        each.kind is Kind.MESSAGE or (each.kind is Kind.SEND and each.target.removeprefix("www.") == host)
        for each in decision.effects
    )
