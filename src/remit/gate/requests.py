"""What entry points hand to the gate, and what they get back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from remit.core.calls import Call
from remit.core.decisions import Decision, Verdict
from remit.effects.contracts import Contract
from remit.ledger.receipts import Receipt
from remit.policy.cedar import Judge
from remit.provenance.sources import Citations

# Sessions that remit opens to test itself. Their calls do not show that a host is calling.
CHECK_SESSION = "remit-check"
# They work in this folder. It does not exist, so nothing in it can change an answer.
CHECK_PROJECT = "/remit-check/project"

# Who answers a hold: the host's own prompt, or a person at `remit approvals`.
Approvals = Literal["host", "inbox"]


def task_of(receipt: Receipt) -> str | None:
    """A task is the work done under one Intent, or else in one session."""
    is_work = receipt.kind != "authority" and receipt.session != CHECK_SESSION
    return receipt.task or (receipt.session if is_work else None)


@dataclass(frozen=True, slots=True)
class Caller:
    agent: str
    session: str
    cwd: str
    environment: Mapping[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Announcement:
    """A host says that it is loading a Skill from one of `roots`. With no `name`, it does so by reading the file."""

    name: str | None
    roots: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Proposal:
    """`contracts` are the entry point's own. `resumes` names the hold that the caller has been waiting on."""

    caller: Caller
    call: Call
    contracts: Mapping[str, Contract]
    call_id: str | None = None
    approvals: Approvals = "host"
    wait: float = 0
    resumes: int | None = None
    citations: Citations = field(default_factory=dict)
    can_rewrite: bool = True
    # For a connection out of a sandbox: the only hosts that it may reach, as patterns for `host` or `host:port`.
    confined_to: tuple[str, ...] | None = None
    # What a manifest makes of the arguments, such as the command or the address. Policies can read it.
    resolved: Mapping[str, Any] = field(default_factory=dict)
    # More sets that must each pass, and so can only tighten.
    policies: tuple[Judge, ...] = ()
    # From the agent loop: an action that is no tool call, what policies may read of the run, and the agents that
    # the caller has delegated to, in order. Each of them must be allowed the call too.
    action: str | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    delegates: tuple[str, ...] = ()
    skill: Announcement | None = None
    # The entry point's own contracts, if `contracts` has one from this machine's settings in their place.
    shipped: Mapping[str, Contract] | None = None


@dataclass(frozen=True, slots=True)
class Report:
    """A tool's own account of a call that ran. `result` is what it returned, or its error."""

    proposal: Proposal
    result: Any
    failed: bool = False
    # The receipt that let it run, if the entry point knows it.
    decision: int | None = None


@dataclass(frozen=True, slots=True)
class Unreadable:
    """Something that an agent sent in place of a call. It is denied, and that is recorded too."""

    agent: str
    reason: str


@dataclass(frozen=True, slots=True)
class Answer:
    """`verdict` is what to enforce. It differs from the decision's in a lenient mode or a pause.

    The text in it has been redacted. `receipt.id` is 0 if nothing was recorded. `arguments` are those to run
    with in place of the call's own.
    """

    verdict: Verdict
    decision: Decision
    receipt: Receipt
    notices: tuple[str, ...] = ()
    arguments: dict[str, Any] | None = None
    # Whether only the team can approve its hold.
    is_for_team: bool = False

    @property
    def waits_in_inbox(self) -> bool:
        return self.verdict is Verdict.HOLD and not self.receipt.delegated_to and bool(self.receipt.hold)
