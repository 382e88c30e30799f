"""The agent's socket. It can propose calls and report on them, and nothing else."""

import asyncio
import logging
import os

from remit.core.decisions import Verdict
from remit.core.errors import REPAIR, RemitError
from remit.gate.gate import Gate
from remit.gate.requests import CHECK_SESSION, Proposal, Unreadable
from remit.hosts.host import Finished, Host, Started
from remit.hosts.protection import Protection
from remit.service.framing import Connection

log = logging.getLogger(__name__)


class AgentSide:
    def __init__(self, gate: Gate, protections: dict[str, Protection]) -> None:
        self._gate = gate
        self._protections = protections
        self._waiting: list[tuple[Connection, Host, Proposal | Unreadable]] = []

    def handle(self, connection: Connection, words: list[str], body: bytes) -> None:
        match words:
            case ["ping"]:
                connection.reply(b"")
            case ["hook", name, event] if name in self._protections:
                self._hook(connection, self._protections[name], event, body)
            case _:
                connection.close()

    def _hook(self, connection: Connection, protection: Protection, installed_for: str, body: bytes) -> None:
        host = protection.host
        variables, _, payload = body.partition(b"\0\0")
        pairs = (pair.partition("=") for pair in os.fsdecode(variables).split("\0"))
        try:
            event = host.parse(payload, {name: value if equals else None for name, equals, value in pairs})
            match event:
                case Proposal():
                    if event.caller.session != CHECK_SESSION:
                        protection.note_called()
                    self._queue(connection, host, event)
                    return
                case Started():
                    self._gate.begin(event.caller)
                case Finished():
                    self._gate.observe(event.proposal, failed=event.failed)
        except RemitError as error:
            if installed_for == host.gating_event:
                self._queue(connection, host, Unreadable(host.name, error.problem))
                return
            log.warning("%s %s was not recorded: %s", host.name, installed_for, error)
        connection.reply(b"")

    def _queue(self, connection: Connection, host: Host, proposal: Proposal | Unreadable) -> None:
        """Calls that arrive while the last commit is being written share the next one."""
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self._decide)
        self._waiting.append((connection, host, proposal))

    def _decide(self) -> None:
        waiting, self._waiting = self._waiting, []
        try:
            answers = self._gate.decide([proposal for _, _, proposal in waiting])
        except Exception as error:  # Every hook must get a denial, whatever the cause.
            log.exception("Calls could not be recorded")
            for connection, host, _ in waiting:
                connection.reply(
                    host.denial(f"remit denied this call, because it failed ({type(error).__name__}). {REPAIR}")
                )
            return
        for (connection, host, _), answer in zip(waiting, answers, strict=True):
            connection.reply(host.render(answer))
            receipt = answer.receipt
            if answer.decision.verdict is not Verdict.ALLOW:
                log.info("receipt %d: %s %s [%s]", receipt.id, answer.verdict, receipt.tool or "", answer.decision.rule)
