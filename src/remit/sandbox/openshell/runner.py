"""The process that stands for a command in OpenShell, and has its streams and status.

It changes nothing of the project, so being killed at a limit never leaves that half changed.
"""

import base64
import contextlib
import fcntl
import json
import os
import queue
import select
import signal
import struct
import sys
import tarfile
import tempfile
import termios
import tty
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.core.redaction import recordable
from remit.sandbox.data import guest_wire as wire
from remit.sandbox.openshell import copying, journal, remote
from remit.sandbox.openshell.backend import Gateway
from remit.sandbox.openshell.orders import CHANGES, RESULT, Order, Result
from remit.sandbox.openshell.stubs import api

_MAKE = 'mkdir -m 700 "$folder" && cd "$folder" && mkdir root && head -c {} >command'
_UNPACK = 'cd "$folder/root" && head -c {} | tar -xpof -'
_PACK = 'cd "$folder/root" && tar -cf - .'
_AT_A_TERMINAL = 'cd "$folder" && echo $$ >pid && exec sh command "$PWD/root"'
# The gateway cannot end a command's input and go on. So that comes as lines of base64, up to an empty one.
_PIPED = """cd "$folder" && mkfifo input || exit 125
exec 3<&0
while IFS= read -r line && [ -n "$line" ]; do printf %s "$line" | base64 -d || break; done <&3 >input 2>/dev/null &
feeder=$!
setsid sh command "$PWD/root" <input 3<&- &
echo $! >pid
wait $! 2>/dev/null
status=$?
kill -s KILL -- "-$!" "$feeder" 2>/dev/null
rm pid
exit $status"""
_PIECE = 48 * limits.KIB


def main() -> int:
    """Take a state folder, and then the descriptor of an order, or the name of a run to clear."""
    home, what = Home(Path(sys.argv[2])), sys.argv[3]
    if not what.isdecimal():
        for entry in journal.abandoned(home, what):
            journal.clear(home, entry)
        return 0
    with open(int(what), "rb") as file:
        order = msgspec.convert(json.load(file), Order)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for earlier in journal.abandoned(home):
        if earlier.note.gateway.endpoint == order.note.gateway.endpoint:
            journal.clear(home, earlier)
    result = Result()
    with Gateway(order.note.gateway, workspace=order.note.workspace) as gateway, contextlib.ExitStack() as stack:
        try:
            # Nothing is noted until there is a gateway that something could be left on.
            if not (health := gateway.check()).is_ok:
                problem = f"The OpenShell gateway {health.name} cannot be used. {health.detail.rstrip('.')}"
                raise RemitError(problem)
            if order.is_shared:
                order.note.sandbox_id = remote.confirm(gateway, order.note.sandbox, "", order.compiled).sandbox_id
            entry = stack.enter_context(journal.opened(home, order.note))
            stack.callback(journal.clear, home, entry)
            _run(gateway, order, entry, result)
        except RemitError as error:
            result.failure = error.problem, error.remedy
        except (OSError, tarfile.TarError, KeyError, ValueError, OverflowError) as error:
            result.failure = f"The files could not be copied: {recordable(str(error))}", ""
        Path(order.folder, RESULT).write_text(json.dumps(msgspec.to_builtins(result)))
    return 125 if result.status is None else result.status


def _run(gateway: Gateway, order: Order, entry: journal.Entry, result: Result) -> None:
    name, run = order.note.sandbox, order.note.run
    script = partial(remote.request_for, gateway, name, run)
    sandbox_id = order.note.sandbox_id
    if not order.is_shared:
        spare = limits.OPENSHELL_START_SECONDS + limits.OPENSHELL_COPY_SECONDS
        sandbox_id = remote.create(
            gateway, name, run, order.compiled, order.image, order.seconds and order.seconds + spare
        )
        remote.confirm(gateway, name, sandbox_id, order.compiled)
    # The gateway logs the start of each command line. Arguments and variables may hold secrets, so they go as input.
    command = os.fsencode(order.script)
    pieces = (command[at : at + _PIECE] for at in range(0, len(command), _PIECE))
    remote.step(gateway, script(_MAKE.format(len(command))), "make a folder", pieces)
    with tempfile.TemporaryFile(dir=order.folder) as archive:
        sent = copying.pack(order.listed, archive)
        request = script(_UNPACK.format(archive.tell()))
        archive.seek(0)
        remote.step(gateway, request, "unpack the files", iter(partial(archive.read, 4 * _PIECE), b""))

    before = remote.confirm(gateway, name, sandbox_id, order.compiled)
    request = script(_AT_A_TERMINAL if order.has_terminal else _PIPED)
    if order.has_terminal:
        request.tty, (request.rows, request.cols) = True, _window()
    entry.save(is_uncertain=True)
    result.was_sent, sinks = True, (partial(wire.write_all, 1), partial(wire.write_all, 2))
    status = remote.execute(gateway, request, _keys() if order.has_terminal else _lines(), sinks, None)
    # Calls go by name, so only this shows whose status that was.
    after = gateway.read(name)
    if after.sandbox_id != sandbox_id:
        raise RemitError(f"The sandbox {name} was replaced as the command ran")
    result.status = status
    entry.save(is_uncertain=False)
    if (after.revision, after.digest) != (before.revision, before.digest):
        result.moved = f"The policy of {name} was changed while `{order.note.program}` ran."
    if any(mount.access == "write" for mount in order.mounts):
        result.dropped = _fetch(gateway, script(_PACK), order, sent)


def _fetch(gateway: Gateway, request: api.ExecSandboxRequest, order: Order, sent: dict[str, copying.Seen]) -> list[str]:
    with tempfile.TemporaryFile(dir=order.folder) as archive:

        def keep(data: bytes) -> None:
            if archive.tell() + len(data) > 2 * limits.OPENSHELL_COPY_BYTES:
                raise RemitError("Its files are too large")
            archive.write(data)

        remote.step(gateway, request, "pack the files", sink=keep)
        archive.seek(0)
        return copying.changes(archive, sent, order.mounts, Path(order.folder, CHANGES))


def _input() -> Iterator[bytes]:
    with contextlib.suppress(OSError):
        # The input may be someone else's, and set not to block.
        while select.select([0], [], []) and (chunk := os.read(0, _PIECE)):
            yield chunk


def _lines() -> Iterator[api.ExecSandboxInput]:
    for chunk in _input():
        yield api.ExecSandboxInput(stdin=base64.b64encode(chunk) + b"\n")
    yield api.ExecSandboxInput(stdin=b"\n")


def _keys() -> Iterator[api.ExecSandboxInput]:
    """The sandbox's terminal does the echoing, and turns keys into signals."""
    waiting: queue.SimpleQueue[api.ExecSandboxInput] = queue.SimpleQueue()

    def typed() -> None:
        for chunk in _input():
            waiting.put(api.ExecSandboxInput(stdin=chunk))

    def resized(*_: object) -> None:
        waiting.put(api.ExecSandboxInput(resize=dict(zip(("rows", "cols"), _window(), strict=True))))

    tty.setraw(0, termios.TCSANOW)
    signal.signal(signal.SIGWINCH, resized)
    wire.in_background(typed)
    return iter(waiting.get, None)


def _window() -> tuple[int, int]:
    rows, columns = struct.unpack("HH4x", fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8)))
    return rows, columns
