"""What a run reports: as it goes, and when it has ended."""

from collections.abc import Callable
from enum import StrEnum
from typing import Literal, NamedTuple

from msgspec import Struct

from remit.core.labels import Sensitivity


class Termination(StrEnum):
    COMPLETED = "completed"
    MAX_ITERATIONS = "max-iterations"
    MAX_TOKENS = "max-tokens"
    TIMEOUT = "timeout"
    POLICY_DENIAL = "policy-denial"
    ESCALATED = "escalated"
    UNCONFIRMED_EFFECTS = "unconfirmed-effects"
    CANCELLED = "cancelled"
    ERROR = "error"


class EndedError(Exception):
    """An agent cannot go on. `answer` is whatever part of one there is."""

    def __init__(self, termination: Termination, problem: str, answer: str = "") -> None:
        super().__init__(problem)
        self.termination, self.problem, self.answer = termination, problem, answer


class CallRecord(Struct, omit_defaults=True):
    """`what` is the call's effects, as its receipt has them. An `uncertain` call may have had them."""

    agent: str
    tool: str
    status: Literal["ran", "failed", "refused", "uncertain"]
    what: str
    reason: str = ""
    rule: str = ""
    receipt: int = 0
    drift: float | None = None
    seconds: float = 0


class RunResult(Struct, kw_only=True):
    """`cost` is in US dollars, and None if some model's price is not known.

    `outsider` says where an outsider's text came in, if any did. It and `label` go wherever the answer goes.
    """

    format: Literal["remit-run/1"] = "remit-run/1"
    invocation_id: str
    agents: list[str]
    termination: Termination
    answer: str = ""
    problem: str = ""
    label: Sensitivity = Sensitivity.PUBLIC
    outsider: str | None = None
    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = 0
    seconds: float = 0
    models: list[str] = []
    calls: list[CallRecord] = []

    @property
    def status(self) -> int:
        """Symbiont's exit status: done, failed or unresolved."""
        return {Termination.COMPLETED: 0, Termination.UNCONFIRMED_EFFECTS: 2}.get(self.termination, 1)

    def calls_that(self, status: str) -> list[CallRecord]:
        return [each for each in self.calls if each.status == status]


class Event(NamedTuple):
    """Progress. A `text` is a piece of what a model is saying, and a `note` is remit's own."""

    kind: Literal["turn", "text", "call", "note"]
    agent: str
    text: str = ""
    call: CallRecord | None = None


Listener = Callable[[Event], None]
