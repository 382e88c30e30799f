"""Combines the judges' answers into one decision. A dry run and a real call both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from remit.authority.judge import judge_effects
from remit.authority.records import Exemption
from remit.authority.terms import Terms
from remit.core.decisions import Decision, Verdict, strictest
from remit.core.effects import Effect, Risk
from remit.core.redaction import recordable_effect
from remit.effects.scene import Scene
from remit.effects.tools import Findings, survey_call
from remit.gate.requests import Proposal
from remit.policy.cedar import Policies, Question

_ALLOWED = Decision(Verdict.ALLOW, "exception", "A standing exception covers it")


@dataclass(frozen=True, slots=True)
class Rules:
    """Everything that is in force for one call."""

    terms: Terms
    policies: Sequence[Policies]
    exemptions: Sequence[Exemption] = ()
    approved_tools: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Judgement:
    decision: Decision
    refusals: tuple[Decision, ...]
    findings: Findings
    exceptions: tuple[str, ...]


def judge(proposal: Proposal, scene: Scene, rules: Rules) -> Judgement:
    findings = survey_call(proposal.call, proposal.contracts, scene)
    decisions = judge_effects(rules.terms, findings.effects, home=scene.home, project=scene.project)
    question = Question(proposal.call, proposal.caller.agent, scene.project, findings.effects)
    for policies in rules.policies:
        decisions += policies.judge(question)

    used: set[str] = set()
    refusals: dict[str, Decision] = {}
    for position, decision in enumerate(decisions):
        if decision.verdict is Verdict.HOLD and _is_lifted(decision, rules, used):
            decisions[position] = _ALLOWED
        elif decision.verdict is not Verdict.ALLOW:
            earlier = refusals.get(decision.rule)
            effects = dict.fromkeys((*(earlier.effects if earlier else ()), *decision.effects))
            refusals[decision.rule] = replace(decision, effects=tuple(effects))
    # A named risk explains a refusal better than `unknown` does, so that comes last.
    ordered = sorted(refusals.values(), key=lambda refusal: not any(effect.risk for effect in refusal.effects))
    final = strictest(ordered or ([_ALLOWED] if used else decisions))
    if not ordered and not used:
        final = replace(final, reason="Nothing in it needs a person", effects=())
    return Judgement(final, tuple(ordered), findings, tuple(sorted(used)))


def _is_lifted(hold: Decision, rules: Rules, used: set[str]) -> bool:
    """Whether a person has already agreed to every effect of this hold."""
    covering = [_agreement(hold.rule, effect, rules) for effect in hold.effects]
    if not covering or None in covering:
        return False
    used.update(filter(None, covering))
    return True


def _agreement(rule: str, effect: Effect, rules: Rules) -> str | None:
    if effect.risk is Risk.NO_CONTRACT and effect.target in rules.approved_tools and not rule.startswith("cedar:"):
        return "first-use"
    if not rules.exemptions:
        return None
    # Exceptions are made from receipts, so they are compared in the form that a receipt has.
    held = rule, recordable_effect(effect)
    return next((exemption.id for exemption in rules.exemptions if held in exemption.held), None)
