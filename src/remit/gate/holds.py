"""Held calls, and the single right to run one that a person has approved.

    pending ─ approved ─ uncertain ─ completed      A reserved call is `uncertain` until its result is observed,
       │          │          └────── cancelled      or a person settles it.
       └ denied   └ void                            `void` is an approval or a hold that no longer fits the call.
    delegated ─ completed                           The host's own prompt answers it.

A hold that has not been reserved is `expired` once its time is up.
"""

import hashlib
import json
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from remit.core import limits, times
from remit.core.decisions import Decision
from remit.core.errors import RemitError
from remit.gate.requests import Proposal
from remit.gate.vault import DAY, MONTH, Vault
from remit.ledger.store import Ledger
from remit.provenance.memory import Note

HOLD_SECONDS = 600


class State(StrEnum):
    PENDING = "pending"
    DELEGATED = "delegated"
    APPROVED = "approved"
    DENIED = "denied"
    EXPIRED = "expired"
    VOID = "void"
    UNCERTAIN = "uncertain"
    COMPLETED = "completed"
    CANCELLED = "cancelled"


_LAPSING = (State.PENDING, State.DELEGATED, State.APPROVED, State.DENIED)


class Hold(Struct, frozen=True, kw_only=True):
    """`id` is the receipt that first held the call."""

    id: int
    digest: str
    agent: str
    session: str
    project: str
    tool: str
    reason: str
    held_at: datetime
    expires_at: datetime
    recorded_state: State
    task: str | None = None
    # What the person is shown, for the recheck: the records in force, and a mark for each refused effect.
    authority: tuple[str, ...] = ()
    refused: frozenset[str] = frozenset()
    # The call that the host is asking about, or that was reserved, and the receipt of that reservation.
    call_id: str | None = None
    reservation: int | None = None
    # The fleet's bundle at the time, and whether a policy in it lets only the team approve.
    bundle: str | None = None
    is_for_team: bool = False

    @property
    def state(self) -> State:
        # A clock that was set back must not stretch an approval.
        has_lapsed = self.recorded_state in _LAPSING and not self.held_at <= times.now() < self.expires_at
        return State.EXPIRED if has_lapsed else self.recorded_state


class Request(Struct, frozen=True):
    """The whole of a held call, and what follows once it is approved and runs."""

    # As JSON text, which can spell the lone surrogates that arguments may hold.
    arguments_json: str
    cwd: str
    notes: tuple[Note, ...] = ()
    budget: str | None = None
    amount: float = 0
    is_first_use: bool = False
    team_spending: dict[str, float] = {}

    @property
    def spending(self) -> dict[str, float]:
        return self.team_spending | ({self.budget: self.amount} if self.budget else {})

    @property
    def arguments(self) -> dict[str, Any]:
        arguments: dict[str, Any] = json.loads(self.arguments_json)
        return arguments


class Holds:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    def get(self, number: int) -> Hold | None:
        return self._vault.get(("hold", str(number)), Hold)

    def require(self, number: int) -> Hold:
        if hold := self.get(number):
            return hold
        raise RemitError(f"There is no hold {number}", "See `remit approvals list`. A hold is forgotten after a day.")

    def of_call(self, proposal: Proposal) -> Hold | None:
        """Return the latest hold on an identical call of the same session."""
        number = self._vault.get(("call", proposal.caller.agent, proposal.caller.session, proposal.call.digest), int)
        hold = self.get(number) if number else None
        return hold if hold and is_about(hold, proposal) else None

    def request(self, hold: Hold) -> Request:
        if request := self._vault.get(("request", str(hold.id)), Request):
            return request
        raise RemitError(f"The call in hold {hold.id} has been forgotten", "See `remit audit show`.")

    def in_states(self, states: Iterable[State]) -> list[Hold]:
        wanted = set(states)
        shelves = wanted | set(_LAPSING) if State.EXPIRED in wanted else wanted
        found = (hold for shelf in shelves for hold in self._vault.on_shelf(shelf, Hold))
        return sorted((hold for hold in found if hold.state in wanted), key=lambda hold: hold.id)

    def is_inbox_full(self) -> bool:
        if self._vault.count(State.PENDING) >= limits.PENDING_HOLDS:
            for hold in self._vault.on_shelf(State.PENDING, Hold):
                if hold.state is State.EXPIRED:
                    self.move(hold, State.EXPIRED)
        return self._vault.count(State.PENDING) >= limits.PENDING_HOLDS

    def open(self, hold: Hold, request: Request) -> None:
        self._keep(hold, request, DAY)

    def move(self, hold: Hold, state: State, **changes: Any) -> Hold:
        moved = replace(hold, recorded_state=state, **changes)
        if state is State.UNCERTAIN:
            self._keep(moved, self.request(hold), MONTH)
        else:
            self._vault.put(("hold", str(hold.id)), moved, DAY, state)
        return moved

    def _keep(self, hold: Hold, request: Request, seconds: int) -> None:
        self._vault.put(("hold", str(hold.id)), hold, seconds, hold.recorded_state)
        self._vault.put(("request", str(hold.id)), request, seconds)
        self._vault.put(("call", hold.agent, hold.session, hold.digest), hold.id, seconds)


def is_about(hold: Hold, proposal: Proposal) -> bool:
    caller = proposal.caller
    return (hold.agent, hold.session, hold.digest) == (caller.agent, caller.session, proposal.call.digest)


def is_overtaken(hold: Hold, ledger: Ledger) -> bool:
    """Whether the ledger shows that an approval was spent or taken back, though the vault has lost that."""
    later = (each for each in ledger.newest_first("digest", hold.digest, after=hold.id) if each.hold == hold.id)
    return any(each.lets_it_run or each.event == State.DENIED for each in later)


def marks_of(refusals: Iterable[Decision]) -> frozenset[str]:
    pairs = ((refusal.rule, effect) for refusal in refusals for effect in refusal.effects or (None,))
    return frozenset(hashlib.blake2b(ascii(pair).encode(), digest_size=16).hexdigest() for pair in pairs)
