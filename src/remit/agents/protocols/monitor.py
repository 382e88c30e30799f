"""Follows one run of a protocol.

A message moves its sender's machine at once, and waits in a queue until its recipient's machine is ready for it. So
replies from different agents may come in any order. Projection has shown that each will be wanted.
"""

import threading
import time
from collections import defaultdict, deque
from typing import Literal

from remit.agents.protocols.steps import Protocol, ProtocolError, State
from remit.core import limits
from remit.core.text import visible

__all__ = ["Monitor", "ProtocolError"]


class Monitor:
    """Threads may share one."""

    def __init__(self, protocol: Protocol, seconds: float) -> None:
        self._machines, self._seconds = protocol.machines, seconds
        self._deadline = time.monotonic() + seconds
        self._at = {role: states[0] for role, states in protocol.machines.items()}
        self._queues = defaultdict[tuple[str, str], deque[str]](deque)
        self._lock = threading.RLock()

    @property
    def state(self) -> Literal["running", "complete", "aborted"]:
        with self._lock:
            if all(each.may_end for each in self._at.values()):
                return "complete"
            return "running" if time.monotonic() < self._deadline else "aborted"

    def expected(self, sender: str, recipient: str) -> list[str]:
        """Return the labels that `sender` may send to `recipient` now."""
        with self._lock:
            at = self._at.get(sender)
            if at is None or self.state != "running" or at.peer != recipient or not self._can_send(sender, at):
                return []
            return list(at.moves)

    def awaited(self) -> str:
        """Describe every message that could come next."""
        with self._lock:
            return "; ".join(
                f"`{role} -> {at.peer}: {' or '.join(at.moves)}`"
                for role, at in self._at.items()
                if self._can_send(role, at)
            )

    def check(self, sender: str, recipient: str, label: str | None) -> str:
        """Return the message's label, which may be left out if only one is possible. Nothing changes."""
        with self._lock:
            labels = self.expected(sender, recipient)
            if label in labels or (label is None and len(labels) == 1):
                return label or labels[0]
            if self.state == "aborted":
                problem = f"The protocol was aborted, since it was not complete after {self._seconds:g} seconds"
                raise ProtocolError(problem, "Run it again, or raise its `timeout_seconds`.")
            message = visible(f"{sender} -> {recipient}{'' if label is None else f': {label}'}"[: limits.NAME_CHARS])
            if self.state == "complete":
                raise ProtocolError(f"The protocol is complete, and does not allow `{message}`", "Send nothing more.")
            if labels and label is None:
                raise ProtocolError(f"`{message}` needs a label", f"Use one of: {', '.join(labels)}.")
            raise ProtocolError(f"The protocol does not allow `{message}` now", f"It expects {self.awaited()}.")

    def advance(self, sender: str, recipient: str, label: str | None) -> None:
        """Count a message as sent. It is checked again, since another thread may have moved on."""
        with self._lock:
            label = self.check(sender, recipient, label)
            self._queues[sender, recipient].append(label)
            self._move(sender, label)
            for role in (sender, recipient):
                while not (at := self._at[role]).sends and (queue := self._queues[at.peer, role]):
                    self._move(role, queue.popleft())

    def _can_send(self, role: str, at: State) -> bool:
        return at.sends and len(self._queues[role, at.peer]) < limits.PROTOCOL_STEPS

    def _move(self, role: str, label: str) -> None:
        self._at[role] = self._machines[role][self._at[role].moves[label]]
