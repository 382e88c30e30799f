"""The conversation with a server. Every request gets one answer, even if the server dies, hangs or prints junk."""

import asyncio
import itertools
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import remit
from remit.core import limits
from remit.core.errors import RemitError
from remit.core.redaction import recordable
from remit.mcp import messages
from remit.mcp.messages import Id, Message, as_id, failure
from remit.mcp.pipes import tell_user

# Junk may be a spoilt answer, or only a line of logging. This is how long a real answer then has to follow it.
_AFTER_JUNK_SECONDS = 5
_HANDSHAKE_AFTER_JUNK_SECONDS = 20
_JUNK_LINES_SHOWN = 20
_HANDSHAKES = ("initialize", "server/discover")
# These stay open for as long as the client wants.
OPEN_ENDED = ("subscriptions/listen", "tasks/result")


class NoAnswerError(RemitError):
    """The server died, hung or printed junk."""


class Transport(Protocol):
    def send(self, message: Message, schema: dict[str, Any]) -> None:
        """`schema` is that of a call's arguments, some of which HTTP repeats in headers."""

    def abandon(self, request: Id) -> None: ...

    async def close(self) -> None: ...


Opener = Callable[["Upstream"], Transport]


@dataclass(slots=True)
class _Open:
    request: Message
    on_answer: Callable[[Message], None]
    timer: asyncio.TimerHandle | None = None
    has_seen_junk: bool = False


class Upstream:
    """`on_message` gets the server's own requests and notifications, with the request that each is about if known."""

    def __init__(
        self,
        name: str,
        opener: Opener,
        timeout: float,
        on_message: Callable[[Message, Id | None], None],
        on_end: Callable[[str], None],
    ) -> None:
        self._name, self._timeout, self._on_message, self._on_end = name, timeout, on_message, on_end
        self._loop = asyncio.get_running_loop()
        self._own_ids = map(f"remit-{secrets.token_hex(4)}-{{}}".format, itertools.count())
        self._junk_lines, self._logs_to_stdout = 0, False
        self.open: dict[Id, _Open] = {}
        # The method of each request that the server has made, and that the client has yet to answer.
        self.asking: dict[Id, str] = {}
        self.ending: str | None = None
        self._transport = opener(self)

    def request(
        self, message: Message, on_answer: Callable[[Message], None], schema: dict[str, Any] | None = None
    ) -> None:
        if self.ending or message.id is None:
            on_answer(failure(message.id, messages.CONNECTION_CLOSED, self.ending or "the request has no id"))
            return
        self.open[message.id] = entry = _Open(message, on_answer)
        self._time(entry, self._timeout)
        self._transport.send(message, schema or {})

    def send(self, message: Message) -> None:
        """Pass on a notification, or the client's answer to the server."""
        if message.method is None and message.id is not None and message.id in self.asking:
            del self.asking[message.id]
            for entry in self.open.values():
                self._time(entry, self._timeout)
        if not self.ending:
            self._transport.send(message, {})

    async def ask(self, method: str, params: dict[str, Any]) -> Message:
        """Make a request of remit's own, raising `NoAnswerError` if the server gives no answer."""
        answer: asyncio.Future[Message] = self._loop.create_future()
        request = Message.of({"id": next(self._own_ids), "method": method, "params": params})
        self.request(request, lambda reply: None if answer.done() else answer.set_result(reply))
        if (await answer).is_remits:
            raise NoAnswerError(answer.result().error["message"].removeprefix("remit: "))
        return answer.result()

    def decline(self, message: Message, why: str) -> None:
        """Answer a server's request where there is no client to ask."""
        if message.is_request:
            refusal = failure(message.id, messages.METHOD_NOT_FOUND, why)
            self.send(Message.of({"id": message.id, "result": {}}) if message.method == "ping" else refusal)

    async def greet(self) -> dict[str, Any]:
        """Begin as remit's own client. Return the `_meta` for each request, which a server with no handshake needs."""
        client = {"name": "remit", "version": remit.__version__}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        if "result" not in (await self.ask("initialize", hello)).body:
            return {messages.VERSION_KEY: "2026-07-28", messages.META_PREFIX + "clientCapabilities": {}}
        self.send(Message.of({"method": "notifications/initialized"}))
        return {}

    async def list_tools(self, meta: dict[str, Any]) -> list[Any]:
        """A server that answers with an error of its own has no tools to show."""
        tools, params = list[Any](), dict[str, Any]({"_meta": meta} if meta else {})
        for _ in range(limits.MCP_PAGES):
            answer = await self.ask(messages.LIST, params)
            tools += page if isinstance(page := answer.result.get("tools"), list) else []
            if not (cursor := answer.result.get("nextCursor")) or len(tools) > limits.MCP_TOOLS:
                return tools
            params = params | {"cursor": cursor}
        raise NoAnswerError(f"the server {self._name} lists its tools in more than {limits.MCP_PAGES} pages")

    def forget(self, request: Id) -> _Open | None:
        """An answer that comes after this is dropped."""
        if entry := self._close(request):
            self._transport.abandon(request)
        return entry

    async def close(self) -> None:
        self._end("the proxy is stopping")
        await self._transport.close()

    def received(self, data: bytes | None, about: Id | None = None) -> None:
        """Transports call this with each message, or None for one past the limit."""
        if data is None:
            self._junk(f"a message of more than {limits.MCP_MESSAGE_BYTES // limits.MIB} MiB", is_spoilt=True)
            return
        for item in messages.read(data, strict=False).items:
            if isinstance(item, Message):
                self._take(item, about)
            elif item.id is not None and item.id in self.open and b'"jsonrpc"' in data:
                self.failed(item.id, f"sent an answer that is not in form: {item.problem}")
            else:
                shown = recordable(data[:200].decode(errors="replace"), 200)
                self._junk("something that is not JSON-RPC", shown, is_spoilt=b'"jsonrpc"' in data)

    def failed(self, request: Id, problem: str, code: int = messages.CONNECTION_CLOSED) -> None:
        if entry := self._close(request):
            entry.on_answer(failure(request, code, f"the server {self._name} {problem}"))

    def ended(self, problem: str) -> None:
        if not self.ending:
            self._end(f"the server {self._name} {problem}")
            self._on_end(f"the server {self._name} {problem}")

    def _end(self, reason: str) -> None:
        self.ending = self.ending or reason
        for request in list(self.open):
            if entry := self._close(request):
                entry.on_answer(failure(request, messages.CONNECTION_CLOSED, self.ending))

    def _take(self, message: Message, about: Id | None) -> None:
        if message.method is None and message.id is not None:
            # Only the exact id counts. A client that reads "1" as 1 would take an answer that nothing had checked.
            if entry := self._close(message.id):
                self._logs_to_stdout |= entry.has_seen_junk
                entry.on_answer(message)
            return
        if message.method is None:
            if about is not None:
                self._take(Message.of(message.body | {"id": about}), about)
            elif "result" not in message.body:
                self._on_message(message, None)
            return
        if message.id is not None and len(self.asking) < limits.MCP_OPEN_REQUESTS:
            self.asking[message.id] = message.method
        elif message.method == messages.CANCELLED and (given_up := as_id(message.params.get("requestId"))) is not None:
            self.asking.pop(given_up, None)
        elif message.method == messages.PROGRESS and (token := message.params.get("progressToken")) is not None:
            for entry in self.open.values():
                if entry.request.meta.get("progressToken") == token:
                    about = entry.request.id
                    self._time(entry, self._timeout)
        self._on_message(message, as_id(message.meta.get(messages.SUBSCRIPTION_KEY)) if about is None else about)

    def _junk(self, what: str, shown: str = "", *, is_spoilt: bool) -> None:
        self._junk_lines += 1
        if self._junk_lines <= _JUNK_LINES_SHOWN:
            tell_user(f"remit: the server {self._name} printed {what}{': ' if shown else '.'}{shown}")
        if self._logs_to_stdout and not is_spoilt:
            return
        for entry in self.open.values():
            if not entry.has_seen_junk:
                entry.has_seen_junk = True
                seconds = _HANDSHAKE_AFTER_JUNK_SECONDS if entry.request.method in _HANDSHAKES else _AFTER_JUNK_SECONDS
                self._time(entry, min(seconds, self._timeout or seconds), f"printed {what}, and no answer")

    def _time(self, entry: _Open, seconds: float, problem: str = "") -> None:
        if entry.timer:
            entry.timer.cancel()
        if seconds and entry.request.method not in OPEN_ENDED:
            entry.timer = self._loop.call_later(seconds, self._give_up, entry, seconds, problem)

    def _give_up(self, entry: _Open, seconds: float, problem: str) -> None:
        request = entry.request.id
        if self.asking or request is None:
            self._time(entry, seconds, problem)  # It is the client that the server is waiting for.
            return
        if entry.request.method not in _HANDSHAKES:
            self.send(Message.of({"method": messages.CANCELLED, "params": {"requestId": request, "reason": "timeout"}}))
        self._transport.abandon(request)
        silence = f"was silent for {seconds:g} seconds. To wait longer, start the proxy with --timeout"
        self.failed(request, problem or silence, messages.TIMED_OUT)

    def _close(self, request: Id) -> _Open | None:
        entry = self.open.pop(request, None)
        if entry and entry.timer:
            entry.timer.cancel()
        return entry
