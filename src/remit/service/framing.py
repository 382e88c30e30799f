"""One request and one reply on each connection, framed as the hook client describes.

This uses the event loop's readiness callbacks directly: setting up a transport for each request would cost as much
as signing and committing its receipt.
"""

import asyncio
import contextlib
import socket
import time
from collections.abc import Callable
from pathlib import Path

from remit.core import limits
from remit.hosts.hook_client import DEADLINE_SECONDS, PROTOCOL

_LONGEST_LINE = 200
_LARGEST_BODY = limits.REQUEST_BYTES + 2 * limits.MIB  # The hook's input, and the agent's variables.
_MOST_CONNECTIONS = 200

Handler = Callable[["Connection", list[str], bytes], None]


class Listener:
    """Calls `handle` with the words of each request's first line, and its body."""

    def __init__(self, path: Path, handle: Handler) -> None:
        self.loop = asyncio.get_running_loop()
        self.handle = handle
        self.connections: set[Connection] = set()
        self._socket = socket.socket(socket.AF_UNIX)
        path.unlink(missing_ok=True)
        with contextlib.chdir(path.parent):
            self._socket.bind(path.name)
        self._socket.listen(socket.SOMAXCONN)
        self._socket.setblocking(False)
        self.loop.add_reader(self._socket, self._accept)

    def drop_stalled(self) -> None:
        for connection in [each for each in self.connections if time.monotonic() - each.opened_at > DEADLINE_SECONDS]:
            connection.close()

    def close(self) -> None:
        self.loop.remove_reader(self._socket)
        self._socket.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            # The rest wait in the kernel's queue for the next turn of the loop.
            for _ in range(_MOST_CONNECTIONS // 2):
                connection = Connection(self, self._socket.accept()[0])
                if len(self.connections) > _MOST_CONNECTIONS:
                    min(self.connections, key=lambda each: each.opened_at).close()
                connection.receive()


class Connection:
    def __init__(self, listener: Listener, peer: socket.socket) -> None:
        self.opened_at = time.monotonic()
        self._listener = listener
        self._socket = peer
        self._buffer = bytearray()
        self._is_watched = False
        peer.setblocking(False)
        listener.connections.add(self)

    def receive(self) -> None:
        """Read what has arrived. A request that is not in form is hung up on."""
        try:
            data = self._socket.recv(256 * limits.KIB)
        except BlockingIOError:
            return self._watch()
        except OSError:
            data = b""
        self._buffer += data
        end = self._buffer.find(b"\n", 0, _LONGEST_LINE)
        if data and end < 0 and len(self._buffer) < _LONGEST_LINE:
            return self._watch()
        words = self._buffer[: max(end, 0)].split()
        if (
            not data
            or len(words) < 3
            or words[0] != PROTOCOL
            or not words[-1].isdigit()
            or int(words[-1]) > _LARGEST_BODY
        ):
            return self.close()
        if len(self._buffer) <= end + int(words[-1]):
            return self._watch()
        self._unwatch()
        body, self._buffer = bytes(self._buffer[end + 1 : end + 1 + int(words[-1])]), bytearray()
        return self._listener.handle(self, [word.decode(errors="replace") for word in words[1:-1]], body)

    def reply(self, body: bytes) -> None:
        self._send(b"%s %d\n%s" % (PROTOCOL, len(body), body))

    def close(self) -> None:
        self._unwatch()
        self._listener.connections.discard(self)
        self._socket.close()

    def _send(self, data: bytes) -> None:
        try:
            data = data[self._socket.send(data) :]
        except BlockingIOError:
            pass
        except OSError:
            data = b""
        if data:
            self._is_watched = True
            self._listener.loop.add_writer(self._socket, self._send, data)
        else:
            self.close()

    def _watch(self) -> None:
        if not self._is_watched:
            self._is_watched = True
            self._listener.loop.add_reader(self._socket, self.receive)

    def _unwatch(self) -> None:
        if self._is_watched:
            self._is_watched = False
            self._listener.loop.remove_reader(self._socket)
            self._listener.loop.remove_writer(self._socket)
