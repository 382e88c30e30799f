"""The two ways to reach the gate: in this process, or through the service. Both say the same things to it."""

import atexit
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from remit.authority.records import Record
from remit.authority.terms import profile_text
from remit.core import limits
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.gate import upkeep
from remit.gate.admin import Admin
from remit.gate.changes import Change, Issue
from remit.gate.gate import Gate
from remit.service import broker, client
from remit.service.notifications import Notifier

_lock = threading.RLock()
_gates: dict[Path, Gate] = {}
_notify = Notifier()


class Link:
    def __init__(self, home: Home, *, service: bool) -> None:
        self.home, self._service = home, service

    def say(self, message: broker.Message) -> broker.Reply:
        body = broker.encode(message)
        if len(body) > limits.REQUEST_BYTES:
            raise RemitError(f"The call is larger than {limits.REQUEST_BYTES // limits.MIB} MiB")
        if self._service:
            answer = client.to_agent_side(self.home, b"broker", body)
        else:
            with self._gate() as gate:
                answer = broker.handle(gate, body, _notify)
        reply = msgspec.convert(json.loads(answer), broker.Reply)
        if reply.problem:
            raise RemitError(reply.problem, reply.remedy)
        return reply

    def apply(self, change: Change) -> list[Record]:
        if self._service:
            return client.apply(self.home, change)
        with self._gate() as gate:
            return Admin(gate, "python-api").apply(change)

    def prepare(self, agent: str, project: str) -> None:
        """On first use, make the state folder and give the agent a Grant from the `agent` profile."""
        if self._service and self.home.agent_socket.exists() and not self.home.is_set_up:
            return  # This is a sandbox, which sees only the agent's side.
        with upkeep.first_use_lock(self.home):
            with self._gate() as gate:
                is_new = not gate.authority.current().has_ever_covered(agent, project)
            if is_new:
                self.apply(Issue(profile_text("agent"), "agent", agent))

    @contextmanager
    def _gate(self) -> Iterator[Gate]:
        with _lock:
            if self.home.root not in _gates:
                _gates[self.home.root] = Gate(self.home)
            yield _gates[self.home.root]


@atexit.register
def _close_gates() -> None:
    with _lock:
        for gate in _gates.values():
            gate.close()


def _before_fork() -> None:
    """SQLite's locks do not survive being carried into a child. A gate opens its files again when it is next used."""
    _lock.acquire()
    _close_gates()


def _in_child() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(before=_before_fork, after_in_parent=lambda: _lock.release(), after_in_child=_in_child)
