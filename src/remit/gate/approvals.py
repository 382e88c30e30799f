"""A person's answer to a hold."""

from remit.core.calls import is_digest
from remit.core.errors import RemitError
from remit.gate.changes import Approve, OfHold, Refuse
from remit.gate.gate import Gate
from remit.gate.holds import Hold, State
from remit.gate.team_judge import TEAM_RULE
from remit.ledger.receipts import Receipt

# The channel of an answer that came, signed, from the fleet's control plane.
FLEET_CHANNEL = "fleet"

_WHY_NOT = {
    State.PENDING: ("has not been approved", ""),
    State.APPROVED: ("was approved, and has not been run", ""),
    State.DELEGATED: ("is answered in the host's own prompt", "To answer holds here: remit protect --approvals inbox"),
    State.DENIED: ("was denied", "After it expires, the agent can propose the call again."),
    State.EXPIRED: ("has expired", "Have the agent propose the call again."),
    State.VOID: (
        "no longer stands: its authority has changed, or its run has moved on",
        "Have the agent propose the call again.",
    ),
    State.UNCERTAIN: ("was approved and reserved, and no result has come", "Say what happened: remit approvals settle"),
    State.COMPLETED: ("has run", ""),
    State.CANCELLED: ("was settled as not having run", ""),
}


def answer_hold(gate: Gate, change: OfHold, channel: str) -> None:
    """Giving the same answer twice is harmless. Call this inside a transaction of the vault."""
    hold = gate.holds.require(change.id)
    if isinstance(change, Approve):
        if channel != FLEET_CHANNEL:
            require_own(hold)
        if change.scope:
            refuse_exception(gate.ledger.get(hold.id))
        if not is_digest(change.digest, hold.digest):
            raise RemitError(
                f"That is not the digest of hold {hold.id}", f"Read it with `remit approvals show {hold.id}`."
            )
        origins, state = [State.PENDING], State.APPROVED
    elif isinstance(change, Refuse):
        origins, state = [State.PENDING, State.APPROVED], State.DENIED
    else:
        origins, state = [State.UNCERTAIN], State.COMPLETED if change.happened else State.CANCELLED
    if hold.state is state:
        return
    if hold.state not in origins:
        raise refusal_to_answer(hold)
    receipt = Receipt(
        kind="approval",
        channel=channel,
        event=state,
        agent=hold.agent,
        session=hold.session,
        project=hold.project,
        task=hold.task,
        tool=hold.tool,
        digest=hold.digest,
        hold=hold.id,
    )
    gate.ledger.append([receipt])
    gate.holds.move(hold, state)


def require_own(hold: Hold) -> None:
    if hold.is_for_team:
        remedy = f"It is in their inbox. To refuse it yourself: remit approvals deny {hold.id}"
        raise RemitError(f"Only your team can approve hold {hold.id}", remedy)


def refuse_exception(receipt: Receipt) -> None:
    if rule := next((each.rule for each in receipt.refusals if each.rule.startswith(TEAM_RULE)), None):
        remedy = "Each such call needs its own approval, unless the team changes its policy."
        raise RemitError(f"`{rule}` is your team's rule, and no exception here can lift it", remedy)


def refusal_to_answer(hold: Hold) -> RemitError:
    problem, remedy = _WHY_NOT[hold.state]
    return RemitError(f"Hold {hold.id} {problem}", remedy)
