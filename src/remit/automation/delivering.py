"""Takes a result to its destinations. Each sending is a call that the gate judges, and that has a receipt."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

import httpx2
import msgspec

from remit.agents import gating, journal
from remit.agents.results import EndedError, Termination
from remit.agents.run import Actor, Run
from remit.agents.tools.base import Done, Ready
from remit.automation import destinations as to
from remit.automation.chat.lines import Lines, screened
from remit.automation.chat.platform import Place
from remit.automation.chat.slack import post_to_webhook
from remit.automation.mail import MailServer, send_mail
from remit.automation.roster import Roster
from remit.automation.sending import patiently, send
from remit.automation.store import id_of
from remit.automation.work import Report, Work
from remit.core import limits, times
from remit.core.calls import digest_of_value, freeze
from remit.core.decisions import Decision, Verdict, unjudged
from remit.core.effects import Kind
from remit.core.errors import CutShortError, RemitError
from remit.core.labels import Sensitivity
from remit.core.text import visible
from remit.effects.contracts import Contract
from remit.gate.reserving import Reserved
from remit.policy.cedar import Question

_Sending = Callable[[], Awaitable[None]]
_TRIES = 4


class KeepConfidential:
    """What only a local model may see does not leave the machine unless a person says so."""

    def judge(self, question: Question) -> list[Decision]:
        leaving = tuple(each for each in question.effects if each.kind in (Kind.MESSAGE, Kind.SEND))
        if question.context.get("data_label") == Sensitivity.PUBLIC or not leaving:
            return []
        reason = "The run read confidential data, and this would send its answer elsewhere"
        return [Decision(Verdict.HOLD, "label.confidential", reason, "Ask the user to approve it.", leaving)]


class Courier:
    def __init__(self, roster: Roster, lines: Lines, client: httpx2.AsyncClient, work: Work, report: Report) -> None:
        self._roster, self._lines, self._client = roster, lines, client
        self._delivery, self._report, self._agent = work.delivery, report, work.agent

    async def deliver(self, run: Run, actor: Actor) -> str:
        results = run.journal.results if run.journal else {}
        failures, delivered = list[str](), list[str]()
        for position, destination in enumerate(self._delivery.channels):
            try:
                for part, ready in enumerate(self._calls(position, destination)):
                    with journal.at(f"{position}.{part}") as place:
                        if place not in results:
                            record = (await gating.carry_out(run, actor, ready)).record
                            results[place] = journal.Result(record.reason, record.status != "ran")
                    if results[place].is_error:
                        raise _UndeliveredError(results[place].text.rstrip("."))
                delivered.append(destination.title)
            except RemitError as error:
                if not isinstance(error, _UndeliveredError):
                    gating.refused(run, actor, f"deliver_{destination.kind}", unjudged("delivery", error.problem, ""))
                failures.append(f"{destination.title}: {str(error).rstrip('.')}")
                if self._delivery.fail_fast:
                    break
        done = f"Delivered to {', '.join(delivered)}" * bool(delivered)
        if failures:
            raise EndedError(Termination.ERROR, f"It was not delivered to {'; '.join(failures)}", done)
        return done

    def _calls(self, position: int, where: to.Destination) -> Iterator[Ready]:
        report, key = self._report, id_of("sending", self._report.job, position)
        ready = partial(self._ready, where)
        match where:
            case to.Stdout():
                yield ready(report.text, Contract(result="own"), self._print)
            case to.LogFile():
                path = os.path.realpath(self._roster.project.root / os.path.expanduser(where.path))
                line = json.dumps(self._fields()) + "\n"
                contract = Contract(result="own", fixed={path: "write"})
                yield ready(report.text, contract, partial(asyncio.to_thread, _append, path, line))
            case to.Webhook():
                yield ready(report.text, _posting(where.url), partial(self._post, where, key), where.retry_count + 1)
            case to.SlackWebhook():
                text = screened(self._roster, "slack", report.text)
                post = partial(post_to_webhook, self._client, where.webhook_url, where.channel or "", text)
                yield ready(text, _posting(where.webhook_url), post)
            case to.Email():
                server = self._mail_server(where)
                contract = Contract(effects=(Kind.MESSAGE,), result="own", steering={"to": "email"})
                yield ready(report.text, contract, partial(self._mail, server, where, key))
            case to.Chat():
                channel, platform = self._lines.open(self._roster, where.adapter_name)
                text, size = screened(self._roster, channel.platform, report.text), platform.most_chars
                place = Place(where.channel_id, where.thread_id or "", where.server)
                for part in _parts(text, size):
                    yield ready(part, _posting(platform.address(place)), partial(platform.post, place, part))

    def _ready(
        self, where: to.Destination, text: str, contract: Contract, sending: _Sending, tries: int = _TRIES
    ) -> Ready:
        # An address can be a secret, so an approval is bound to its digest.
        arguments = {"to": where.title, "destination": digest_of_value(msgspec.to_builtins(where)), "text": text}
        call = freeze(f"deliver_{where.kind}", arguments)

        async def dispatch(reserved: Reserved) -> Done:
            reserved.spend(call)
            try:
                await patiently(sending, tries)
            except CutShortError as error:
                return Done(str(error), failed=True, was_cut_short=True)
            return Done("Delivered")

        return Ready(call, contract, dispatch, action=f"deliver::{where.kind}", is_ordered=True)

    def _fields(self) -> dict[str, str]:
        report = self._report
        about = {"job_id": report.job, "name": report.name, "agent": self._agent, "status": report.status}
        return about | {"text": report.text, "timestamp": times.now().isoformat(timespec="seconds")}

    async def _print(self) -> None:
        lines = (f"[{self._report.name}] {line}" for line in self._report.text.split("\n"))
        print("\n".join(map(visible, lines)), flush=True)

    async def _post(self, where: to.Webhook, key: str) -> None:
        headers = where.headers | {"Idempotency-Key": key}
        options: dict[str, Any] = {"json": self._fields(), "headers": headers, "timeout": where.timeout_secs}
        status = (await send(self._client, where.title, where.method, where.url, **options)).status_code
        if status >= 500:
            raise CutShortError(f"{where.title} answered {status}")
        if status >= 300:
            raise RemitError(f"{where.title} answered {status}")

    def _mail_server(self, where: to.Email) -> MailServer:
        own = self._roster.settings.mail
        self._roster.check_delivery(to.Delivery((where,)))
        if where.smtp_host and (where.smtp_host, where.smtp_port) != (own.host, own.port):
            return MailServer(where.smtp_host, where.smtp_port)
        return MailServer(own.host, own.port, own.username, self._roster.secret(own.password))

    async def _mail(self, server: MailServer, where: to.Email, key: str) -> None:
        subject, sender = where.subject_template, where.sender or self._roster.settings.mail.sender
        for name, value in (("name", self._report.name), ("status", self._report.status), ("agent", self._agent)):
            subject = subject.replace(f"{{{name}}}", value)
        await send_mail(server, sender, where.to, subject, self._report.text, key)


class _UndeliveredError(RemitError):
    """The gate already has a receipt of it."""


def _posting(url: str) -> Contract:
    return Contract(effects=(Kind.MESSAGE,), result="own", fixed={to.origin_of(url): "post"})


def _parts(text: str, size: int) -> list[str]:
    most, cut = size * limits.CHAT_PARTS, "\n[The rest is left out.]"
    text = text if len(text) <= most else text[: most - len(cut)] + cut
    return [text[start : start + size] for start in range(0, len(text), size)] or ["(No answer.)"]


def _append(path: str, line: str) -> None:
    if os.path.realpath(path) != path:
        raise RemitError("A link has been put in its path since the call was allowed")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    with open(os.open(path, flags, 0o600), "wb") as file:
        file.write(line.encode())
        file.flush()
        os.fsync(file)
