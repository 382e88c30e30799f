"""A held call as the shell shows it, whether it is held here or by a remote `remit up`."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from remit.core import times
from remit.shell.lines import BAR, Line, hint, line, quoted
from remit.shell.review import Review

PENDING = "pending"

_ELSEWHERE = {
    "delegated": "The host's own prompt answers this one.",
    "uncertain": "It was approved, and no result has come. If it has stopped: remit approvals settle {id}",
}


@dataclass(frozen=True)
class Waiting:
    """`id` is a number here, and a UUID at a remote."""

    id: str
    state: str
    agent: str
    summary: str
    expires_at: datetime

    @property
    def short_id(self) -> str:
        return self.id if self.id.isdigit() else self.id[:8]

    @property
    def left(self) -> str:
        seconds = max(int((self.expires_at - times.now()).total_seconds()), 0)
        if self.state != PENDING:
            return ""
        return (
            f"{seconds // 60}m{seconds % 60:02}s" if seconds < 3600 else f"{seconds // 3600}h{seconds // 60 % 60:02}m"
        )


@dataclass(frozen=True)
class Held(Waiting):
    """The whole of one."""

    tool: str
    digest: str
    facts: dict[str, str]
    reasons: list[str]
    arguments: dict[str, Any] = field(repr=False)


class Inbox(Protocol):
    title: str
    poll_seconds: float

    async def waiting(self) -> list[Waiting]: ...

    async def held(self, name: str) -> Held: ...

    async def answer(self, held: Held, *, approves: bool) -> None: ...


def review_of(held: Held, where: str) -> Review:
    """Nothing is left out, and whatever an agent could have written is behind a bar."""

    def fact(name: str, text: str, style: str = "") -> Line:
        return line((text, style), lead=(f"{name:<8}{BAR}", "dim"))

    lines = [fact("tool", held.tool, "bold"), fact("agent", held.agent), *(fact(*each) for each in held.facts.items())]
    lines += [fact("why", each, "yellow") for each in held.reasons]
    for name, value in held.arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
        title = name if name.isidentifier() and name.isascii() else json.dumps(name)
        lines += [Line(), line((title, "cyan"), lead=("argument ", "dim")), *quoted(text, margin="  " + BAR)]
    lines += [
        *([] if held.arguments else [Line(), hint("It has no arguments.")]),
        Line(),
        hint("digest"),
        line(held.digest, lead="  "),
    ]
    if held.state in _ELSEWHERE:
        lines += [Line(), line(_ELSEWHERE[held.state].format(id=held.id))]
    is_open = held.state == PENDING
    state = f"until {held.expires_at.astimezone():%H:%M:%S}" if is_open else held.state
    choices = {"a": "approve once", "d": "deny"} if is_open else {}
    instead = f"Read it with `remit approvals show {held.id}`."
    return Review(f"Hold {held.short_id} on {where}, {state}", lines, choices, "leave it", instead)
