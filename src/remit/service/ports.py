"""The TCP ports that remit listens on, which the gate keeps agents away from."""

import contextlib
import fcntl
import os
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path

from remit.core.errors import RemitError


class PortError(RemitError):
    def __init__(self, port: int, error: OSError, remedy: str) -> None:
        self.number = error.errno or 0
        super().__init__(
            f"Port {port} cannot be used: {os.strerror(self.number) if self.number > 0 else error.strerror}", remedy
        )


def listen(host: str, port: int, remedy: str) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise PortError(port, error, remedy) from None
    # An answer's headers and body are two writes, and the second would otherwise wait 40 ms for the first's receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextlib.contextmanager
def registered(parent: Path, listener: socket.socket) -> Iterator[Path]:
    """While its lock is held, the gate treats this port as remit's own."""
    folder = parent / str(listener.getsockname()[1])
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with (folder / "lock").open("w") as lock:
            print(os.getpid(), file=lock, flush=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
