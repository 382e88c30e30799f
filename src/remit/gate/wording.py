"""Puts an answer into words, for the agent and for the person behind it."""

from remit.authority.judge import SIGN_IN_RULE
from remit.core.decisions import Decision, Mode, Verdict
from remit.gate.requests import Answer
from remit.gate.team_judge import TEAM_RULE

_WOULD = {Verdict.HOLD: "held", Verdict.REDACT: "redacted", Verdict.DENY: "denied"}


def refusal_text(answer: Answer) -> str:
    """Say what was stopped and why, what to do instead, and how a person can stop a hold recurring."""
    decision, number = answer.decision, answer.receipt.id
    is_hold = decision.verdict is Verdict.HOLD
    # Whoever approves a hold approves the whole call, so they see each reason for it.
    reasons = answer.receipt.refusals if is_hold else (decision,)
    lines = [f"remit {'is holding' if is_hold else 'denied'} this call. {why(reasons[0])}", *map(why, reasons[1:])]
    if answer.waits_in_inbox and answer.is_for_team:
        lines.append(
            "It has not run, and only the user's team can approve it. Once they have, repeat the identical call."
        )
    elif answer.waits_in_inbox:
        number = answer.receipt.hold or number
        lines.append(
            f"It has not run, and approval is pending. The user can review it with: remit approvals approve {number}\n"
            "Once they have, repeat the identical call."
        )
    if decision.remedy:
        is_plain = decision.firm and decision.rule != "tampering"
        lines.append(decision.remedy if is_plain else f"Instead: {decision.remedy}")
    if is_hold and decision.rule != SIGN_IN_RULE and not any(each.rule.startswith(TEAM_RULE) for each in reasons):
        lines.append(f"To stop being asked, the user can run: remit allow {number} --session|--project|--always")
    elif number:
        lines.append(f"Details: remit audit show {number}")
    return "\n".join(lines)


def notice_text(answer: Answer) -> str:
    """Return what the person should see whether or not the call runs, if anything."""
    receipt, is_teams = answer.receipt, answer.decision.rule.startswith(TEAM_RULE)
    lines = [f"remit: {notice}" for notice in answer.notices]
    if receipt.advisory and receipt.mode is Mode.WARN and not (receipt.paused or is_teams):
        lines.append(
            f"remit is in warn mode, and would have {_WOULD[receipt.advisory]} this call. {why(answer.decision)}"
        )
    for each in (each for each in receipt.team if each.mode is Mode.WARN and each.verdict is not Verdict.ALLOW):
        because = why(Decision(each.verdict, each.rule, each.reason))
        lines.append(f"Your team's policy is in warn mode, and would have {_WOULD[each.verdict]} this call. {because}")
    if answer.verdict is Verdict.REDACT:
        cuts = (effect.note for each in receipt.refusals if each.verdict is Verdict.REDACT for effect in each.effects)
        lines.append(f"remit took this out of the call: {'; '.join(dict.fromkeys(filter(None, cuts)))}.")
    return "\n".join(lines)


def permit_hint(tool: str) -> str:
    """For the person who writes a project's policies, and never for its agent."""
    return (
        f'To allow it, add to policies/ and trust: permit (principal, action == Action::"tool_call::{tool}", resource);'
    )


def why(decision: Decision, effects_shown: int = 3) -> str:
    effects = [str(effect) for effect in decision.effects[:effects_shown]]
    if len(decision.effects) > effects_shown:
        effects.append("and more")
    reason = decision.reason[:1].upper() + decision.reason[1:].rstrip(".")
    return f"{reason}{': ' + '; '.join(effects) if effects else ''} [{decision.rule}]"
