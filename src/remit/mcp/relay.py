"""One client and one server. Everything passes between them as it is, except calls and the list of tools."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from remit.core import limits
from remit.core.errors import RemitError
from remit.mcp import messages
from remit.mcp.calls import Calls, Reply, fault_of
from remit.mcp.catalogue import Catalogue
from remit.mcp.folders import Folders
from remit.mcp.guard import Guard
from remit.mcp.messages import Id, Invalid, Message, as_id, failure
from remit.mcp.pins import Pins
from remit.mcp.pipes import tell_user
from remit.mcp.upstream import Opener, Upstream

_SECONDS_BETWEEN_REVIEWS = 1
# The answers to these hold nothing, or only the words of the server's author. Any other may be an outsider's text.
_PLAIN_METHODS = (
    *("initialize", "server/discover", "ping", "logging/setLevel", "subscriptions/listen"),
    *("prompts/list", "resources/templates/list", "resources/subscribe", "resources/unsubscribe"),
)


@dataclass(frozen=True, slots=True)
class Proxy:
    """What every connection of one proxy shares. `folders` are the arguments of a filesystem server."""

    name: str
    opener: Opener
    guard: Guard
    pins: Pins
    timeout: float
    folders: Sequence[str] | None = None


class Relay:
    """`emit` takes what the server says unasked, with the client's request that it is about if that is known."""

    def __init__(self, proxy: Proxy, emit: Callable[[Message, Id | None], None], on_end: Callable[[], None]) -> None:
        self._guard, self._emit, self._on_end = proxy.guard, emit, on_end
        self._catalogue = Catalogue(proxy.pins)
        self._folders = None if proxy.folders is None else Folders(proxy.folders)
        self._replies: dict[Id, Callable[[Message | None], None]] = {}
        self._has_handshake = False
        self._upstream = Upstream(proxy.name, proxy.opener, proxy.timeout, self._from_server, self._ended)
        self._calls = Calls(proxy.guard, self._catalogue, self._upstream, self._folders)
        self._reviewing = asyncio.create_task(self._review())

    @property
    def has_ended(self) -> bool:
        return self._upstream.ending is not None

    @property
    def is_busy(self) -> bool:
        """Whether an answer is on its way that needs no person."""
        return any(request not in self._calls.in_inbox for request in self._replies)

    def is_waiting(self, request: Id) -> bool:
        """Whether this is a call that has not been sent to the server yet."""
        return request in self._calls.waiting

    def take(self, item: Message | Invalid, reply: Callable[[Message | None], None]) -> None:
        """`reply` is called once for each item: with its answer, or with None if it has none or was cancelled."""
        if isinstance(item, Message) and (item.method or "").strip().casefold() == messages.CALL:
            item = Invalid(messages.INVALID_PARAMS, fault, item.id) if (fault := fault_of(item)) else item
        if isinstance(item, Invalid):
            self._guard.unreadable(f"The client's message was not passed on: {item.problem}")
            reply(failure(item.id, item.code, item.problem))
        elif item.method is None or item.id is None:
            self._pass_on(item)
            reply(None)
        elif item.id in self._replies or item.id in self._upstream.open:
            reply(failure(item.id, messages.INVALID_REQUEST, "a request with this id is still open"))
        elif len(self._replies) >= limits.MCP_OPEN_REQUESTS:
            reply(failure(item.id, messages.INVALID_REQUEST, f"{limits.MCP_OPEN_REQUESTS:,} requests are open"))
        else:
            self._replies[item.id] = reply
            self._request(item.id, item, partial(self._answer, item.id))

    def cancel(self, request: Id, notice: Message | None = None) -> None:
        if request not in self._replies:
            return
        if not self._calls.cancel(request):
            notice = notice or Message.of({"method": messages.CANCELLED, "params": {"requestId": request}})
            self._upstream.send(notice)
            self._upstream.forget(request)
        self._answer(request, None)

    async def close(self) -> None:
        self._reviewing.cancel()
        for request in list(self._calls.waiting):
            self._calls.cancel(request)
            self._answer(
                request, failure(request, messages.CONNECTION_CLOSED, "the proxy stopped, and this did not run")
            )
        await self._upstream.close()

    def _request(self, request: Id, message: Message, reply: Reply) -> None:
        self._has_handshake |= message.method == "initialize"
        if message.method == messages.CALL:
            self._calls.take(request, message, reply)
        else:
            self._upstream.request(message, lambda answer: reply(self._checked(message.method or "", answer)))

    def _pass_on(self, message: Message) -> None:
        request = as_id(message.params.get("requestId"))
        if message.method == messages.CANCELLED and request is not None and request in self._replies:
            self.cancel(request, message)
            return
        if self._folders and message.id is not None and self._upstream.asking.get(message.id) == "roots/list":
            self._folders.take_roots(message.result.get("roots"))
        self._upstream.send(message)

    def _checked(self, method: str, answer: Message) -> Message:
        if method.strip().casefold() == messages.LIST:
            try:
                return self._catalogue.screened(answer)
            except (RemitError, OSError, RecursionError) as error:
                return failure(answer.id, messages.INTERNAL_ERROR, f"the tools could not be checked. {error}")
        content = answer.result.get("resources") if method == "resources/list" else answer.body.get("result")
        if content and method not in _PLAIN_METHODS:
            self._guard.observe_text(method, content)
        return answer

    def _answer(self, request: Id, answer: Message | None) -> None:
        if reply := self._replies.pop(request, None):
            reply(answer)

    def _from_server(self, message: Message, about: Id | None) -> None:
        if message.method == messages.TOOLS_CHANGED:
            self._catalogue.expire()
        elif message.method == "sampling/createMessage":
            self._guard.observe_text(message.method, message.params)
        self._emit(message, about)

    def _ended(self, reason: str) -> None:
        tell_user(f"remit: {reason}.")
        self._on_end()

    async def _review(self) -> None:
        """Tell the client when a person accepts a change, so that the tool comes back without a restart."""
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_REVIEWS)
            try:
                self._catalogue.review()
            except (RemitError, OSError):
                continue  # The next call is denied, with the reason.
            if self._catalogue.has_grown and self._has_handshake:
                self._catalogue.has_grown = False
                self._emit(Message.of({"method": messages.TOOLS_CHANGED}), None)
