"""What a receipt says."""

from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from remit.core import limits
from remit.core.decisions import Decision, Mode, Verdict
from remit.core.effects import Effect, Outcome, Steering
from remit.core.redaction import recordable, recordable_effect

_SENTENCE_CHARS = 600
_NAMES = ("agent", "delegate", "session", "project", "tool", "action", "call_id", "rule", "subject", "reference")


# How sure it is that a session uses a Skill. docs/skills.md explains each.
Attribution = Literal["announced", "ambiguous", "inferred"]


class SkillUse(Struct, frozen=True):
    grant: str
    digest: str
    attribution: Attribution


class TeamVerdict(Struct, frozen=True, omit_defaults=True):
    """What one of a team's policies made of a call. It was enforced only in `block` mode."""

    policy: str
    mode: Mode
    verdict: Verdict
    rule: str = ""
    reason: str = ""


class Receipt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The ledger fills in `id`, `previous` and `time`."""

    id: int = 0
    previous: str = ""
    time: datetime | None = None
    kind: Literal["decision", "approval", "observation", "evidence", "authority", "notice"]
    channel: str | None = None
    agent: str | None = None
    # The agent that made the call, if `agent` had delegated to another.
    delegate: str | None = None
    session: str | None = None
    project: str | None = None
    tool: str | None = None
    # Cedar's action, if it is not a tool call: `respond`, or `delegate::` and an agent.
    action: str | None = None
    call_id: str | None = None
    # The Intent that the session is bound to.
    task: str | None = None
    # What the Intent says that the task is for, in the user's own systems: a ticket, say, or an order.
    reference: str | None = None
    digest: str | None = None
    # What was enforced. If a mode or a pause let the call through, `advisory` is what would have been.
    verdict: Verdict | None = None
    advisory: Verdict | None = None
    rule: str | None = None
    reason: str | None = None
    grant: str | None = None
    context: str | None = None
    skill: str | None = None
    skills: tuple[SkillUse, ...] = ()
    mode: Mode | None = None
    paused: bool = False
    # The digest of the fleet's bundle that was in force, and the answer of each policy in it that covers the agent.
    bundle: str | None = None
    team: tuple[TeamVerdict, ...] = ()
    delegated_to: str | None = None
    # The receipt that first held this call. With a verdict that lets it run, this receipt is the reservation.
    hold: int | None = None
    exceptions: tuple[str, ...] = ()
    effects: tuple[Effect, ...] = ()
    effects_left_out: int = 0
    # Each rule that held or denied, with the effects that it was about.
    refusals: tuple[Decision, ...] = ()
    steering: tuple[Steering, ...] = ()
    amount: float = 0
    # What an Intent requires, or what an observer saw.
    outcomes: tuple[Outcome, ...] = ()
    # The digest of a result, and what the session was labelled with by reading it.
    result: str | None = None
    labels: tuple[str, ...] = ()
    event: str | None = None
    subject: str | None = None
    decision: int | None = None
    # In an extract, the id that this receipt has in the ledger.
    original: int | None = None

    @property
    def lets_it_run(self) -> bool:
        return self.verdict is not None and self.verdict.lets_it_run


def redacted(receipt: Receipt) -> Receipt:
    """Return the receipt as it may be signed. All text that came from an agent passes through here."""
    names = {name: recordable(value) for name in _NAMES if (value := getattr(receipt, name))}
    kept = limits.RECORDED_EFFECTS
    return replace(
        receipt,
        **names,
        reason=receipt.reason and recordable(receipt.reason, _SENTENCE_CHARS),
        effects=tuple(map(recordable_effect, receipt.effects[:kept])),
        effects_left_out=max(0, len(receipt.effects) - kept),
        refusals=tuple(map(redacted_decision, receipt.refusals[:16])),
        team=tuple(replace(each, reason=recordable(each.reason, _SENTENCE_CHARS)) for each in receipt.team),
        steering=tuple(replace(each, value=recordable(each.value)) for each in receipt.steering[:kept]),
        outcomes=tuple(replace(each, target=recordable(each.target)) for each in receipt.outcomes),
    )


def redacted_decision(decision: Decision) -> Decision:
    return replace(
        decision,
        rule=recordable(decision.rule),
        reason=recordable(decision.reason, _SENTENCE_CHARS),
        remedy=recordable(decision.remedy, _SENTENCE_CHARS),
        effects=tuple(map(recordable_effect, decision.effects[: limits.RECORDED_EFFECTS])),
    )
