"""Reads each request's body before any route does, within its limits of size and time, and counts the request."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from remit.core import limits
from remit.core.errors import RemitError, UsageError
from remit.service.http.replies import TooLargeError, refusal

if TYPE_CHECKING:
    from remit.automation.telemetry import Telemetry


class Bounded:
    """With `is_json`, a body is taken for JSON whatever its type, since `curl -d` calls it a form."""

    def __init__(self, app: ASGIApp, most: Callable[[], int], telemetry: "Telemetry | None", *, is_json: bool) -> None:
        self._app, self._most, self._telemetry, self._is_json = app, most, telemetry, is_json

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start" and self._telemetry:
                route = getattr(scope.get("route"), "path", "none")
                self._telemetry.requests.add(1, {"route": route, "status": message["status"]})
            await send(message)

        try:
            body = await self._read(scope, receive)
        except RemitError as error:
            response = refusal(error)
            response.headers["Connection"] = "close"
            return await response(scope, receive, counted)
        if self._is_json:
            others = (each for each in scope["headers"] if each[0] != b"content-type")
            scope["headers"] = [*others, (b"content-type", b"application/json")]
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, again, counted)

    async def _read(self, scope: Scope, receive: Receive) -> bytes:
        body, most = bytearray(), self._most()
        too_large = TooLargeError(f"The body is larger than {most:,} bytes")
        if int(dict(scope["headers"]).get(b"content-length", 0)) > most:
            raise too_large
        try:
            async with asyncio.timeout(limits.BODY_SECONDS):
                while True:
                    message = await receive()
                    body += message.get("body", b"")
                    if len(body) > most:
                        raise too_large
                    if message["type"] != "http.request":
                        raise UsageError("The body was cut short")
                    if not message.get("more_body"):
                        break
        except TimeoutError:
            raise UsageError(f"The body did not arrive in {limits.BODY_SECONDS} s") from None
        return bytes(body)
