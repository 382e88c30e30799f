"""Carries a command's input and output, up to the limit on output."""

import contextlib
import fcntl
import os
import selectors
import signal
import termios
import tty
from collections.abc import Callable, Iterator
from typing import Any

from remit.sandbox.running import Running

Sink = Callable[[bytes], object]


def pump(running: Running, sinks: dict[int, Sink], feed: bytes = b"", keyboard: int | None = None) -> None:
    """Give each descriptor's data to its sink until all have ended, while the command's limits are watched."""
    left, stdin = running.limits.output_bytes, running.process.stdin
    with selectors.PollSelector() as selector:
        for descriptor in (*sinks, *([] if keyboard is None else [keyboard])):
            selector.register(descriptor, selectors.EVENT_READ)
        if stdin:
            os.set_blocking(stdin.fileno(), False)
            selector.register(stdin, selectors.EVENT_WRITE)
        pending, unread = memoryview(feed), set(sinks)
        while unread:
            events = selector.select(0.1)
            if not events and running.process.poll() is not None:
                return None  # Something that it left behind still has the other end.
            for key, _ in events:
                if stdin and key.fileobj is stdin:
                    pending = pending[_write(key.fd, pending) :]
                    if not pending:
                        selector.unregister(stdin)
                        stdin.close()
                elif not (data := _read(key.fd)):
                    selector.unregister(key.fd)
                    unread.discard(key.fd)
                elif key.fd == keyboard:
                    _write(next(iter(sinks)), memoryview(data))
                else:
                    sinks[key.fd](data[:left])
                    if left is not None and (left := left - len(data)) < 0:
                        return running.stop("output")
    return None


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


@contextlib.contextmanager
def pseudo_terminal() -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield our end, and the streams for the command. What it types into its own terminal never reaches the user's."""
    ours, theirs = os.openpty()
    try:
        yield ours, {"stdin": theirs, "stdout": theirs, "stderr": theirs, "preexec_fn": _take_terminal}
    finally:
        os.close(ours)
        os.close(theirs)


@contextlib.contextmanager
def attached(ours: int) -> Iterator[None]:
    """Pass on each key as it is typed, and each change of the window's size."""

    def resize(*_: object) -> None:
        fcntl.ioctl(ours, termios.TIOCSWINSZ, fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))

    before, handler = termios.tcgetattr(0), signal.signal(signal.SIGWINCH, resize)
    resize()
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, before)
        signal.signal(signal.SIGWINCH, handler)


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 65536)
    except OSError:
        return b""  # That is how a pseudo-terminal ends.


def _write(descriptor: int, data: memoryview) -> int:
    try:
        return os.write(descriptor, data[:65536])
    except BlockingIOError:
        return 0
    except OSError:
        return len(data)
