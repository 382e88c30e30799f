"""What an earlier hold means for a call that is proposed again. Nothing here does any I/O."""

from typing import NamedTuple

from remit.core.decisions import Decision, Verdict
from remit.gate.holds import Hold, State, is_about
from remit.gate.requests import Proposal

_SPENT = (State.COMPLETED, State.CANCELLED)
_ASK_AGAIN = "Propose the call anew, and it will be held for a new approval."


class Step(NamedTuple):
    """The state that the hold moves to or stays in, and any denial. With neither, the hold has no bearing."""

    state: State | None = None
    denial: Decision | None = None


def recheck(
    hold: Hold | None, proposal: Proposal, verdict: Verdict, authority: tuple[str, ...], refused: frozenset[str]
) -> Step:
    """`verdict`, `authority` and `refused` come from judging the call again, just now."""
    is_resumed = proposal.resumes is not None
    if hold is None or not is_about(hold, proposal):
        return _deny("mismatch", "This is not the call that was held", _ASK_AGAIN) if is_resumed else Step()
    match hold.state:
        case State.UNCERTAIN:
            remedy = f"Do not repeat it. If it is stuck, the user can settle it: remit approvals settle {hold.id}"
            return _deny("uncertain", "This call was approved once, and is running or may have run", remedy)
        case state if is_resumed and state in _SPENT:
            return _deny("spent", "The approval of this call has been used", _ASK_AGAIN)
        case State.EXPIRED if is_resumed:
            return _deny("expired", "Nobody approved this call in time", _ASK_AGAIN)
        case State.DENIED if verdict is Verdict.HOLD:
            return _deny("denied", "A person refused this call", "Do not try another way. Ask the user what to do.")
        case State.PENDING | State.APPROVED:
            is_as_shown = verdict is not Verdict.DENY and hold.authority == authority and refused <= hold.refused
            return _while_open(hold, verdict, is_as_shown=is_as_shown, is_resumed=is_resumed)
    return Step()


def _while_open(hold: Hold, verdict: Verdict, *, is_as_shown: bool, is_resumed: bool) -> Step:
    if hold.state is State.PENDING:
        return Step(State.PENDING if is_as_shown and verdict is Verdict.HOLD else State.VOID)
    if is_as_shown:
        return Step(State.UNCERTAIN)
    if is_resumed or verdict is Verdict.DENY:
        reason = "The call was approved, but the authority for it, or what it would do, has changed since"
        return Step(State.VOID, _deny("authority-changed", reason, _ASK_AGAIN).denial)
    return Step(State.VOID)


def _deny(rule: str, reason: str, remedy: str) -> Step:
    return Step(denial=Decision(Verdict.DENY, f"hold.{rule}", reason, remedy, firm=True))
