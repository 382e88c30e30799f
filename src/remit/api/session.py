"""A conversation of an agent that is written in Python."""

import os
import uuid
from contextvars import ContextVar
from typing import Any, Literal, Self

from remit.api.links import Link
from remit.api.values import Sourced, as_json
from remit.authority.records import Origin
from remit.core import limits, times
from remit.core.calls import digest_of_value
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.effects.repository import find_project
from remit.gate.changes import SignSource
from remit.service import broker

_open: ContextVar[tuple["Session", ...]] = ContextVar("remit sessions", default=())


class Session:
    """One conversation. Guarded functions run inside `with session:` or `async with session:`.

    `agent` names the program, and `prompt` is what its user asked for. Pass the `id` of an earlier session to
    continue it. With `service`, calls are judged by the resident service and not in this process. A held call
    waits `wait` seconds for a person before it raises `Held`.
    """

    def __init__(
        self,
        agent: str,
        *,
        prompt: str = "",
        id: str | None = None,  # noqa: A002 - the name that users see.
        service: bool = False,
        wait: float = 0,
    ) -> None:
        if not (isinstance(agent, str) and isinstance(prompt, str) and isinstance(id, str | None)):
            raise RemitError("A session's agent, prompt and id are text")
        if not isinstance(wait, int | float) or not 0 <= wait <= limits.WAIT_SECONDS:
            raise RemitError(f"`wait` is a number of seconds from 0 to {limits.WAIT_SECONDS:,}")
        self.agent, self.id, self.wait = agent, str(uuid.uuid4()) if id is None else id, wait
        self._link = Link(Home.locate(), service=service)
        self._agent = broker.caller_of(agent, self.id, os.getcwd()).agent
        self._link.prepare(self._agent, find_project(os.getcwd()))
        self.prompt(prompt)

    def __repr__(self) -> str:
        return f"Session({self.agent!r}, id={self.id!r})"

    def __enter__(self) -> Self:
        _open.set((*_open.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _open.set(_open.get()[:-1])

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def prompt(self, text: str) -> None:
        """Pass on the user's next message. It vouches for what it names, so never pass anyone else's words."""
        self._say(broker.Hear(text))

    def report(self, value: Any, origin: Literal["tool", "mcp", "web", "memory", "agent"] = "tool") -> Any:
        """Say that a value came from somewhere untrusted. The session has then read an outsider's text.

        Like `vouch`, this returns a `Sourced`, typed so that it can stand for any argument.
        """
        return Sourced(value, self._say(broker.Cite(_origin(origin), _digest(value))).text)

    def vouch(self, value: Any, origin: Literal["user", "system", "directory"] = "user") -> Any:
        """Sign that a value came from a trusted source, for eight hours. This acts on the admin side."""
        change = SignSource(self._agent, self.id, _origin(origin), _digest(value), times.now() + broker.SOURCE_LIFE)
        return Sourced(value, self._link.apply(change)[0].id)

    def _say(self, action: broker.Action) -> broker.Reply:
        return self._link.say(broker.Message(self.agent, self.id, os.getcwd(), action))


def current_session(tool: str) -> Session:
    if sessions := _open.get():
        return sessions[-1]
    remedy = 'Call it inside `with remit.Session("my-agent"):`. A new thread must enter the session again.'
    raise RemitError(f"{tool} is guarded, and no session is open", remedy)


def _origin(name: str) -> Origin:
    if name not in list(Origin):
        raise RemitError(f"{name!r} is not an origin", f"Use one of: {', '.join(Origin)}.")
    return Origin(name)


def _digest(value: Any) -> str:
    return digest_of_value(as_json(value, "that value"))
