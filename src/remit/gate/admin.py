"""The admin side: the only code that creates or widens authority. Each change is recorded before it takes effect."""

import re
from datetime import datetime, timedelta

import msgspec
from msgspec.structs import replace

from remit.authority.folders import skill_digest
from remit.authority.judge import SIGN_IN_RULE
from remit.authority.records import (
    Acceptance,
    Address,
    Contracts,
    Exemption,
    Grant,
    Pause,
    Record,
    Revocation,
    Trust,
    new_id,
)
from remit.authority.terms import parse_terms
from remit.core import times
from remit.core.calls import digest_of
from remit.core.decisions import Verdict
from remit.core.errors import RemitError, UsageError
from remit.core.redaction import recordable
from remit.effects.contracts import parse_contracts
from remit.gate import changes, projects
from remit.gate.approvals import answer_hold, refuse_exception
from remit.gate.binding import session_record
from remit.gate.changes import Allow, Change, Issue
from remit.gate.gate import Gate
from remit.gate.holds import State
from remit.gate.pinning import pin_records
from remit.gate.storage import storage_records
from remit.ledger.receipts import Receipt
from remit.provenance.addresses import entry

LONGEST_PAUSE = timedelta(hours=24)
SESSION_EXCEPTION = timedelta(hours=24)

_TO_WIDEN = "Run it yourself, or change the rule. No rule can allow tampering."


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
        # The vault's lock keeps another process from deciding, or making the same change, halfway through this one.
        with self._gate.vault.transaction():
            return self._apply(change, times.now())

    def _apply(self, change: Change, now: datetime) -> list[Record]:
        match change:
            case Issue():
                return [self._issue(change, now)]
            case changes.Revoke():
                return [self._revoke(change.id, now)]
            case Allow():
                return [self._allow(change, now)]
            case changes.Suspend():
                return self._suspend(change.duration, now)
            case changes.AcceptContracts():
                tools = ", ".join(parse_contracts(change.terms, "the contracts"))
                accepted = Contracts(id=new_id("c"), issued_at=now, terms=change.terms, project=change.project)
                return [self._add(accepted, _event("contracts", f"Accepted contracts for {tools}"))]
            case changes.AddAddress():
                kind, value = entry(change.kind, change.value)
                address = Address(id=new_id("a"), issued_at=now, kind=kind, value=value, project=change.project)
                return [self._add(address, _event("address", f"Added the {kind} {value} to the address book"))]
            case changes.TrustProject():
                return self._trust(change, now)
            case changes.AddPins():
                return [self._add(*each) for each in pin_records(self._gate.authority.current(), change, now)]
            case changes.AcceptFinding():
                return [self._accept(change, now)]
            case changes.KeepRaw() | changes.PermitRaw() | changes.Retain():
                added = [self._add(*each) for each in storage_records(self._gate.authority.current(), change, now)]
                self._gate.raw.tidy(self._gate.authority.current())
                return added
            case changes.Approve() | changes.Refuse() | changes.Settle():
                answer_hold(self._gate, change, self._channel)
                if isinstance(change, changes.Approve) and change.scope:
                    return [self._allow(Allow(self._gate.ledger.get(change.id), change.scope, change.expires_at), now)]
                return []
        return [self._add(*session_record(self._gate.authority.current(), change, now))]

    def _issue(self, change: Issue, now: datetime) -> Record:
        terms = parse_terms(change.terms)
        earlier = self._gate.authority.current().grant_of_scope(change.agent, change.project, change.skill)
        grant = Grant(
            id=new_id("g"),
            issued_at=now,
            expires_at=change.expires_at,
            terms=change.terms,
            origin=change.origin,
            agent=change.agent,
            project=change.project,
            replaces=earlier.id if earlier and not change.skill_digest else None,
            skill=change.skill,
            skill_digest=change.skill and (change.skill_digest or skill_digest(change.skill)),
            installed=change.installed or (earlier.installed if earlier else None),
        )
        return self._add(grant, _event("grant", f"Issued a Grant from {change.origin}, in {terms.mode} mode"))

    def _accept(self, change: changes.AcceptFinding, now: datetime) -> Record:
        finding, reason = change.finding.strip().lower(), recordable(change.reason.strip())
        if not re.fullmatch(r"f-[0-9a-f]{16}", finding) or not reason:
            raise UsageError("Give the id of a finding, such as f-0123456789abcdef, and a reason")
        record = Acceptance(id=new_id("y"), issued_at=now, expires_at=change.expires_at, finding=finding, reason=reason)
        return self._add(record, _event("acceptance", f"Accepted the finding {finding}: {reason}"))

    def _revoke(self, name: str, now: datetime) -> Record:
        authority = self._gate.authority.current()
        record = authority.find(name)
        if isinstance(record, Revocation) or authority.state(record, now) in ("revoked", "replaced"):
            raise RemitError(f"{name} is no longer in force")
        revocation = Revocation(id=new_id("r"), issued_at=now, revokes=record.id)
        return self._add(
            revocation, _event("resume" if isinstance(record, Pause) else "revoke", f"Revoked {record.id}")
        )

    def _allow(self, change: Allow, now: datetime) -> Record:
        receipt = change.held
        refuse_exception(receipt)
        verdict = receipt.advisory or receipt.verdict
        if verdict is not Verdict.HOLD:
            if verdict is Verdict.DENY:
                raise RemitError(f"That call was denied by `{receipt.rule}`, and only a hold can be allowed", _TO_WIDEN)
            raise RemitError("That is not a held call", "See `remit audit list --verdict hold`.")
        if any(refusal.rule == SIGN_IN_RULE for refusal in receipt.refusals):
            raise RemitError("Each sign-in needs its own approval")
        is_session = change.scope == "session"
        holds = [refusal for refusal in receipt.refusals if refusal.verdict is Verdict.HOLD]
        exemption = Exemption(
            id=new_id("x"),
            issued_at=now,
            expires_at=change.expires_at or (now + SESSION_EXCEPTION if is_session else None),
            held=tuple((refusal.rule, effect) for refusal in holds for effect in refusal.effects),
            agent=receipt.agent if is_session else None,
            project=None if change.scope == "always" else receipt.project,
            session=receipt.session if is_session else None,
        )
        what = "; ".join(str(effect) for _, effect in exemption.held)
        self._add(exemption, replace(_event("allow", f"Allowed ({change.scope}): {what}"), decision=receipt.id or None))
        # Whoever is waiting on the hold can now try again.
        if (hold := self._gate.holds.get(receipt.hold or 0)) and hold.state is State.PENDING:
            self._gate.holds.move(hold, State.VOID)
        return exemption

    def _suspend(self, duration: timedelta | None, now: datetime) -> list[Record]:
        # One that a clock set back has put in the future would begin again.
        pauses = (each for each in self._gate.authority.current().standing(Pause) if now < (each.expires_at or now))
        records = [self._revoke(pause.id, now) for pause in pauses]
        if duration:
            pause = Pause(id=new_id("p"), issued_at=now, expires_at=now + check_pause(duration))
            records.append(self._add(pause, _event("pause", f"Paused until {now + duration:%Y-%m-%d %H:%M:%S} UTC")))
        return records

    def _trust(self, change: changes.TrustProject, now: datetime) -> list[Record]:
        earlier = projects.trust_of(self._gate.authority.current(), change.project)
        digests = {name: digest_of(text) for name, text in change.files.items()}
        trust = Trust(
            id=new_id("t"),
            issued_at=now,
            project=change.project,
            files=digests,
            replaces=earlier.id if earlier else None,
        )
        names = ", ".join(map(projects.from_project, digests)) or "no files"
        records = [self._add(trust, _event("trust", f"Trusted {names} in {change.project}"))]
        grant = self._gate.authority.current().grant_of_scope(None, change.project)
        # One that has not changed was not shown, and must not undo a Grant that has been issued since.
        is_new = not earlier or earlier.files.get(projects.GRANT) != digests.get(projects.GRANT)
        if is_new and (terms := change.files.get(projects.GRANT)) and not (grant and grant.terms == terms):
            records.append(self._issue(Issue(terms, projects.GRANT, project=change.project), now))
        return records

    def _add(self, record: Record, receipt: Receipt) -> Record:
        digest = digest_of(msgspec.json.encode(record))
        self._gate.ledger.append([replace(receipt, channel=self._channel, subject=record.id, digest=digest)])
        self._gate.authority.add(record)
        return record


def _event(event: str, reason: str) -> Receipt:
    return Receipt(kind="authority", event=event, reason=reason)
