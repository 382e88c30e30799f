"""Finds the signed authority under which a session makes a call, and checks it afresh each time."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from remit.authority.folders import current_digest, present_digest
from remit.authority.intents import IntentTerms, parse_intent
from remit.authority.records import Binding, Context, Grant, Intent, Record, SkillContext
from remit.authority.store import Authority
from remit.authority.terms import parse_terms
from remit.core.decisions import Decision, unjudged
from remit.effects.scene import is_within
from remit.gate.sessions import Session

_NEW_SESSION = "The user can issue a new Intent for a new session."


@dataclass(frozen=True, slots=True)
class Standing:
    """Records are here whether or not they are still in force: `fault` says if they are."""

    grant: Grant | None
    binding: Binding | None = None
    intent: Intent | None = None
    context: Context | None = None
    skill_context: SkillContext | None = None
    skill: Grant | None = None
    # The Grant of each agent that was delegated to.
    delegated: Mapping[str, Grant | None] = field(default_factory=dict)

    @property
    def intent_terms(self) -> IntentTerms | None:
        return parse_intent(self.intent.terms) if self.intent else None

    @property
    def ids(self) -> tuple[str, ...]:
        records = self.grant, self.binding, self.context, self.skill_context, *self.delegated.values()
        return tuple(each.id for each in records if each)

    def fault(self, authority: Authority, session: Session, now: datetime) -> Decision | None:
        """Authority that is not sound denies in every mode, and nothing falls back to a wider one."""

        def ended(record: Record | None) -> str | None:
            state = authority.state(record, now) if record else "missing"
            return None if state == "active" else state

        grant, binding, terms = self.grant, self.binding, self.intent_terms
        lacking = [(agent, each) for agent, each in ((session.agent, grant), *self.delegated.items()) if ended(each)]
        if grant is None or lacking:
            agent, old = lacking[0]
            reason = f"The Grant {old.id} has expired" if old else f"No Grant covers {agent} here"
            return unjudged("gate.grant", reason, "The user can issue one with `remit grant issue`.")
        if binding is None and parse_terms(grant.terms).intent == "required":
            remedy = f"The user can bind one: remit intent issue FILE --session {session.name} --agent {session.agent}"
            return unjudged("intent.missing", "The Grant needs an Intent, and this session has none", remedy)
        if binding and (state := ended(self.intent) or ended(binding)):
            return unjudged(f"intent.{state}", f"This session's Intent, {binding.intent}, is {state}", _NEW_SESSION)
        if binding and binding.grant not in (None, grant.id):
            return unjudged("intent.grant", f"This session is pinned to the Grant {binding.grant}", _NEW_SESSION)
        if changed := self._changed_input(session):
            return unjudged("intent.input-changed", f"{changed} has changed since the Intent was signed", _NEW_SESSION)
        remedy = "The user can sign one with `remit session context`."
        if self.context is None and terms and terms.context == "required":
            return unjudged("context.missing", "The Intent needs a trusted context, and this call has none", remedy)
        if self.context and (state := ended(self.context)):
            return unjudged(f"context.{state}", f"This session's trusted context is {state}", remedy)
        if self.context and not is_within(self.context.workspace, session.project):
            return unjudged("context.mismatch", f"This session did not begin in {self.context.workspace}", remedy)
        if self.skill_context and (state := ended(self.skill_context) or ended(self.skill) or self._skill_change()):
            remedy = "The user can sign it again: `remit grant issue --skill`, then `remit session skill`."
            return unjudged(f"skill.{state}", f"The Skill that this session runs as is {state}", remedy)
        return None

    def _changed_input(self, session: Session) -> str | None:
        if not (self.intent and (terms := self.intent_terms)):
            return None
        files = (each for each in terms.committed(self.intent.project) if each.target.startswith("/"))
        return session.changed_input or next(
            (each.target for each in files if current_digest(each.target) != each.digest), None
        )

    def _skill_change(self) -> str | None:
        return None if self.skill and present_digest(self.skill.skill or "") == self.skill.skill_digest else "changed"


def standing_of(
    authority: Authority, session: Session, digest: str | None = None, delegates: tuple[str, ...] = ()
) -> Standing:
    agent, name = session.agent, session.name
    binding = next(iter(authority.of_session(Binding, agent, name)), None)
    contexts = [each for each in authority.of_session(Context, agent, name) if each.digest in (None, digest)]
    skill_context = next(reversed(authority.of_session(SkillContext, agent, name)), None)
    intent = authority.by_id.get(binding.intent) if binding else None
    skill = authority.by_id.get(skill_context.grant) if skill_context else None
    return Standing(
        authority.grant_for(agent, session.project),
        binding,
        intent if isinstance(intent, Intent) else None,
        contexts[-1] if contexts else None,
        skill_context,
        skill if isinstance(skill, Grant) else None,
        {each: authority.grant_for(each, session.project) for each in delegates},
    )
