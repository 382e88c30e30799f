"""A protocol as it is written, and as each role sees it."""

from dataclasses import dataclass

from remit.core.errors import RemitError


class ProtocolError(RemitError):
    """A message that the protocol does not allow now."""


@dataclass(frozen=True, slots=True)
class Choice:
    """The sender picks one label, and that branch follows. A plain message is a choice of one empty branch."""

    line: int
    sender: str
    recipient: str
    branches: dict[str, list["Step"]]


@dataclass(frozen=True, slots=True)
class Loop:
    line: int
    name: str
    body: list["Step"]


@dataclass(frozen=True, slots=True)
class Continue:
    line: int
    name: str


@dataclass(frozen=True, slots=True)
class End:
    line: int


Step = Choice | Loop | Continue | End


@dataclass(frozen=True, slots=True)
class State:
    """A role sends to `peer` or waits for it. `moves` gives the next state for each label."""

    peer: str
    sends: bool
    moves: dict[str, int]
    may_end: bool


@dataclass(frozen=True, slots=True)
class Protocol:
    """A state machine for each role. Each starts in state 0."""

    machines: dict[str, tuple[State, ...]]

    @property
    def roles(self) -> tuple[str, ...]:
        """The agents' names, in the order in which they first appear."""
        return tuple(self.machines)
