"""The admin side: the only code that creates or widens authority. Each change is recorded before it takes effect."""

import hashlib
from datetime import datetime, timedelta
from typing import Literal

import msgspec
from msgspec import Struct

from remit.authority.records import Exemption, Grant, Pause, Record, Revocation, new_id
from remit.authority.terms import parse_terms
from remit.core import times
from remit.core.decisions import Verdict
from remit.core.errors import RemitError, UsageError
from remit.gate.gate import Gate
from remit.ledger.receipts import Receipt

Scope = Literal["session", "project", "always"]

LONGEST_PAUSE = timedelta(hours=24)
SESSION_EXCEPTION = timedelta(hours=24)

_TO_WIDEN = "Run it yourself, or change the rule. No rule can allow tampering."


class Issue(Struct, tag="issue"):
    terms: str
    origin: str
    agent: str | None = None
    project: str | None = None
    expires_at: datetime | None = None


class Revoke(Struct, tag="revoke"):
    id: str


class Allow(Struct, tag="allow"):
    """`held` is the receipt of a hold, from the ledger or from a dry run."""

    held: Receipt
    scope: Scope
    expires_at: datetime | None = None


class Suspend(Struct, tag="pause"):
    """Pause for a while, or resume if `duration` is None."""

    duration: timedelta | None


Change = Issue | Revoke | Allow | Suspend


def check_pause(duration: timedelta) -> timedelta:
    if duration > LONGEST_PAUSE:
        raise UsageError("A pause lasts 24 hours at most", "For longer, use `remit protect --mode audit_only`.")
    return duration


class Admin:
    def __init__(self, gate: Gate, channel: str) -> None:
        self._gate = gate
        self._channel = channel

    def apply(self, change: Change) -> list[Record]:
        """Make a change, and return the records that it added."""
        now = times.now()
        match change:
            case Issue():
                return [self._issue(change, now)]
            case Revoke():
                return [self._revoke(change.id, now)]
            case Allow():
                return [self._allow(change, now)]
            case Suspend():
                return self._suspend(change.duration, now)

    def _issue(self, change: Issue, now: datetime) -> Record:
        terms = parse_terms(change.terms)
        earlier = self._gate.authority.current().grant_of_scope(change.agent, change.project)
        grant = Grant(
            id=new_id("g"),
            issued_at=now,
            expires_at=change.expires_at,
            terms=change.terms,
            origin=change.origin,
            agent=change.agent,
            project=change.project,
            replaces=earlier.id if earlier else None,
        )
        return self._add(grant, "grant", f"Issued a Grant from {change.origin}, in {terms.mode} mode")

    def _revoke(self, name: str, now: datetime) -> Record:
        authority = self._gate.authority.current()
        record = authority.find(name)
        if isinstance(record, Revocation) or authority.state(record, now) in ("revoked", "replaced"):
            raise RemitError(f"{name} is no longer in force", "See `remit grant list`.")
        event = "resume" if isinstance(record, Pause) else "revoke"
        return self._add(Revocation(id=new_id("r"), issued_at=now, revokes=record.id), event, f"Revoked {record.id}")

    def _allow(self, change: Allow, now: datetime) -> Record:
        receipt = change.held
        verdict = receipt.advisory or receipt.verdict
        if verdict is not Verdict.HOLD:
            if verdict is Verdict.DENY:
                raise RemitError(f"That call was denied by `{receipt.rule}`, and only a hold can be allowed", _TO_WIDEN)
            raise RemitError("That is not a held call", "See `remit audit list --verdict hold`.")
        is_session = change.scope == "session"
        exemption = Exemption(
            id=new_id("x"),
            issued_at=now,
            expires_at=change.expires_at or (now + SESSION_EXCEPTION if is_session else None),
            held=tuple((refusal.rule, effect) for refusal in receipt.refusals for effect in refusal.effects),
            agent=receipt.agent if is_session else None,
            project=None if change.scope == "always" else receipt.project,
            session=receipt.session if is_session else None,
        )
        what = "; ".join(str(effect) for _, effect in exemption.held)
        return self._add(exemption, "allow", f"Allowed ({change.scope}): {what}", decision=receipt.id or None)

    def _suspend(self, duration: timedelta | None, now: datetime) -> list[Record]:
        records = [self._revoke(pause.id, now) for pause in self._gate.authority.current().pauses(now)]
        if duration:
            pause = Pause(id=new_id("p"), issued_at=now, expires_at=now + check_pause(duration))
            records.append(self._add(pause, "pause", f"Paused until {now + duration:%Y-%m-%d %H:%M:%S} UTC"))
        return records

    def _add(self, record: Record, event: str, reason: str, decision: int | None = None) -> Record:
        digest = "sha256:" + hashlib.sha256(msgspec.json.encode(record)).hexdigest()
        receipt = Receipt(
            kind="authority",
            channel=self._channel,
            event=event,
            subject=record.id,
            digest=digest,
            reason=reason,
            decision=decision,
        )
        self._gate.ledger.append([receipt])
        self._gate.authority.add(record)
        return record
