"""Judges past decisions again under another Grant or other policies, as far as their receipts allow."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from remit.authority.judge import judge_effects
from remit.authority.records import Exemption, Grant
from remit.authority.store import Authority
from remit.authority.terms import Terms, parse_terms
from remit.core.calls import Call
from remit.core.decisions import Decision, Verdict
from remit.core.effects import Effect
from remit.core.redaction import MASK
from remit.gate.deciding import Rules, combine
from remit.ledger.receipts import Receipt
from remit.policy.cedar import Policies, Question

_SHORTENED = re.compile(r"\.\.\. [0-9a-f]{32}$")
# These judges read the session or the arguments, which the ledger does not keep. Their answers are carried over.
_OF_SESSION = (
    "provenance.",
    "label.",
    "source.",
    "intent.",
    "budget",
    "inline:",
    "drift",
    "team:",
    "contract.",
    "sandbox.",
)


class Rejudged(NamedTuple):
    """`decision` is None if the call cannot be judged again, and `obstacle` says why."""

    before: Verdict
    decision: Decision | None
    obstacle: str = ""


def rejudge(
    receipt: Receipt,
    authority: Authority,
    terms: Terms | None,
    policies: Callable[[str], Sequence[Policies]],
    home: str,
) -> Rejudged:
    """With no `terms`, the Grant is the one now in force for that agent and project."""
    recorded = max((each.verdict for each in receipt.refusals), key=list(Verdict).index, default=Verdict.ALLOW)
    if not (receipt.effects and receipt.agent and receipt.project and receipt.tool):
        return Rejudged(receipt.verdict or recorded, None, "It was denied before its effects were worked out")
    grant = authority.grant_for(receipt.agent, receipt.project)
    terms, sets = terms or (parse_terms(grant.terms) if grant else None), policies(receipt.project)
    if terms is None:
        return Rejudged(recorded, Decision(Verdict.DENY, "gate.grant", "No Grant covers it"))
    if obstacle := _obstacle(receipt, authority.by_id.get(receipt.grant or ""), terms, sets):
        return Rejudged(recorded, None, obstacle)

    decisions = judge_effects(terms, receipt.effects, home=home, project=receipt.project)
    question = Question(
        Call(receipt.tool, {}, receipt.digest or ""),
        receipt.agent,
        receipt.project,
        receipt.effects,
        action=receipt.action,
    )
    decisions += [decision for each in sets for decision in each.judge(question)]
    decisions += [refusal for refusal in receipt.refusals if refusal.rule.startswith(_OF_SESSION)]
    used = [each for name in receipt.exceptions if isinstance(each := authority.by_id.get(name), Exemption)]
    approved = [receipt.tool] if "first-use" in receipt.exceptions else []
    return Rejudged(recorded, combine(decisions, Rules(terms, (), used, approved))[0])


def _obstacle(receipt: Receipt, earlier: object, terms: Terms, sets: Sequence[Policies]) -> str | None:
    if receipt.effects_left_out:
        return "Its receipt does not list all of its effects"
    if receipt.skill or receipt.skills:
        return "It ran as a Skill, under two Grants"
    if receipt.delegate:
        return "It was delegated, and so ran under several Grants"
    if any(each.reads_arguments(receipt.tool or "") for each in sets):
        return "A policy reads its arguments, which the ledger does not keep"
    for effect in filter(_is_blurred, receipt.effects):
        if any(rule.targets for rule in terms.about(effect)) or any(each.judges_effects for each in sets):
            return "A rule reads a target that was redacted or shortened in its receipt"
    before = parse_terms(earlier.terms) if isinstance(earlier, Grant) else terms
    is_steered = receipt.steering or any(refusal.rule.startswith(_OF_SESSION) for refusal in receipt.refusals)
    if receipt.amount and before.budgets != terms.budgets:
        return "The budgets differ, and what was left depends on the session"
    vouched_by_grant = any(each.voucher == "grant" for each in receipt.steering) and before.rules != terms.rules
    if vouched_by_grant or (is_steered and (before.provenance, before.labels) != (terms.provenance, terms.labels)):
        return "What vouches for its values differs, and that depends on the session"
    return None


def _is_blurred(effect: Effect) -> bool:
    return any(MASK in name or _SHORTENED.search(name) for name in (effect.target, effect.resolved or ""))
