"""Serves clients over Streamable HTTP, on loopback."""

import asyncio
import contextlib
import re
import secrets
import signal
import socket
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any

import uvicorn

from remit.core import limits
from remit.core.errors import RemitError
from remit.mcp import headers, messages
from remit.mcp.messages import Invalid, Message, Received
from remit.mcp.pipes import tell_user
from remit.mcp.relay import Proxy
from remit.mcp.sessions import Session, Stream

_PATH = "/mcp"

_Receive = Callable[[], Awaitable[Mapping[str, Any]]]
_Send = Callable[[dict[str, Any]], Awaitable[None]]

_LOCAL = r"(?:localhost|127\.0\.0\.1|\[::1\])(?::\d{1,5})?"
_STATELESS = ""
_KEEP_ALIVE_SECONDS = 15
_SECONDS_TO_LINGER = 1
# With no session, these errors have an HTTP status of their own.
_STATUSES = {messages.METHOD_NOT_FOUND: 404, messages.HEADER_MISMATCH: 400, -32021: 400, -32022: 400}


class _RefusedError(Exception):
    def __init__(self, status: int, problem: str, code: int = messages.INVALID_REQUEST, request: Any = None) -> None:
        self.status, self.data = status, messages.failure(request, code, problem).data


class _Listener:
    """An ASGI application."""

    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy
        self._sessions: dict[str, Session] = {}
        self._closing: set[asyncio.Task[None]] = set()

    async def __call__(self, scope: Mapping[str, Any], receive: _Receive, send: _Send) -> None:
        given: dict[str, str] = {}
        for name, value in ((name.decode(), value.decode("latin-1")) for name, value in scope["headers"]):
            given[name] = f"{given[name]}, {value}" if name in given else value
        try:
            _check_origin(given)
            if scope["path"].rstrip("/") != _PATH:
                raise _RefusedError(404, f"the endpoint is {_PATH}")
            if scope["method"] == "POST":
                await self._post(given, receive, send)
            elif scope["method"] not in ("GET", "DELETE") or headers.SESSION not in given:
                raise _RefusedError(405, "use POST, or else GET or DELETE with a session")
            elif scope["method"] == "GET":
                session = self._session(given)
                await _respond(session, session.listen(), {}, receive, send, as_events=True)
            else:
                self._drop(given[headers.SESSION], self._session(given))
                await _whole(send, 200, b"", {})
        except _RefusedError as refusal:
            await _whole(send, refusal.status, refusal.data, {"allow": "GET, POST, DELETE"})

    async def close(self) -> None:
        for name, session in list(self._sessions.items()):
            self._drop(name, session)
        await asyncio.gather(*self._closing)

    async def _post(self, given: dict[str, str], receive: _Receive, send: _Send) -> None:
        if given.get("content-type", "").partition(";")[0].strip().lower() != headers.JSON:
            raise _RefusedError(415, f"the body must be {headers.JSON}")
        received = messages.read(await _body(receive), strict=True)
        first, extra = received.items[0], {}
        if isinstance(first, Invalid) and not received.is_batch:
            self._proxy.guard.unreadable(f"The client's message was not passed on: {first.problem}")
            raise _RefusedError(400, first.problem, first.code, first.id)
        if headers.SESSION in given:
            session = self._session(given)
        elif isinstance(first, Message) and first.method == "initialize":
            extra[headers.SESSION] = name = secrets.token_urlsafe(24)
            session = self._open(name)
        else:
            _check_stateless(received, given)
            current = self._sessions.get(_STATELESS)
            session = current if current and not current.relay.has_ended else self._open(_STATELESS)
        takes_events = headers.EVENTS in given.get("accept", "")
        stream = session.post(received, takes_events=takes_events)
        as_events = takes_events and bool(stream.requests) and not session.is_stateless
        await _respond(session, stream, extra, receive, send, as_events=as_events)

    def _session(self, given: dict[str, str]) -> Session:
        session = self._sessions.get(given[headers.SESSION])
        if session is None or session.is_stateless:
            raise _RefusedError(404, "that session has ended. Start a new one")
        if not re.fullmatch(r"20[2-9]\d-\d\d-\d\d", given.get(headers.VERSION, "2025-03-26")):
            raise _RefusedError(400, "that is not a version of the protocol")
        return session

    def _open(self, name: str) -> Session:
        if earlier := self._sessions.get(name):
            self._drop(name, earlier)
        if len(self._sessions) >= limits.MCP_SESSIONS:
            idle = [key for key, each in self._sessions.items() if not each.streams and not each.relay.is_busy]
            if not idle:
                raise _RefusedError(503, f"{limits.MCP_SESSIONS} sessions are in use")
            oldest = min(idle, key=lambda key: self._sessions[key].used_at)
            self._drop(oldest, self._sessions[oldest])

        def on_end() -> None:
            asyncio.get_running_loop().call_later(_SECONDS_TO_LINGER, lambda: self._drop(name, session))

        self._sessions[name] = session = Session(self._proxy, on_end, is_stateless=name == _STATELESS)
        return session

    def _drop(self, name: str, session: Session) -> None:
        if self._sessions.get(name) is session:
            task = asyncio.create_task(self._sessions.pop(name).close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Sessions must end first, or their streams would hold up uvicorn's own shutdown."""
        yield


async def serve_http(proxy: Proxy, port: int) -> int:
    try:
        listening = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise RemitError(f"Port {port} cannot be used: {error.strerror}", "Choose another, or 0 for any.") from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener, stop = _Listener(proxy), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    options: dict[str, Any] = {"lifespan": "off", "ws": "none", "log_level": "error", "timeout_graceful_shutdown": 2}
    server = _Server(uvicorn.Config(listener, interface="asgi3", proxy_headers=False, **options))
    serving = asyncio.create_task(server.serve([listening]))
    tell_user(f"remit: serving {proxy.name} at http://127.0.0.1:{listening.getsockname()[1]}{_PATH}")
    await asyncio.wait([serving, asyncio.create_task(stop.wait())], return_when=asyncio.FIRST_COMPLETED)
    server.should_exit = True
    await listener.close()
    await serving
    return 0


def _check_origin(given: dict[str, str]) -> None:
    """A web page can reach loopback, through a name of its own that it points there."""
    is_local = re.fullmatch(_LOCAL, given.get("host", "").lower())
    if not (is_local and re.fullmatch(f"https?://{_LOCAL}", given.get("origin", "http://localhost").lower())):
        raise _RefusedError(403, "the Host and the Origin must be this machine")


def _check_stateless(received: Received, given: dict[str, str]) -> None:
    first = received.items[0]
    expected = headers.routing(first, {}) if isinstance(first, Message) else {}
    is_notice = isinstance(first, Message) and first.id is None and given.get("mcp-method") == first.method
    if received.is_batch or not (expected or is_notice):
        raise _RefusedError(400, "there is no session. Begin with `initialize`")
    for name, value in expected.items():
        if headers.decoded(given.get(name, "")) != headers.decoded(value):
            raise _RefusedError(400, f"the header {name} does not match the body", messages.HEADER_MISMATCH, first.id)


async def _body(receive: _Receive) -> bytes:
    body = bytearray()
    while True:
        event = await receive()
        body += event.get("body", b"")
        if len(body) > limits.MCP_MESSAGE_BYTES:
            raise _RefusedError(413, f"a message is at most {limits.MCP_MESSAGE_BYTES // limits.MIB} MiB")
        if event["type"] == "http.disconnect":
            raise _RefusedError(400, "the request was cut short")
        if not event.get("more_body"):
            return bytes(body)


async def _respond(
    session: Session, stream: Stream, extra: dict[str, str], receive: _Receive, send: _Send, *, as_events: bool
) -> None:
    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        session.abandon(stream)

    watching = asyncio.create_task(watch())
    try:
        first = b"" if as_events else await _next(stream, stream in session.streams)
        if first is None or (first and stream.is_answered and stream.queue.qsize() == 1):
            status = _STATUSES.get(stream.error, 200) if session.is_stateless and isinstance(stream.error, int) else 200
            await _whole(send, 202 if first is None else status if stream.requests else 400, first or b"", extra)
            return
        await _start(send, 200, extra | {"content-type": headers.EVENTS, "cache-control": "no-cache"})
        data: bytes | None = first
        while data is not None:
            event = b"event: message\ndata: %s\n\n" % data if data else b":\n\n"
            await send({"type": "http.response.body", "body": event, "more_body": True})
            data = await _next(stream, keeps_alive=True)
        await send({"type": "http.response.body"})
    finally:
        watching.cancel()
        session.abandon(stream)


async def _next(stream: Stream, keeps_alive: bool) -> bytes | None:
    """Return nothing when it is time to show that the stream is alive."""
    try:
        async with asyncio.timeout(_KEEP_ALIVE_SECONDS if keeps_alive else None):
            return await stream.get()
    except TimeoutError:
        return b""


async def _start(send: _Send, status: int, fields: dict[str, str]) -> None:
    pairs = [(name.encode(), value.encode()) for name, value in fields.items()]
    await send({"type": "http.response.start", "status": status, "headers": pairs})


async def _whole(send: _Send, status: int, body: bytes, extra: dict[str, str]) -> None:
    await _start(
        send, status, extra | {"content-length": str(len(body))} | ({"content-type": headers.JSON} if body else {})
    )
    await send({"type": "http.response.body", "body": body})
