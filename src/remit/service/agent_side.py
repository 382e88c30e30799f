"""The agent's socket. It can propose calls and report on them, and nothing else."""

import asyncio
import logging
import os
from dataclasses import replace

from remit.core import limits
from remit.core.calls import parse_object
from remit.core.decisions import Verdict
from remit.core.errors import REPAIR, RemitError
from remit.gate.gate import Gate
from remit.gate.requests import CHECK_SESSION, Answer, Proposal, Report, Unreadable
from remit.gate.sessions import note_lost_result
from remit.hosts import hook_client, managed
from remit.hosts.host import Event, Host, Overheard, Prompted, Started
from remit.hosts.protection import Protection
from remit.provenance.screening import without_secrets
from remit.service import broker
from remit.service.framing import Connection
from remit.service.notifications import Notifier

_MANAGED_SESSIONS = 4096

log = logging.getLogger(__name__)


class AgentSide:
    def __init__(self, gate: Gate, protections: dict[str, Protection]) -> None:
        self._gate = gate
        self._protections = protections
        self._notify = Notifier()
        self._waiting: list[tuple[Connection, Host, Proposal | Unreadable]] = []
        self._managed: dict[tuple[str, str], None] = {}

    def handle(self, connection: Connection, words: list[str], body: bytes) -> None:
        try:
            match words:
                case ["ping"]:
                    connection.reply(b"")
                case ["hook", name, event, *options] if name in self._protections:
                    self._hook(connection, self._protections[name], event, options, body)
                case ["hold", number] if number.isdecimal():
                    connection.reply(self._gate.hold_state(int(number)).encode())
                case ["broker"]:
                    connection.reply(broker.handle(self._gate, body, self._notify))
                case _:
                    connection.close()
        except Exception:  # Whatever the cause, the caller must learn that it got no answer.
            log.exception("A request failed")
            connection.close()

    def _hook(
        self, connection: Connection, protection: Protection, installed_for: str, options: list[str], body: bytes
    ) -> None:
        host = protection.host
        variables, _, payload = body.partition(b"\0\0")
        pairs = (pair.partition("=") for pair in os.fsdecode(variables).split("\0"))
        try:
            event = host.parse(payload, {name: value if equals else None for name, equals, value in pairs})
            event = None if self._is_double(protection, event) else event
            match event:
                case Proposal():
                    if event.caller.session != CHECK_SESSION:
                        protection.note_called()
                    self._queue(connection, host, _as_installed(event, options))
                    return
                case Started():
                    self._gate.begin(event.caller, has_history=event.has_history)
                case Prompted():
                    self._gate.hear(event.caller, event.prompt, host.skill_in_prompt(event))
                case Overheard():
                    self._gate.overhear(event.caller, "a message from someone other than the user")
                case Report() if secrets := self._gate.observe(event):
                    response = parse_object(payload, "The hook's input").get("tool_response")
                    connection.reply(host.replacement(without_secrets(response, secrets)) if response else b"")
                    return
        except RemitError as error:
            if installed_for == host.gating_event:
                self._queue(connection, host, Unreadable(host.name, error.problem))
                return
            if installed_for in host.result_events:
                note_lost_result(self._gate.home)
            log.warning("%s %s was not recorded: %s", host.name, installed_for, error)
        connection.reply(b"")

    def _is_double(self, protection: Protection, event: Event) -> bool:
        """Whether this comes from the user's own hook, in a session that the managed one reports too.

        A host may ignore its managed settings, so the user's hook gives way only once the other has been heard.
        """
        if event is None:
            return False
        caller = (event.proposal if isinstance(event, Report) else event).caller
        if caller.session == CHECK_SESSION:
            return False
        if managed.VARIABLE not in caller.environment:
            return (caller.agent, caller.session) in self._managed and protection.has_managed_hook
        self._managed[caller.agent, caller.session] = None
        if len(self._managed) > _MANAGED_SESSIONS:
            del self._managed[next(iter(self._managed))]
        return False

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
            connection.reply(_preface(answer) + host.render(answer))
            receipt = answer.receipt
            if answer.decision.verdict is not Verdict.ALLOW:
                log.info("receipt %d: %s %s [%s]", receipt.id, answer.verdict, receipt.tool or "", answer.decision.rule)
                self._notify(answer)


def _as_installed(proposal: Proposal, options: list[str]) -> Proposal:
    """Apply what the hook's command line says: who answers holds, how long it waits, and which hold it waited on."""
    match options:
        case [approvals, wait, *resumes] if all(word.isdecimal() for word in (wait, *resumes)):
            return replace(
                proposal,
                approvals="inbox" if approvals == "inbox" else proposal.approvals,
                wait=min(int(wait), limits.WAIT_SECONDS),
                resumes=int(resumes[0]) if resumes else None,
            )
    return proposal


def _preface(answer: Answer) -> bytes:
    return b"%s%d\n" % (hook_client.PENDING, answer.receipt.hold or 0) if answer.waits_in_inbox else b""
