"""What remit and the guest agent say to each other over vsock. It is in the root image, beside the agent.

A frame is a letter, a length of four bytes, and that many bytes. Only the standard library of Python 3.9 is used.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import stat
import struct
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any

VERSION = b"remit-guest/1"
AGENT_PORT = 52
# Each socket that the guest may reach has a port, counted from this one.
FIRST_SOCKET_PORT = 1024
CHUNK_BYTES = 65536
_FRAME_BYTES = 16 * 1024 * 1024

# In the order of a run. An entry for a file is followed by its data, which ends with an empty frame.
HELLO, JOB, ENTRY, DATA, START, READY = b"H", b"J", b"F", b"D", b"S", b"R"
STDIN, WINDOW, STDOUT, STDERR, PROCESSES, EXIT, FAILURE = b"0", b"W", b"1", b"2", b"P", b"X", b"!"

_HEADER = struct.Struct(">cI")


class Channel:
    def __init__(self, reader: IO[bytes], write: Callable[[bytes], object]) -> None:
        self._reader, self._write, self._lock = reader, write, threading.Lock()

    @classmethod
    def over(cls, connection: socket.socket) -> Channel:
        return cls(connection.makefile("rb"), connection.sendall)

    def send(self, kind: bytes, data: bytes = b"") -> None:
        with self._lock:
            self._write(_HEADER.pack(kind, len(data)) + data)

    def send_json(self, kind: bytes, value: object) -> None:
        self.send(kind, json.dumps(value).encode())

    def send_entry(self, path: str, name: str, folder: int | None = None) -> None:
        """Send what is at `name`, to be known as `path`. A link is sent as a link."""
        found = os.lstat(name, dir_fd=folder)
        entry = {"path": path, "kind": kind_of(found), "mode": found.st_mode & 0o777, "time": found.st_mtime_ns}
        if entry["kind"] != "file":
            target = os.readlink(name, dir_fd=folder) if entry["kind"] == "link" else ""
            self.send_json(ENTRY, {**entry, "target": target})
            return
        with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb", 0) as file:
            self.send_json(ENTRY, entry)
            for chunk in chunks(file.fileno()):
                self.send(DATA, chunk)
        self.send(DATA)

    def receive(self) -> tuple[bytes, bytes]:
        kind, size = _HEADER.unpack(self._exactly(_HEADER.size))
        if size > _FRAME_BYTES:
            raise ValueError("a frame is too large")
        return kind, self._exactly(size)

    def data(self) -> Iterator[bytes]:
        while True:
            kind, chunk = self.receive()
            if kind != DATA:
                raise ValueError("a file was cut short")
            if not chunk:
                return
            yield chunk

    def _exactly(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise EOFError("the connection ended")
        return data


def kind_of(found: os.stat_result) -> str:
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link", stat.S_IFSOCK: "socket"}
    return kinds.get(stat.S_IFMT(found.st_mode), "other")


def chunks(descriptor: int) -> Iterator[bytes]:
    return iter(lambda: os.read(descriptor, CHUNK_BYTES), b"")


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def in_background(work: Callable[..., object], *arguments: Any) -> threading.Thread:
    def quietly() -> None:
        with contextlib.suppress(OSError, EOFError, ValueError):
            work(*arguments)

    thread = threading.Thread(target=quietly, daemon=True)
    thread.start()
    return thread


def relay(plain: socket.socket, vsock: socket.socket) -> None:
    """Carry a connection in frames, so that one direction can end while the other goes on."""

    def outwards() -> None:
        with contextlib.suppress(OSError):
            for chunk in chunks(plain.fileno()):
                channel.send(DATA, chunk)
        channel.send(DATA)

    with plain, vsock, vsock.makefile("rb") as reader:
        channel = Channel(reader, vsock.sendall)
        sender = in_background(outwards)
        try:
            for chunk in channel.data():
                plain.sendall(chunk)
            plain.shutdown(socket.SHUT_WR)
        except (OSError, EOFError, ValueError):
            with contextlib.suppress(OSError):
                plain.shutdown(socket.SHUT_RDWR)
        sender.join()
