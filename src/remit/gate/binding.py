"""Makes the records that narrow one session: its Intent, its context, its Skill and the sources of its values."""

from datetime import datetime, timedelta
from typing import TypeVar

from msgspec.structs import replace

from remit.authority.intents import parse_intent
from remit.authority.records import Binding, Context, Grant, Intent, Record, SkillContext, Source, new_id
from remit.authority.store import Authority
from remit.core.errors import RemitError
from remit.gate import changes, evidence
from remit.ledger.receipts import Receipt

R = TypeVar("R", Grant, Intent)

LONGEST_SKILL_CONTEXT = timedelta(hours=24)


def session_record(authority: Authority, change: changes.OfSession, now: datetime) -> tuple[Record, Receipt]:
    """Return the record to sign, and its receipt."""
    if isinstance(change, changes.IssueIntent):
        terms = parse_intent(change.terms)
        intent = Intent(
            id=new_id("i"), issued_at=now, expires_at=change.expires_at, terms=change.terms, project=change.project
        )
        receipt = Receipt(kind="authority", event="intent", reason=terms.purpose, task=intent.id)
        return intent, replace(receipt, reference=terms.reference, outcomes=terms.required(change.project))

    agent, session = change.agent, change.session
    receipt = Receipt(kind="authority", agent=agent, session=session)
    binding = next(iter(authority.of_session(Binding, agent, session)), None)
    record: Record
    match change:
        case changes.Bind():
            check_unbound(authority, agent, session)
            intent = _active(authority, change.intent, Intent, now)
            grant = change.grant and _active(authority, change.grant, Grant, now).id
            record = Binding(
                id=new_id("b"),
                issued_at=now,
                expires_at=intent.expires_at,
                agent=agent,
                session=session,
                intent=intent.id,
                grant=grant,
                baseline=evidence.snapshot(intent),
            )
            return record, replace(receipt, event="bind", reason=f"Bound the session to {intent.id}", task=intent.id)
        case changes.SignContext():
            record = Context(
                id=new_id("w"),
                issued_at=now,
                expires_at=change.expires_at,
                agent=agent,
                session=session,
                workspace=change.workspace,
                digest=change.digest,
            )
            return record, replace(receipt, event="context", reason=f"The session works in {change.workspace}")
        case changes.RunAsSkill():
            skill = _active(authority, change.grant, Grant, now)
            if not skill.skill:
                raise RemitError(
                    f"{skill.id} is not a Skill's Grant", "Make one with `remit grant issue --skill FOLDER`."
                )
            ends = (change.expires_at, now + LONGEST_SKILL_CONTEXT, binding.expires_at if binding else None)
            expires_at = min(filter(None, ends))
            record = SkillContext(
                id=new_id("k"), issued_at=now, expires_at=expires_at, agent=agent, session=session, grant=skill.id
            )
            return record, replace(receipt, event="skill", reason=f"The session runs as the Skill in {skill.skill}")
        case changes.SignSource():
            record = Source(
                id=new_id("s"),
                issued_at=now,
                expires_at=change.expires_at,
                agent=agent,
                session=session,
                origin=change.origin,
                digest=change.digest,
                intent=change.intent and _active(authority, change.intent, Intent, now).id,
            )
            return record, replace(receipt, event="source", reason=f"Signed a value as coming from: {change.origin}")


def check_unbound(authority: Authority, agent: str, session: str) -> None:
    for binding in authority.of_session(Binding, agent, session):
        problem = f"That session is bound to {binding.intent}, and can never swap or drop it"
        raise RemitError(problem, "Start a new session for the new Intent.")


def _active(authority: Authority, name: str, kind: type[R], now: datetime) -> R:
    record = authority.find(name)
    if not isinstance(record, kind):
        raise RemitError(f"{name} is not the id of {'an' if kind is Intent else 'a'} {kind.__name__}")
    if (state := authority.state(record, now)) != "active":
        raise RemitError(f"{name} is {state}")
    return record
