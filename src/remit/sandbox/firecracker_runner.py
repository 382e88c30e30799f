"""The process that stands for a command in a microVM: it boots the machine, and has the command's streams and status.

It writes only in the job's folder. Being killed at a limit therefore never leaves a project half changed.
"""

import collections
import contextlib
import fcntl
import json
import os
import re
import select
import signal
import socket
import subprocess
import termios
import threading
import time
import tty
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from remit.core import limits
from remit.core.redaction import recordable
from remit.sandbox import copied_files
from remit.sandbox.copied_files import Listed
from remit.sandbox.data import guest_wire as wire
from remit.sandbox.firecracker_machine import AGENT_FOLDER, VSOCK, Machine
from remit.sandbox.tier import SandboxError

# In the job's folder. `COUNT` is as many bytes long as the command has processes.
CHANGES, COUNT, RESULT = "changes", "count", "result"
_REBUILD = f"The kernel needs vsock, and the root image python3, with {AGENT_FOLDER}/guest*.py in /remit."


class Order(Struct):
    """`job` is for the guest agent."""

    machine: Machine
    folder: str
    job: dict[str, Any]
    listed: list[Listed]
    has_terminal: bool
    most_bytes: int
    boot_seconds: float


def main(descriptor: int) -> int:
    with open(descriptor, "rb") as file:
        order = msgspec.convert(json.load(file), Order)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    failure, status = [], 125
    try:
        status = _run(order)
    except SandboxError as error:
        failure = [error.problem, error.remedy]
    except (OSError, EOFError, ValueError) as error:
        failure = [f"The microVM failed, and nothing was copied back: {recordable(str(error))}", "Check `mem_mib`."]
    Path(order.folder, RESULT).write_text(json.dumps(failure))
    return status


def _run(order: Order) -> int:
    os.chdir(order.machine.folder)
    sockets = dict(enumerate((each for each in order.listed if each.kind == "socket"), wire.FIRST_SOCKET_PORT))
    room = threading.BoundedSemaphore(2 * limits.SANDBOX_CONNECTIONS)
    for port, each in sockets.items():
        _offer(each, port, order.machine, room)
    # It stays in this process group, which is what remit and the watchdog kill.
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(order.machine.argv, **streams) as machine:
        try:
            channel = _boot(machine, order.boot_seconds)
            channel.send_json(wire.JOB, order.job | {"window": _window().hex() if order.has_terminal else ""})
            # An agent that has failed reads no more, so its reason must be heard while files are still being sent.
            ports = {each.path: port for port, each in sockets.items()}
            threading.Thread(target=_send_files, args=(channel, order, ports, machine), daemon=True).start()
            return _attend(channel, order)
        finally:
            machine.kill()


def _boot(machine: "subprocess.Popen[bytes]", seconds: float) -> wire.Channel:
    """Firecracker closes the connection until something in the guest listens on the port."""
    console, deadline = collections.deque[bytes](maxlen=256), time.monotonic() + seconds
    reading = wire.in_background(console.extend, wire.chunks(machine.stdout.fileno()) if machine.stdout else ())
    while machine.poll() is None and (left := deadline - time.monotonic()) > 0:
        connection = socket.socket(socket.AF_UNIX)
        with contextlib.suppress(OSError, EOFError), contextlib.ExitStack() as unless_connected:
            unless_connected.enter_context(connection).settimeout(left)
            connection.connect(VSOCK)
            connection.sendall(b"CONNECT %d\n" % wire.AGENT_PORT)
            reader = unless_connected.enter_context(connection.makefile("rb"))
            if re.fullmatch(rb"OK \d+\n", reader.readline(32)):
                channel = wire.Channel(reader, connection.sendall)
                if channel.receive() != (wire.HELLO, wire.VERSION):
                    raise SandboxError("The root image has another version's guest agent", _REBUILD)
                connection.settimeout(None)
                unless_connected.pop_all()
                return channel
        time.sleep(0.01)
    has_ended = machine.poll() is not None
    machine.kill()
    reading.join(1)
    lines = [line.strip() for line in b"".join(console).decode(errors="replace").splitlines() if line.strip()]
    telling = [line for line in lines if re.search("(?i)error|panic", line)] or lines[-1:]
    cause = f": {recordable(telling[0], 400).rstrip('.')}" if telling else ""
    problem = "The microVM stopped as it started" if has_ended else f"The guest agent was silent for {seconds:g} s"
    raise SandboxError(
        problem + cause, "Get read and write access to /dev/kvm." if "kvm" in cause.lower() else _REBUILD
    )


def _send_files(channel: wire.Channel, order: Order, ports: dict[str, int], machine: "subprocess.Popen[bytes]") -> None:
    try:
        copied_files.send(channel, order.listed, ports)
        channel.send(wire.START)
    except OSError as error:
        if error.filename:
            os.write(2, f"remit: {recordable(str(error))}\n".encode())
        machine.kill()


def _attend(channel: wire.Channel, order: Order) -> int:
    entries, is_started = 0, False
    with Path(order.folder, CHANGES).open("wb") as spool, Path(order.folder, COUNT).open("wb") as count:
        changes = wire.Channel(spool, spool.write)
        while True:
            kind, data = channel.receive()
            if kind in (wire.STDOUT, wire.STDERR):
                wire.write_all(1 if kind == wire.STDOUT else 2, data)
            elif kind in (wire.ENTRY, wire.DATA):
                changes.send(kind, data)
                entries += kind == wire.ENTRY
                if spool.tell() > order.most_bytes or entries > 2 * limits.MICROVM_FILES:
                    raise SandboxError("The command changed too much to copy back", "Raise the option mem_mib.")
            elif kind == wire.PROCESSES:
                count.truncate(min(max(int(data), 0), 2**22))
            elif kind == wire.READY and not is_started:
                is_started = True
                _pass_input(channel, has_terminal=order.has_terminal)
            elif kind == wire.EXIT:
                return int(data) & 0xFF
            else:
                raise SandboxError(f"The guest agent failed: {recordable(data.decode(errors='replace'))}", _REBUILD)


def _pass_input(channel: wire.Channel, *, has_terminal: bool) -> None:
    def keys() -> None:
        with contextlib.suppress(OSError):
            # The input may be someone else's, and set not to block.
            while select.select([0], [], []) and (chunk := os.read(0, wire.CHUNK_BYTES)):
                channel.send(wire.STDIN, chunk)
        channel.send(wire.STDIN)

    if has_terminal:
        # The guest's terminal does the echoing, and turns keys into signals.
        tty.setraw(0, termios.TCSANOW)
        signal.signal(signal.SIGWINCH, lambda *_: wire.in_background(channel.send, wire.WINDOW, _window()))
        channel.send(wire.WINDOW, _window())
    wire.in_background(keys)


def _window() -> bytes:
    return fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8))


def _offer(listed: Listed, port: int, machine: Machine, room: threading.BoundedSemaphore) -> None:
    """Firecracker takes a guest's connection to a port to the socket of that number."""

    def connect(guest: socket.socket) -> None:
        try:
            with guest, socket.socket(socket.AF_UNIX) as outside:
                outside.connect(f"/proc/self/fd/{target}")
                wire.relay(outside, guest)
        finally:
            room.release()

    def accept() -> None:
        while room.acquire():
            wire.in_background(connect, listener.accept()[0])

    # Held from now on, so that it cannot be swapped for a link to another socket.
    with copied_files.parent_of(listed.root, listed.below) as (folder, name):
        target = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"{VSOCK}_{port}")
    listener.listen(socket.SOMAXCONN)
    if machine.owner:
        os.chown(f"{VSOCK}_{port}", *machine.owner)
    wire.in_background(accept)
