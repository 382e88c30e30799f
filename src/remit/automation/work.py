"""What a job is asked to do, and the states that it goes through.

queued ─ running ─ succeeded, failed, cancelled
  │  └───┤  └───── uncertain                     It was cut short after it had begun to act.
  └─ parked                                      It waits for a person, and keeps no worker busy.
"""

from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct

from remit.agents.results import RunResult
from remit.automation.destinations import Delivery
from remit.core.labels import Label

Trigger = Literal["api", "input", "webhook", "schedule", "chat", "socket", "message", "broker", "delivery"]


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    PARKED = "parked"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    UNCERTAIN = "uncertain"
    CANCELLED = "cancelled"
    # A tick of a schedule that did not run.
    SKIPPED = "skipped"


OPEN = (State.QUEUED, State.RUNNING, State.PARKED)


class ToolCall(Struct, frozen=True):
    tool: str
    arguments: dict[str, Any]


class Report(Struct, frozen=True):
    """What a delivery carries: how `job` ended. `name` is its schedule's, or else its agent's."""

    job: str
    name: str
    status: str
    text: str


class Work(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It is one governed `call`, or the delivery of a `report`, or else a conversation about `input`.

    `outsider` says where the input came from, if it is not the user's words. Jobs of one `thread` share their labels
    and the last `turns` things said. `hops` counts the messages that led to it.
    """

    agent: str
    trigger: Trigger
    input: str = ""
    outsider: str | None = None
    label: Label = Label()
    thread: str = ""
    turns: int = 0
    policies: tuple[str, ...] = ()
    call: ToolCall | None = None
    report: Report | None = None
    delivery: Delivery = Delivery()
    attempts: int = 1
    may_park: bool = True
    hops: int = 0

    @property
    def surface(self) -> str:
        """The folder of policies that applies as well."""
        return "http-input" if self.trigger in ("input", "webhook") else "coordinator"


class NewJob(Struct, frozen=True):
    """An `id` is used once. With a `machine`, only the workers of that state folder take it."""

    id: str
    work: Work
    schedule: str | None = None
    delay: float = 0
    machine: str | None = None


class Job(Struct, frozen=True):
    id: str
    agent: str
    trigger: str
    state: State
    schedule: str | None
    created: float
    started: float | None
    ended: float | None
    attempts: int
    worker: str | None
    result: RunResult | None

    @property
    def problem(self) -> str:
        return self.result.problem if self.result else ""
