"""The right to run one call, once. Whatever runs a call takes one of these, and only the gate's answer makes one."""

import threading
from typing import Any, final

from remit.core.calls import Call
from remit.core.errors import RemitError
from remit.gate.gate import Gate
from remit.gate.requests import Answer, Proposal, Report

_FROM_THE_GATE = object()


@final
class Reserved:
    def __init__(self, proposal: Proposal, answer: Answer, origin: object) -> None:
        if origin is not _FROM_THE_GATE:
            raise TypeError("Only `reserve` makes a reservation")
        self._proposal, self.answer, self._unspent = proposal, answer, threading.Lock()

    def spend(self, call: Call) -> Proposal:
        """Return what was allowed, if that is `call` and it has not been run."""
        if call.digest != self._proposal.call.digest or not self._unspent.acquire(blocking=False):
            raise RemitError("The reservation is for another call, or has been used")
        return self._proposal

    def report(self, result: Any, *, failed: bool) -> Report:
        return Report(self._proposal, result, failed, self.answer.receipt.id)


def reserve(gate: Gate, proposal: Proposal) -> Reserved | Answer:
    """Return a reservation, whose receipt is on disk, or else the answer that holds or denies the call."""
    [answer] = gate.decide([proposal])
    return Reserved(proposal, answer, _FROM_THE_GATE) if answer.verdict.lets_it_run else answer
