"""Who is asking, whether they may, and how often."""

import asyncio
import contextlib
import math
import time
import uuid
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Request
from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection

from remit.automation.keys import Key, Keys, Right
from remit.automation.node import Node
from remit.automation.roster import Listed
from remit.automation.store import BusyError, NotFoundError, id_of
from remit.core import limits
from remit.core.calls import digest_of_value, parse_object
from remit.core.errors import ForgedError, UsageError
from remit.core.text import shorten
from remit.service.http.replies import ForbiddenError

_REMEMBERED = 100_000


class TooOftenError(BusyError):
    def __init__(self, seconds: float) -> None:
        self.seconds = math.ceil(seconds)
        super().__init__("There have been too many requests", f"Try again in {self.seconds} s.")


class Allowance:
    """A bucket for each name, which holds `most` and fills in `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._buckets = seconds, OrderedDict[str, tuple[float, float]]()

    def take(self, name: str, most: int) -> None:
        now, rate = time.monotonic(), most / self._seconds
        left, then = self._buckets.pop(name, (most, now))
        left = min(most, left + (now - then) * rate)
        self._buckets[name] = left - (left >= 1), now
        if len(self._buckets) > _REMEMBERED:
            self._buckets.popitem(last=False)
        if left < 1:
            raise TooOftenError((1 - left) / rate)


class Door:
    """What every route has to hand."""

    def __init__(self, node: Node, keys: Keys) -> None:
        self.node, self.keys = node, keys
        self._failures, self._requests = Allowance(60), Allowance(60)

    def turn_away(self, connection: HTTPConnection, error: ForgedError) -> ForgedError:
        """Only failures count against an address, so that nobody behind the same proxy can shut a key out."""
        self._failures.take(connection.client.host if connection.client else "", limits.FAILED_REQUESTS_A_MINUTE)
        return error

    async def key_of(self, connection: HTTPConnection, token: str) -> Key:
        if key := await asyncio.to_thread(self.keys.opened_by, token) if token else None:
            return key
        remedy = "Send `Authorization: Bearer` and a key from `remit keys create`."
        raise self.turn_away(connection, ForgedError("There is no valid key", remedy))

    async def admit(self, connection: HTTPConnection, token: str, right: Right) -> "Caller":
        key = await self.key_of(connection, token)
        self._requests.take(key.id, self.node.roster.settings.up.requests_per_minute)
        return Caller(self.node, key).needing(right)


@dataclass(frozen=True, slots=True)
class Caller:
    node: Node
    key: Key

    def needing(self, right: Right) -> "Caller":
        if not self.key.may(right):
            limited = ", limited to some agents," * bool(self.key.agents)
            raise ForbiddenError(f"A key with the role {self.key.role}{limited} cannot do this")
        return self

    def agent(self, wanted: str) -> Listed:
        """To a key that is not for it, an agent is not there."""
        with contextlib.suppress(NotFoundError):
            if self.key.covers((found := self.node.roster.find(wanted)).name):
                return found
        raise NotFoundError(f"There is no agent {shorten(wanted, 80)!r} for this key")

    def runnable(self, wanted: str) -> str:
        return self.node.roster.runnable(self.agent(wanted).name)

    def check(self, agent: str, what: str) -> None:
        if not self.key.covers(agent):
            raise NotFoundError(f"There is no such {what}")

    def record(self, event: str, subject: str, reason: str) -> None:
        self.node.record("api", event, subject, f"{reason}, with the key {self.key.name}")


def job_id(whose: str, idempotency_key: str | None) -> str:
    if idempotency_key is None:
        return str(uuid.uuid4())
    if not 0 < len(idempotency_key := idempotency_key.strip()) <= limits.NAME_CHARS:
        raise UsageError(f"An Idempotency-Key is 1 to {limits.NAME_CHARS} characters", "Use a UUID.")
    return id_of("request", whose, idempotency_key)


def bearer(connection: HTTPConnection) -> str:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def door_of(connection: HTTPConnection) -> Door:
    door: Door = connection.app.state.door
    return door


def _with(right: Right) -> Callable[..., Awaitable[Caller]]:
    async def caller(request: Request, _: Annotated[object, Depends(_SCHEME)]) -> Caller:
        admitted = await door_of(request).admit(request, bearer(request), right)
        if (body := await request.body()).strip() not in (b"", b"null"):
            # Whatever it holds must be within the limits of a call's arguments.
            await asyncio.to_thread(lambda: digest_of_value(parse_object(body, "The body")))
        return admitted

    return caller


_SCHEME = HTTPBearer(auto_error=False, scheme_name="key")

Reader = Annotated[Caller, Depends(_with("read"))]
Sender = Annotated[Caller, Depends(_with("send"))]
Runner = Annotated[Caller, Depends(_with("run"))]
Approver = Annotated[Caller, Depends(_with("approve"))]
Manager = Annotated[Caller, Depends(_with("manage"))]
Once = Annotated[str | None, Header(alias="Idempotency-Key", description="The same key never starts a second job")]
