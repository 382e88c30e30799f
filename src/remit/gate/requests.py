"""What entry points hand to the gate, and what they get back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from remit.core.calls import Call
from remit.core.decisions import Decision, Verdict
from remit.effects.tools import Contract
from remit.ledger.receipts import Receipt

# Sessions that remit opens to test itself. Their calls do not show that a host is calling.
CHECK_SESSION = "remit-check"


@dataclass(frozen=True, slots=True)
class Caller:
    agent: str
    session: str
    cwd: str
    environment: Mapping[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Proposal:
    caller: Caller
    call: Call
    contracts: Mapping[str, Contract]
    call_id: str | None = None


@dataclass(frozen=True, slots=True)
class Unreadable:
    """Something that an agent sent in place of a call. It is denied, and that is recorded too."""

    agent: str
    reason: str


@dataclass(frozen=True, slots=True)
class Answer:
    """`verdict` is what to enforce. It differs from the decision's in a lenient mode or a pause.

    The text in it has been redacted. `receipt.id` is 0 if nothing was recorded.
    """

    verdict: Verdict
    decision: Decision
    receipt: Receipt
    notices: tuple[str, ...] = ()
