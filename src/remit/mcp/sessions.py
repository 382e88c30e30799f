"""The clients of the HTTP listener, and the streams that are open to each."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from remit.core import limits
from remit.mcp import messages
from remit.mcp.messages import Id, Message, Received, gather
from remit.mcp.relay import Proxy, Relay
from remit.mcp.upstream import OPEN_ENDED

_KEPT_FOR_NO_STREAM = 100


class Stream:
    """One HTTP response. None in `queue` ends it."""

    def __init__(self) -> None:
        self.queue: asyncio.Queue[bytes | None] = asyncio.Queue()
        self.requests: list[Id] = []
        self.takes_any = True
        self.is_answered = False
        self.error: Any = None
        # Undoes whatever was changed in the request.
        self.restore: Callable[[Message], Message] = lambda message: message
        self._size = 0

    def put(self, data: bytes) -> None:
        """A client that has fallen too far behind loses its stream."""
        self._size += len(data)
        self.queue.put_nowait(data if self._size <= limits.MCP_BACKLOG_BYTES else None)

    async def get(self) -> bytes | None:
        data = await self.queue.get()
        self._size -= len(data or b"")
        return data


class Session:
    """One connection to the server. Requests that need no handshake all share one that `is_stateless`."""

    def __init__(self, proxy: Proxy, on_end: Callable[[], None], *, is_stateless: bool = False) -> None:
        self.is_stateless, self.used_at = is_stateless, time.monotonic()
        self.streams: list[Stream] = []
        self._unsent: deque[bytes] = deque(maxlen=_KEPT_FOR_NO_STREAM)
        self._numbers = itertools.count()
        self.relay = Relay(proxy, self._emit, on_end)

    def listen(self) -> Stream:
        """Open the stream for what the server says outside any request. A newer one takes the place of an older."""
        for earlier in [each for each in self.streams if not each.requests]:
            self.leave(earlier)
        return self._join(Stream())

    def post(self, received: Received, *, takes_events: bool) -> Stream:
        stream, items = Stream(), received.items
        if self.is_stateless:
            items = [self._renamed(each, stream) if isinstance(each, Message) else each for each in items]
        requests = [each for each in items if isinstance(each, Message) and each.is_request]
        stream.requests = [each.id for each in requests if each.id is not None]
        stream.takes_any = takes_events and not any(each.method in (*OPEN_ENDED, "initialize") for each in requests)
        if requests and takes_events:
            self._join(stream)

        def write(data: bytes | None) -> None:
            stream.is_answered = True
            if data:
                stream.put(data)
            self.leave(stream)

        collect = gather(received, write)

        def reply(answer: Message | None) -> None:
            stream.error = answer and answer.error.get("code")
            collect(answer and stream.restore(answer))

        for item in items:
            self.relay.take(item, reply)
        return stream

    def leave(self, stream: Stream) -> None:
        self.used_at = time.monotonic()
        stream.queue.put_nowait(None)
        if stream in self.streams:
            self.streams.remove(stream)

    def abandon(self, stream: Stream) -> None:
        """The client has gone. With a session that cancels nothing that runs, but a call that waits must not start."""
        self.leave(stream)
        for request in () if stream.is_answered else stream.requests:
            if self.is_stateless or self.relay.is_waiting(request):
                self.relay.cancel(request)

    async def close(self) -> None:
        await self.relay.close()
        for stream in list(self.streams):
            self.leave(stream)

    def _join(self, stream: Stream) -> Stream:
        self.streams.append(stream)
        while self._unsent and stream.takes_any:
            stream.put(self._unsent.popleft())
        return stream

    def _emit(self, message: Message, about: Id | None) -> None:
        """Over stdio a server cannot say which request a message is about, so the latest is taken."""
        candidates = [each for each in self.streams if about in each.requests]
        if not (candidates or self.is_stateless):
            candidates = sorted((each for each in self.streams if each.takes_any), key=lambda each: bool(each.requests))
        elif not candidates and about is None and len(sole := [each for each in self.streams if each.takes_any]) == 1:
            candidates = sole  # With more, it might be another client's.
        if candidates:
            candidates[-1].put(candidates[-1].restore(message).data)
        elif not self.is_stateless:
            self._unsent.append(message.data)

    def _renamed(self, message: Message, stream: Stream) -> Message:
        """Clients that share a connection may choose the same id or progress token, so each gets a new one."""
        if not message.is_request:
            return message
        own, token = f"http-{next(self._numbers)}", message.meta.get("progressToken")
        stream.restore = lambda each: Message.of(_restored(each.body, own, message.id, token))
        renamed = Message.of(message.body | {"id": own})
        return renamed if token is None else renamed.with_params(_meta=message.meta | {"progressToken": own})


def _restored(value: Any, own: str, request: Id | None, token: Any) -> Any:
    if not isinstance(value, dict):
        return value
    originals = {"id": request, "requestId": request, messages.SUBSCRIPTION_KEY: request, "progressToken": token}
    inner = {key: _restored(value[key], own, request, token) for key in ("params", "result", "_meta") if key in value}
    return value | inner | {key: original for key, original in originals.items() if value.get(key) == own}
