"""How commands talk to the service."""

import contextlib
import os
import signal
import time

import msgspec

from remit.authority.records import Record
from remit.core.errors import REPAIR, RemitError
from remit.core.files import lock_holder
from remit.core.home import Home
from remit.gate.changes import Change
from remit.hosts import hook_client
from remit.service.messages import Ask, Reply, Request

_ANSWER_SECONDS = 5


def start(home: Home) -> None:
    home.require_set_up()
    try:
        hook_client.start_service(str(home.root))
    except hook_client.HookError as error:
        raise RemitError(f"remit cannot work, because {error}", REPAIR) from None


def apply(home: Home, change: Change) -> list[Record]:
    """Make a change of authority, starting the service if need be."""
    start(home)
    try:
        return _send(home, change).records
    except OSError as error:
        raise RemitError(f"The service did not answer: {error}", REPAIR) from None


def to_agent_side(home: Home, word: bytes, body: bytes) -> bytes:
    """Send one request to the agent's socket, starting the service if it is not running."""
    try:
        try:
            return hook_client.exchange(str(home.root), "agent", [word], body, _ANSWER_SECONDS * 4)
        except (FileNotFoundError, ConnectionRefusedError):
            start(home)
            return hook_client.exchange(str(home.root), "agent", [word], body, _ANSWER_SECONDS * 4)
    except OSError as error:
        raise RemitError(f"The service did not answer: {error}", REPAIR) from None


def ask(home: Home) -> Reply | None:
    """Return the service's account of itself, or None if it does not answer."""
    try:
        return _send(home, Ask())
    except OSError:
        return None


def running_pid(home: Home) -> int | None:
    return lock_holder(home.service_lock)


def stop(home: Home) -> bool:
    """Stop the service, even one that hangs, and say whether there was one."""
    pid = running_pid(home)
    for number in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + 2
        if pid and running_pid(home) == pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        while pid and running_pid(home) == pid and time.monotonic() < deadline:
            time.sleep(0.01)
    return pid is not None


def _send(home: Home, request: Request) -> Reply:
    answer = hook_client.exchange(str(home.root), "admin", [b"admin"], msgspec.json.encode(request), _ANSWER_SECONDS)
    reply = msgspec.json.decode(answer, type=Reply)
    if reply.problem:
        raise RemitError(reply.problem, reply.remedy)
    return reply
