"""Runs inside a sandbox that has only its own loopback, and joins that to the proxy's socket outside.

    bridge.py SOCKET PROXY_PORT FORWARDED PUBLISHED COMMAND...    starts the command, and ends with it
    bridge.py SOCKET HOST PORT                                    is ssh's ProxyCommand

It uses only the standard library of any Python 3, since it may run in an image. It decides nothing.
Each command with a network waits for its imports. So it uses the built-in halves of `socket`, `signal` and `threading`,
which together would triple the time that Python takes to start.
"""

from __future__ import annotations

import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    import socket
    from collections.abc import Callable
else:
    import _signal as signal
    import _socket as socket


def quietly(work: Callable[..., object], *arguments: object) -> None:
    try:
        work(*arguments)
    except OSError:
        return


def in_background(work: Callable[..., None], *arguments: object) -> None:
    _thread.start_new_thread(lambda: quietly(work, *arguments), ())


def copy(source: int, sink: int) -> None:
    for data in iter(lambda: os.read(source, 65536), b""):
        while data:
            data = data[os.write(sink, data) :]


def pour(source: socket.socket, sink: socket.socket) -> None:
    try:
        copy(source.fileno(), sink.fileno())
    finally:
        sink.shutdown(socket.SHUT_WR)


def join(one: socket.socket, other: socket.socket) -> None:
    in_background(pour, one, other)
    in_background(pour, other, one)


def reach(request: str) -> tuple[socket.socket, bool]:
    """Connect to the proxy. If there is a request, send it, and say whether it was granted."""
    outside, head = socket.socket(socket.AF_UNIX), b""
    outside.connect(sys.argv[1])
    outside.sendall((request + " HTTP/1.1\r\n\r\n").encode() if request else b"")
    while request and not head.endswith(b"\r\n\r\n"):
        byte = outside.recv(1)
        if not byte:
            raise ConnectionError
        head += byte
    return outside, not request or b" 200 " in head


def forward(client: socket.socket, request: str) -> None:
    outside, is_granted = reach(request)
    if is_granted:
        join(client, outside)


def listening(port: int) -> socket.socket:
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(("127.0.0.1", port))
    listener.listen()
    return listener


def listen(listener: socket.socket, request: str) -> None:
    while True:
        descriptor, _ = listener._accept()  # type: ignore[attr-defined]
        in_background(forward, socket.socket(fileno=descriptor), request)


def publish(port: int) -> None:
    """Each connection waits outside until someone comes to that port."""
    from socket import create_connection

    while True:
        outside, is_granted = reach(f"PUBLISH {port}")
        if not is_granted:
            return
        try:
            join(outside, create_connection(("localhost", port)))
        except OSError:
            outside.close()


def take_foreground() -> None:
    """A shell hands the terminal back to the group that it started in, which must be one that it can see."""
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    quietly(os.setpgid, 0, 0)
    quietly(os.tcsetpgrp, 0, os.getpid())
    signal.signal(signal.SIGTTOU, signal.SIG_DFL)


def supervise(proxy: str, forwarded: str, published: str, *command: str) -> int:
    listeners = []
    for port in filter(None, [proxy, *forwarded.split(",")]):
        listeners.append((listening(int(port)), "" if port == proxy else f"CONNECT 127.0.0.1:{port}"))
    # The terminal sends these to the command as well, which decides what they mean.
    keys = (signal.SIGINT, signal.SIGQUIT)
    child = os.fork()
    if child == 0:
        if os.isatty(0) and os.isatty(1):
            take_foreground()
        for number in (*keys, signal.SIGPIPE):
            signal.signal(number, signal.SIG_DFL)
        try:
            os.execvp(command[0], command)  # noqa: S606 - it is the command to contain.
        except OSError as error:
            print(f"remit: {command[0]}: {error.strerror}, inside the sandbox", file=sys.stderr, flush=True)
            os._exit(127 if isinstance(error, FileNotFoundError) else 126)
    for number in keys:
        signal.signal(number, signal.SIG_IGN)
    for listener, request in listeners:
        in_background(listen, listener, request)
    for port in filter(None, published.split(",")):
        in_background(publish, int(port))
    while True:
        # In a container this is the first process, to which orphans fall.
        pid, status = os.waitpid(-1, os.WUNTRACED)
        if pid == child and os.WIFSTOPPED(status):
            # After Ctrl-Z there is no shell here to bring it back.
            quietly(os.kill, child, signal.SIGCONT)
            quietly(os.killpg, child, signal.SIGCONT)
        elif pid == child:
            return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def tunnel(host: str, port: str) -> int:
    def send() -> None:
        copy(0, outside.fileno())
        outside.shutdown(socket.SHUT_WR)

    outside, is_granted = reach(f"CONNECT {host}:{port}")
    in_background(send)
    copy(outside.fileno(), 1 if is_granted else 2)
    return int(not is_granted)


if __name__ == "__main__":
    os._exit(tunnel(*sys.argv[2:]) if len(sys.argv) == 4 else supervise(*sys.argv[2:]))
