"""What a run has done so far, so that it can stop at a hold and go on later, in any process of the same machine.

It goes on by being played again from the start. A reply or a result that is in the journal is taken from there, so no
model is asked twice and no call runs twice.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from remit.agents.models.conversation import Asked, Model, Reply
from remit.agents.results import RunResult
from remit.agents.settings import ModelSettings

# Where in the run this task is: a turn, a call in that turn, a turn of the agent that the call delegated to, and so on.
_place: contextvars.ContextVar[str] = contextvars.ContextVar("place", default="")


class Thought(Struct):
    model: ModelSettings
    text: str
    calls: list[Asked]
    parts: list[dict[str, Any]]

    @classmethod
    def of(cls, reply: Reply) -> "Thought":
        return cls(reply.model.settings, reply.text, reply.calls, reply.parts)

    def reply(self, present: Model) -> Reply:
        return Reply(Model(self.model, present.key, present.is_local), self.text, self.calls, "done", parts=self.parts)


class Result(NamedTuple):
    text: str
    is_error: bool


class Wait(NamedTuple):
    """`until` is in seconds since 1970."""

    hold: int
    until: float


class Journal(Struct, kw_only=True):
    """Its tables are by place. `so_far` has the totals when the run was last parked.

    If its owner sets `is_pausing` and cancels the run, the run parks, unless a call was cut short.
    """

    format: Literal["remit-journal/1"] = "remit-journal/1"
    thoughts: dict[str, Thought] = {}
    results: dict[str, Result] = {}
    waits: dict[str, Wait] = {}
    uncertain: set[str] = set()
    messages: int = 0
    so_far: RunResult | None = None
    is_pausing: bool = False


class ParkedError(Exception):
    """All that is left of the run waits for a person. Its journal has what it needs to go on."""


def here() -> str:
    return _place.get()


@contextlib.contextmanager
def at(step: object) -> Iterator[str]:
    token = _place.set(f"{_place.get()}/{step}")
    try:
        yield _place.get()
    finally:
        _place.reset(token)
