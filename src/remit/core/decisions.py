"""Verdicts, and decisions that explain them."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from remit.core.effects import Effect


class Verdict(StrEnum):
    """An answer to a call, from the most lenient to the strictest."""

    ALLOW = "allow"
    REDACT = "redact"
    HOLD = "hold"
    DENY = "deny"

    @property
    def lets_it_run(self) -> bool:
        return self in (Verdict.ALLOW, Verdict.REDACT)


class Mode(StrEnum):
    """Whether a Grant's refusals are enforced, shown, or only recorded."""

    BLOCK = "block"
    WARN = "warn"
    AUDIT_ONLY = "audit_only"


class Decision(Struct, frozen=True, omit_defaults=True):
    """A verdict with its rule, reason and remedy, and the effects that it is about.

    A `firm` denial stands in every mode and during a pause.
    """

    verdict: Verdict
    rule: str
    reason: str
    remedy: str = ""
    effects: tuple[Effect, ...] = ()
    firm: bool = False


def unjudged(rule: str, reason: str, remedy: str) -> Decision:
    """Deny a call that could not be judged."""
    return Decision(Verdict.DENY, rule, reason, remedy, firm=True)


_STRICTNESS = {verdict: rank for rank, verdict in enumerate(Verdict)}
_NOTHING = unjudged("gate.error", "No part of the call was evaluated", "Report this as a bug in remit.")


def strictest(decisions: Iterable[Decision]) -> Decision:
    """Return the first of the most restrictive decisions, or a denial if there are none."""
    return max(decisions, key=lambda decision: (_STRICTNESS[decision.verdict], decision.firm), default=_NOTHING)
