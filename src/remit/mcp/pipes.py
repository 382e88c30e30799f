"""Lines in and out of file descriptors, without blocking.

asyncio's own pipe transports refuse regular files, and a client's redirected input is one.
"""

import asyncio
import contextlib
import os
import sys
from collections import deque
from collections.abc import Callable

from remit.core import limits
from remit.core.text import visible

_CHUNK = 64 * limits.KIB


def tell_user(*lines: str) -> None:
    """Clients keep what a server writes to stderr in their logs."""
    with contextlib.suppress(OSError):
        print(*map(visible, lines), sep="\n", file=sys.stderr, flush=True)


class Lines:
    """Splits a stream. A line past the limit is not kept, and is given as None."""

    def __init__(self, limit: int) -> None:
        self._limit, self._size = limit, 0
        self._pieces: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes | None]:
        lines: list[bytes | None] = []
        for position, piece in enumerate(chunk.split(b"\n")):
            if position:
                if (line := b"".join(self._pieces)).strip():
                    lines.append(line)
                self._pieces, self._size = [], 0
            if self._size <= self._limit:
                self._size += len(piece)
                self._pieces.append(piece)
                if self._size > self._limit:
                    self._pieces = []
                    lines.append(None)
        return lines


class Reader:
    def __init__(
        self,
        descriptor: int,
        on_line: Callable[[bytes | None], None],
        on_end: Callable[[], None],
        limit: int = limits.MCP_MESSAGE_BYTES,
    ) -> None:
        self._descriptor, self._on_line, self._on_end = descriptor, on_line, on_end
        self._loop, self._lines = asyncio.get_running_loop(), Lines(limit)
        self._is_open, self._is_polled = True, True
        try:
            self._loop.add_reader(descriptor, self._read)
        except OSError:
            # A file is always ready, and cannot be polled.
            self._is_polled = False
            self._loop.call_soon(self._read)

    def stop(self) -> None:
        if self._is_open and self._is_polled:
            self._loop.remove_reader(self._descriptor)
        self._is_open = False

    def _read(self) -> None:
        try:
            chunk = os.read(self._descriptor, _CHUNK) if self._is_open else b""
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        for line in self._lines.feed(chunk or b"\n"):
            self._on_line(line)
        if not chunk:
            self.stop()
            self._on_end()
        elif not self._is_polled:
            self._loop.call_soon(self._read)


class Writer:
    """`on_lost` is called if the other end closes, or falls too far behind."""

    def __init__(self, descriptor: int, on_lost: Callable[[], None]) -> None:
        self._descriptor, self._on_lost = descriptor, on_lost
        self._loop, self._backlog, self._size = asyncio.get_running_loop(), deque[memoryview](), 0
        self._is_open, self._is_polled = True, False
        # The flag would be shared with the shell that owns a terminal.
        if not os.isatty(descriptor):
            os.set_blocking(descriptor, False)

    def write(self, line: bytes) -> None:
        if not self._is_open:
            return
        self._backlog.append(memoryview(line + b"\n"))
        self._size += len(line) + 1
        if self._size > limits.MCP_BACKLOG_BYTES:
            self._lose()
        elif not self._is_polled:
            self._flush()

    async def drain(self, seconds: float) -> None:
        deadline = self._loop.time() + seconds
        while self._backlog and self._loop.time() < deadline:
            await asyncio.sleep(0.01)

    def stop(self) -> None:
        self._is_open = False
        self._backlog.clear()
        self._poll(wanted=False)

    def _flush(self) -> None:
        try:
            while self._backlog:
                written = os.write(self._descriptor, self._backlog[0])
                self._size -= written
                if rest := self._backlog.popleft()[written:]:
                    self._backlog.appendleft(rest)
        except BlockingIOError:
            pass
        except OSError:
            self._lose()
        self._poll(wanted=bool(self._backlog))

    def _poll(self, *, wanted: bool) -> None:
        if wanted and not self._is_polled:
            self._loop.add_writer(self._descriptor, self._flush)
        elif self._is_polled and not wanted:
            self._loop.remove_writer(self._descriptor)
        self._is_polled = wanted

    def _lose(self) -> None:
        self.stop()
        self._loop.call_soon(self._on_lost)
