"""One run: its id, its budgets, its label, and the agents that act in it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from remit.agents.journal import Journal
from remit.agents.models.conversation import Model, Said, Usage
from remit.agents.project import Definition
from remit.agents.recovery import Breakers
from remit.agents.results import CallRecord, EndedError, Event, Listener, Termination
from remit.agents.runtime import Runtime
from remit.agents.settings import RunLimits
from remit.core.labels import Label, Sensitivity
from remit.gate.requests import Caller
from remit.ledger.receipts import Receipt

if TYPE_CHECKING:
    from remit.agents.improving import PastRun
    from remit.agents.protocols.monitor import Monitor
    from remit.agents.tools.base import Tool
    from remit.agents.tools.offering import Offer
    from remit.policy.cedar import Judge

# Told of a hold, it may ask a person and answer it. The run waits on the hold itself, so any channel will do.
Asker = Callable[[int], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class Actor:
    """An agent at work. `chain` begins with the agent that was run, and ends with this one.

    An agent that is delegated to acts in the first one's session, so what either has read counts for both.
    """

    chain: tuple[Definition, ...]
    caller: Caller

    @property
    def definition(self) -> Definition:
        return self.chain[-1]

    @property
    def name(self) -> str:
        return self.chain[-1].name

    @property
    def delegates(self) -> tuple[str, ...]:
        return tuple(each.principal for each in self.chain[1:])

    def may_use(self, name: str) -> bool:
        """Whether the inline rules of every agent in the chain could allow this tool."""
        return all(each.rules.may_allow(name) for each in self.chain)


@dataclass(eq=False)
class Run:
    runtime: Runtime
    id: str
    task: str
    limits: RunLimits
    converse: "Callable[[Run, Actor, str], Awaitable[str]]"
    listener: Listener = lambda _: None
    sensitivity: Sensitivity = Sensitivity.PUBLIC
    # How long a held call waits for a person.
    wait: float = 0
    asker: Asker | None = None
    monitor: "Monitor | None" = None
    # The settings of an external executor that the user gave.
    options: dict[str, Any] = field(default_factory=dict)
    # For the agent that was run, and not for those that it delegates to.
    earlier: tuple[Said, ...] = ()
    tools: "tuple[Tool, ...]" = ()
    policies: "tuple[Judge, ...]" = ()
    # With one, a held call parks the run instead of waiting.
    journal: Journal | None = None
    before_acting: Callable[[], Awaitable[None]] | None = None

    # By agent, the tools that were gathered when the run was checked, until they are taken.
    offers: "dict[str, Offer]" = field(default_factory=dict)
    turns: int = 0
    messages: int = 0
    usage: dict[Model, Usage] = field(default_factory=dict)
    calls: list[CallRecord] = field(default_factory=list)
    breakers: Breakers = field(default_factory=Breakers)
    # The digests of the calls that may have had their effects.
    uncertain: set[str] = field(default_factory=set)
    past: "list[PastRun]" = field(default_factory=list)
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    _deadlines: dict[asyncio.Timeout, float | None] = field(default_factory=dict)
    _waiting: int = 0

    @property
    def tokens(self) -> int:
        before = self.journal and self.journal.so_far
        spent = before.input_tokens + before.output_tokens if before else 0
        return spent + sum(each.input + each.output for each in self.usage.values())

    def spend(self, model: Model, usage: Usage) -> None:
        total = self.usage.setdefault(model, Usage(cost=0))
        total.cost = None if None in (total.cost, usage.cost) else (total.cost or 0) + (usage.cost or 0)
        for name in ("input", "output", "cache_read", "cache_write"):
            setattr(total, name, getattr(total, name) + max(0, getattr(usage, name)))

    def label_of(self, actor: Actor) -> Label:
        return Label(self.sensitivity, self.runtime.gate.outsider_of(actor.caller))

    def take(self, actor: Actor, label: Label) -> None:
        """Note that an agent has read something with this label. Neither part is ever lowered."""
        self.sensitivity = (Label(self.sensitivity) | label).sensitivity
        if label.outsider:
            self.runtime.gate.overhear(actor.caller, label.outsider)

    def note(self, actor: Actor, text: str) -> None:
        self.listener(Event("note", actor.name, text))

    def record(self, actor: Actor, event: str, reason: str, **more: Any) -> Receipt:
        receipt = Receipt(kind="notice", event=event, reason=reason, agent=actor.caller.agent, session=self.id)
        receipt = replace(receipt, project=self.runtime.gate_project, delegate=(None, *actor.delegates)[-1], **more)
        return self.runtime.gate.ledger.append([receipt])[0]

    def record_route(self, actor: Actor, model: Model | None, reason: str) -> None:
        """With no `model`, there was none that may see the data."""
        rule = f"route.{model.place if model else 'none'}"
        self.record(actor, "model", reason, rule=rule, subject=model and model.title, labels=(str(self.sensitivity),))

    @contextlib.asynccontextmanager
    async def within(self, seconds: float | None) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(None if self._waiting else seconds) as deadline:
                self._deadlines[deadline] = seconds
                try:
                    yield
                finally:
                    del self._deadlines[deadline]
        except TimeoutError:
            if not deadline.expired():
                raise
            raise EndedError(Termination.TIMEOUT, f"It ran out of time, after {seconds:g} s") from None

    @contextlib.contextmanager
    def waiting_for_a_person(self) -> Iterator[None]:
        """The clock stops meanwhile."""
        now = asyncio.get_running_loop().time
        for deadline in (each for each in self._deadlines if not (self._waiting or each.expired())):
            self._deadlines[deadline] = None if (when := deadline.when()) is None else when - now()
            deadline.reschedule(None)
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1
            for deadline, left in self._deadlines.items():
                if not (self._waiting or left is None or deadline.expired()):
                    deadline.reschedule(now() + left)
