"""A server that remit reaches over Streamable HTTP."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any

import httpx2

from remit.core import limits
from remit.core.addresses import is_loopback
from remit.core.http import OversizeError, read_body_async
from remit.core.redaction import recordable
from remit.mcp import headers, messages
from remit.mcp.messages import Id, Message
from remit.mcp.pipes import tell_user
from remit.mcp.upstream import Upstream

_CONNECT_SECONDS = 10
_REDIRECTS = 3
_LONGEST_PAUSE_SECONDS = 30
# A request's stream is opened again until it has ended this many times running with nothing new in it.
_FRUITLESS_TRIES = 3
_FAILURES = (httpx2.HTTPError, httpx2.InvalidURL, httpx2.StreamError, UnicodeError)


@dataclass(slots=True)
class _Place:
    """Where to take up a stream that was cut."""

    event: str = ""
    seconds: float = 1
    fruitless: int = 0
    is_refused: bool = False


class Remote:
    def __init__(self, url: str, given: Mapping[str, str], upstream: Upstream) -> None:
        self._url, self._upstream = httpx2.URL(url), upstream
        self._client = httpx2.AsyncClient(
            headers=dict(given),
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None),
            trust_env=not is_loopback(self._url.host) or self._url.scheme == "https",
        )
        self._session: dict[str, str] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._requests: dict[Id, asyncio.Task[None]] = {}
        # Separate requests can overtake each other, so each waits for the handshake and for earlier notifications.
        self._barrier: asyncio.Task[None] | None = None
        self._is_stateless = False

    def send(self, message: Message, schema: dict[str, Any]) -> None:
        routing = headers.routing(message, schema)
        if message.is_request:
            self._is_stateless = bool(routing)
        elif self._is_stateless and message.method == messages.CANCELLED:
            return  # With no session, closing the request's stream is what cancels it.
        task = self._start(self._post(message, routing, self._barrier))
        if message.is_request and (request := message.id) is not None:
            self._requests[request] = task
            task.add_done_callback(lambda _: self._requests.get(request) is task and self._requests.pop(request))
        if message.method == "initialize" or message.id is None:
            self._barrier = task

    def abandon(self, request: Id) -> None:
        if task := self._requests.pop(request, None):
            task.cancel()

    async def close(self) -> None:
        if self._barrier:
            await asyncio.wait([self._barrier], timeout=1)
        for task in list(self._tasks):
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if headers.SESSION in self._session:
            with contextlib.suppress(*_FAILURES):
                await self._client.delete(self._url, headers=self._session, timeout=2)
        await self._client.aclose()

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _post(self, message: Message, routing: dict[str, str], earlier: asyncio.Task[None] | None) -> None:
        if earlier and not earlier.done():
            await asyncio.wait([earlier], timeout=_CONNECT_SECONDS if self._session else None)
        request, place = message.id if message.is_request else None, _Place()
        sent = {"accept": f"{headers.JSON}, {headers.EVENTS}", "content-type": headers.JSON} | routing
        problem = await self._exchange("POST", sent, message, request, place)
        while request in self._upstream.open and place.event and place.fruitless < _FRUITLESS_TRIES:
            await asyncio.sleep(place.seconds)
            problem = await self._resume(message, request, place)
        if request is not None:
            self._upstream.failed(request, problem or "ended its response without an answer")
        elif problem:
            tell_user(f"remit: a message was not delivered, because the server {problem}.")
        elif message.method == "notifications/initialized":
            self._start(self._listen())

    async def _listen(self) -> None:
        """Take what the server says outside any request, if it offers a stream for that."""
        place = _Place()
        while not (place.is_refused or self._upstream.ending):
            await self._resume(None, None, place)
            await asyncio.sleep(min(place.seconds * 2 ** min(place.fruitless, 10), _LONGEST_PAUSE_SECONDS))

    async def _resume(self, message: Message | None, request: Id | None, place: _Place) -> str | None:
        place.fruitless += 1
        sent = {"accept": headers.EVENTS} | ({"last-event-id": place.event} if place.event else {})
        return await self._exchange("GET", sent, message, request, place)

    async def _exchange(
        self, verb: str, sent: dict[str, str], message: Message | None, request: Id | None, place: _Place
    ) -> str | None:
        """Return what went wrong, if anything did."""
        is_handshake = message is not None and message.method == "initialize"
        session = {} if is_handshake and verb == "POST" else self._session
        try:
            async with self._open(
                verb, session | sent, message.data if message and verb == "POST" else None
            ) as response:
                if response.status_code == httpx2.codes.NOT_FOUND and headers.SESSION in session and verb == "POST":
                    self._upstream.ended("has ended the session")
                place.is_refused = response.status_code in (400, 401, 403, 404, 405)
                if is_handshake and headers.SESSION in response.headers:
                    self._session = {headers.SESSION: response.headers[headers.SESSION]}
                async for data in _contents(response, place):
                    if is_handshake:
                        self._note_version(data)
                    if response.is_success or (request is not None and b'"jsonrpc"' in (data or b"")):
                        self._upstream.received(data, request)
                    if request is not None and request not in self._upstream.open:
                        break
                return _trouble(response)
        except _FAILURES as error:
            return f"could not be reached, or broke off ({recordable(str(error)) or type(error).__name__})"

    @contextlib.asynccontextmanager
    async def _open(self, verb: str, sent: dict[str, str], body: bytes | None) -> AsyncIterator[httpx2.Response]:
        """A redirect is followed only within the server's origin, since the headers may hold a token."""
        url = self._url
        for left in reversed(range(_REDIRECTS + 1)):
            async with self._client.stream(verb, url, headers=sent, content=body) as response:
                to = response.next_request.url if response.next_request and response.status_code > 303 else None
                if not (left and to and (to.scheme, to.netloc) == (url.scheme, url.netloc)):
                    yield response
                    return
                url = to

    def _note_version(self, data: bytes | None) -> None:
        for item in messages.read(data or b"", strict=False).items:
            version = item.result.get("protocolVersion") if isinstance(item, Message) else None
            if isinstance(version, str) and headers.TOKEN.fullmatch(version):
                self._session = self._session | {headers.VERSION: version}


async def _contents(response: httpx2.Response, place: _Place) -> AsyncIterator[bytes | None]:
    """Yield each message in a response, or None for one that is past the limit."""
    if response.headers.get("content-type", "").lower().startswith(headers.EVENTS):
        async for event in httpx2.EventSource(response, limits.MCP_MESSAGE_BYTES):
            if event.data or event.id not in ("", place.event):
                place.event, place.fruitless = event.id or place.event, 0
            place.seconds = (
                place.seconds if event.retry is None else min(max(event.retry / 1000, 0.05), _LONGEST_PAUSE_SECONDS)
            )
            if event.event == "message" and event.data.strip():
                yield event.data.encode()
        return
    try:
        body = await read_body_async(response.aiter_bytes(), "A message", limits.MCP_MESSAGE_BYTES)
    except OversizeError:
        yield None
    else:
        if body.strip() and response.status_code != httpx2.codes.ACCEPTED:
            yield body


def _trouble(response: httpx2.Response) -> str | None:
    if response.is_success:
        return None
    hint = ". If it needs a token, pass --header" if response.status_code in (401, 403) else ""
    return f"answered with HTTP status {response.status_code}{hint}"
