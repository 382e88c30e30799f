"""The calls that wait for the team: what is sent of them, and the team's answers."""

import contextlib
import json
from collections.abc import Iterable
from typing import Any

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.redaction import MASK, recordable, redact, secrets_in
from remit.fleet.wire import HoldAnswer, TeamHold
from remit.gate.admin import Admin
from remit.gate.approvals import FLEET_CHANNEL
from remit.gate.changes import Approve, Refuse
from remit.gate.gate import Gate
from remit.gate.holds import Hold, State
from remit.gate.requests import Caller
from remit.gate.sessions import Memory
from remit.gate.wording import why


def pending(gate: Gate) -> list[Hold]:
    with gate.vault.reading():
        return [each for each in gate.holds.in_states([State.PENDING]) if each.is_for_team]


def to_send(gate: Gate, bundle: str | None) -> tuple[TeamHold, ...]:
    """A hold from under another bundle could never run, so it is withdrawn."""
    found = pending(gate)
    for stale in (each for each in found if each.bundle != bundle):
        gate.withdraw(stale.id)
    return tuple(_shown(gate, each) for each in [each for each in found if each.bundle == bundle][: limits.FLEET_HOLDS])


def apply(gate: Gate, answers: Iterable[HoldAnswer], sent: Iterable[TeamHold]) -> None:
    """The team answers only what it was just shown, and approves only what it was shown whole."""
    shown = {(each.number, each.digest): each for each in sent}
    for answer in answers:
        if (hold := shown.get((answer.number, answer.digest))) and (hold.is_whole or not answer.is_approved):
            change = Approve(hold.number, hold.digest) if answer.is_approved else Refuse(hold.number)
            # It may have been denied here, or have expired, in the meantime.
            with contextlib.suppress(RemitError):
                Admin(gate, FLEET_CHANNEL).apply(change)


def masked(value: Any, known: Iterable[str] = (), name: str = "") -> Any:
    """Take out secrets that are `known`, that have the shape of one, or that are under a key named like one."""
    match value:
        case dict():
            return {masked(key, known): masked(each, known, key) for key, each in value.items()}
        case list():
            return [masked(each, known, name) for each in value]
        case str() | int() | float() if value != "" and not isinstance(value, bool) and "x" in secrets_in(f"{name}=x"):
            return MASK
        case str():
            for secret in known:
                value = value.replace(secret, MASK)
            return redact(value)
    return value


def _shown(gate: Gate, hold: Hold) -> TeamHold:
    with gate.vault.transaction(keep=False):
        request = gate.holds.request(hold)
        labelled = Memory(gate.vault, gate.home, Caller(hold.agent, hold.session, request.cwd), hold.project).labelled
    known = sorted({each.value for each in labelled if each.label == "secret"}, key=len, reverse=True)
    is_small = len(request.arguments_json) <= limits.FLEET_HOLD_CHARS
    safe = masked(request.arguments, known) if is_small else {"": "The arguments are too long to send"}
    reasons = [masked(why(each), known) for each in gate.ledger.get(hold.id).refusals]
    reasons = [recordable(each, limits.PATH_CHARS) for each in (*reasons, f"It would run in {request.cwd}")]
    text, is_whole = json.dumps(safe), safe == request.arguments
    if len(text) > limits.FLEET_HOLD_CHARS:
        text = "{}"
    return TeamHold(hold.id, hold.digest, hold.agent, hold.tool, text, tuple(reasons), hold.expires_at, is_whole)
