"""Combines the judges' answers into one decision. A dry run and a real call both come through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from dataclasses import replace as replace_fields
from typing import Any

from msgspec.structs import replace

from remit.authority.budgets import Spent, judge_spending
from remit.authority.confinement import judge_confinement
from remit.authority.intents import IntentTerms, judge_intent
from remit.authority.judge import judge_effects, names_target
from remit.authority.records import Exemption, Source
from remit.authority.terms import Budget, Terms
from remit.core.calls import digest_of_value, freeze
from remit.core.decisions import Decision, Verdict, strictest
from remit.core.effects import Effect, Kind, Risk, Steering
from remit.core.redaction import recordable_effect
from remit.effects.contracts import Contract
from remit.effects.scene import Scene
from remit.effects.tools import Findings, Value, survey_call
from remit.gate.requests import Proposal
from remit.policy.cedar import Declared, Policies, Question
from remit.provenance.addresses import AddressBook
from remit.provenance.labels import judge_labels
from remit.provenance.memory import Blank, Memory
from remit.provenance.sources import judge_sources
from remit.provenance.vouching import Vouchers

_ALLOWED = Decision(Verdict.ALLOW, "exception", "A standing exception covers it")
_NO_ADDRESSES = AddressBook(())
_NEW_SESSION = Blank()


@dataclass(frozen=True, slots=True)
class Rules:
    """Everything that is in force for one call, and what its session has been through."""

    terms: Terms
    policies: Sequence[Policies]
    exemptions: Sequence[Exemption] = ()
    approved_tools: Sequence[str] = ()
    skills: Sequence[Terms] = ()
    intent: IntentTerms | None = None
    # Relative paths in the Intent are in this folder.
    intent_project: str = ""
    book: AddressBook = _NO_ADDRESSES
    memory: Memory = _NEW_SESSION
    spent: Callable[[str], Spent] = lambda _: Spent()
    source: Callable[[str], Source | None] = lambda _: None

    @property
    def grants(self) -> tuple[Terms, ...]:
        return self.terms, *self.skills


@dataclass(frozen=True, slots=True)
class Judgement:
    """`arguments` are those to run with, if some data is to be redacted."""

    decision: Decision
    refusals: tuple[Decision, ...]
    findings: Findings
    exceptions: tuple[str, ...]
    steering: tuple[Steering, ...]
    arguments: dict[str, Any] | None


def judge(proposal: Proposal, scene: Scene, rules: Rules) -> Judgement:
    findings = survey_call(proposal.call, proposal.contracts, scene)
    decisions = _by_authority(proposal, scene, rules, findings)
    more, steering, arguments = _by_provenance(proposal, scene, rules, findings)
    if arguments is not None:
        # What will really run must pass as well.
        redacted = replace_fields(proposal, call=freeze(proposal.call.tool, arguments))
        more += _by_authority(redacted, scene, rules, survey_call(redacted.call, redacted.contracts, scene))
    decision, refusals, used = combine(decisions + more, rules)
    return Judgement(decision, refusals, findings, used, tuple(steering), arguments)


def combine(decisions: list[Decision], rules: Rules) -> tuple[Decision, tuple[Decision, ...], tuple[str, ...]]:
    """Return the strictest decision, one refusal for each rule that refused, and the exceptions that were used."""
    used: set[str] = set()
    refused: dict[str, tuple[Decision, dict[Effect, None]]] = {}
    for decision in decisions:
        if decision.verdict is Verdict.ALLOW or (
            decision.verdict is Verdict.HOLD and _is_lifted(decision, rules, used)
        ):
            continue
        key = f"{decision.verdict} {decision.rule}"
        refused.setdefault(key, (decision, {}))[1].update(dict.fromkeys(decision.effects))
    refusals = [replace(decision, effects=tuple(effects)) for decision, effects in refused.values()]
    # A named risk explains a refusal better than `unknown` does, so that comes last.
    refusals.sort(key=lambda refusal: not any(effect.risk for effect in refusal.effects))
    final = strictest(refusals or ([_ALLOWED] if used else decisions))
    if final.verdict is Verdict.ALLOW and not used:
        final = replace(final, reason="Nothing in it needs a person", effects=())
    return final, tuple(refusals), tuple(sorted(used))


def _by_authority(proposal: Proposal, scene: Scene, rules: Rules, findings: Findings) -> list[Decision]:
    call, effects, decisions = proposal.call, findings.effects, []
    if rules.intent:
        decisions += judge_intent(rules.intent, call, effects, home=scene.home, project=rules.intent_project)
    for terms in rules.grants:
        decisions += judge_effects(terms, effects, home=scene.home, project=scene.project)
    if proposal.confined_to is not None:
        decisions += judge_confinement(proposal.confined_to, str(call.arguments["address"]), effects)
    contract = proposal.contracts.get(call.tool)
    if contract and contract.approval:
        decisions.append(_needs_approval(proposal, contract))
    declared = declared_of(proposal, contract)
    for agent in (proposal.caller.agent, *proposal.delegates):
        question = Question(call, agent, scene.project, effects, declared, proposal.action, proposal.context)
        for policies in (*rules.policies, *proposal.policies):
            decisions += policies.judge(question)
    if findings.amount and (spends := proposal.contracts[call.tool].spends):
        budgets: list[Budget | None] = [terms.budgets.get(spends.budget) for terms in rules.grants]
        budgets += (
            [rules.intent.budgets[spends.budget]] if rules.intent and spends.budget in rules.intent.budgets else []
        )
        decisions += judge_spending(spends.budget, budgets, rules.spent(spends.budget), findings.amount, effects)
    return decisions


def _needs_approval(proposal: Proposal, contract: Contract) -> Decision:
    """The effect names this call under this manifest, so that neither an approval nor an exception covers another."""
    call = proposal.call
    bound = digest_of_value([call.digest, contract.manifest and contract.manifest.digest, dict(proposal.resolved)])
    effect = Effect(Kind.TOOL, call.tool, note=f"invocation {bound[7:39]}")
    reason = "Each use of this tool needs a person's approval"
    return Decision(Verdict.HOLD, "contract.approval", reason, "Ask the user to approve it.", (effect,), firm=True)


def declared_of(proposal: Proposal, contract: Contract | None) -> Declared | None:
    if contract is None or (origin := contract.manifest) is None:
        return None
    terms = {"name": proposal.call.tool, "risk_tier": origin.risk_tier, "human_approval": contract.approval}
    names = (origin.resource, origin.action) if origin.resource else None
    return Declared(origin.version, origin.digest, terms | {"version": origin.version}, proposal.resolved, names)


def _by_provenance(
    proposal: Proposal, scene: Scene, rules: Rules, findings: Findings
) -> tuple[list[Decision], list[Steering], dict[str, Any] | None]:
    call, contract, intent = proposal.call, proposal.contracts.get(proposal.call.tool), rules.intent
    decisions, origins = judge_sources(call, findings, proposal.citations, intent, rules.source)

    def signed(value: Value) -> str | None:
        if value.pointer in origins:
            return f"source:{origins[value.pointer]}"
        if intent and intent.names(value.effect, value.pointer, call, home=scene.home, project=rules.intent_project):
            return "intent"
        if names_target(rules.terms, value.effect, home=scene.home, project=scene.project):
            return "grant"
        effect = recordable_effect(value.effect) if rules.exemptions and value.effect.kind is not Kind.TOOL else None
        return next(("exception" for each in rules.exemptions for _, held in each.held if held == effect), None)

    steering, arguments = list[Steering](), None
    for terms in rules.grants:
        vouchers = Vouchers(terms.provenance, rules.memory, rules.book, scene, signed)
        refusals, accounts = vouchers.judge(call, contract, findings)
        labelled, redacted = judge_labels(terms.labels, vouchers, call, contract, findings)
        # Where two Grants redact different things, neither result would satisfy both.
        if redacted and (not proposal.can_rewrite or arguments not in (None, redacted)):
            labelled = [replace(each, verdict=Verdict.DENY) for each in labelled]
        decisions, steering, arguments = decisions + refusals + labelled, steering or accounts, arguments or redacted
    return decisions, steering, arguments


def _is_lifted(hold: Decision, rules: Rules, used: set[str]) -> bool:
    """Whether a person has already agreed to every effect of this hold."""
    covering = [_agreement(hold.rule, effect, rules) for effect in hold.effects]
    if not covering or None in covering:
        return False
    used.update(filter(None, covering))
    return True


def _agreement(rule: str, effect: Effect, rules: Rules) -> str | None:
    if effect.risk is Risk.SIGN_IN:
        return None
    is_first_use = effect.risk is Risk.NO_CONTRACT and not effect.note and not rule.startswith("cedar:")
    if is_first_use and effect.target in rules.approved_tools:
        return "first-use"
    if not rules.exemptions:
        return None
    # Exceptions are made from receipts, so they are compared in the form that a receipt has.
    held = rule, recordable_effect(effect)
    return next((exemption.id for exemption in rules.exemptions if held in exemption.held), None)
