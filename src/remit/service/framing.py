"""One request and one reply on each connection, framed as the hook client describes."""

import asyncio
import time
from collections.abc import Callable

from remit.core import limits
from remit.hosts.hook_client import PROTOCOL

_LONGEST_LINE = 200
_LARGEST_BODY = limits.REQUEST_BYTES + 2 * limits.MIB  # The hook's input, and the agent's variables.
_MOST_CONNECTIONS = 512


class Connection(asyncio.Protocol):
    """Calls `handle` with the words of the first line and the body. A request that is not in form is hung up on."""

    def __init__(self, handle: Callable[["Connection", list[str], bytes], None], everyone: set["Connection"]) -> None:
        self.opened_at = time.monotonic()
        self._handle = handle
        self._everyone = everyone
        self._buffer = bytearray()
        self._transport: asyncio.Transport

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]
        self._everyone.add(self)
        if len(self._everyone) > _MOST_CONNECTIONS:
            self.drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._everyone.discard(self)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        end = self._buffer.find(b"\n", 0, _LONGEST_LINE)
        if end < 0 and len(self._buffer) < _LONGEST_LINE:
            return
        words = self._buffer[: max(end, 0)].split()
        if len(words) < 3 or words[0] != PROTOCOL or not words[-1].isdigit() or int(words[-1]) > _LARGEST_BODY:
            self.drop()
        elif len(self._buffer) > end + int(words[-1]):
            body, self._buffer = bytes(self._buffer[end + 1 : end + 1 + int(words[-1])]), bytearray()
            self._transport.pause_reading()
            self._handle(self, [word.decode(errors="replace") for word in words[1:-1]], body)

    def reply(self, body: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(b"%s %d\n%s" % (PROTOCOL, len(body), body))
            self._transport.close()

    def drop(self) -> None:
        self._transport.abort()
