"""Messages between agents that do not share a run: within an instance, or signed, to another.

A message starts a job for its recipient, and is an outsider's text there.
"""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import httpx2
import msgspec
from msgspec import Struct

from remit.agents.tools.base import Done, Ready, Tool, schema_of, texts_of
from remit.automation.inboxes import Letter
from remit.automation.instance import Instance
from remit.automation.roster import Listed, Roster
from remit.automation.sending import patiently, send
from remit.automation.signatures import is_recent
from remit.automation.store import NotFoundError, id_of
from remit.automation.work import NewJob, Work
from remit.core import limits
from remit.core.calls import digest_of, freeze
from remit.core.effects import Kind
from remit.core.errors import CutShortError, ForgedError, RemitError
from remit.core.formats import refuse_newer
from remit.core.labels import Label, Sensitivity
from remit.core.signing import Domain, is_signed
from remit.effects.contracts import Contract
from remit.gate.reserving import Reserved
from remit.gate.vault import DAY
from remit.tools.arguments import RefusedValueError

TOOL = "send_message"
ROUTE = "/api/v1/peer-messages"


class Message(Struct, frozen=True):
    """`audience` is the public key of the instance that it is for, so that no other will take it."""

    format: Literal["remit-peer-message/1"]
    id: str
    sent: float
    audience: str
    sender: str
    recipient: str
    sensitivity: Sensitivity
    hops: int
    content: str


class Signed(Struct, frozen=True):
    """`message` is the JSON text that was signed."""

    public_key: str
    signature: str
    message: str


def receive(instance: Instance, roster: Roster, signed: Signed) -> str:
    """Take in a peer's message, and return its id. One that comes again changes nothing."""
    peers, body = roster.settings.peers.items(), signed.message.encode(errors="replace")
    name, peer = next((each for each in peers if each[1].public_key.lower() == signed.public_key), ("", None))
    if peer is None or not is_signed(signed.public_key, Domain.MESSAGE, body, signed.signature):
        raise ForgedError("The message is not signed by a peer")
    refuse_newer(body, "The message", ForgedError)
    try:
        message = msgspec.json.decode(body, type=Message)
    except ValueError:
        raise ForgedError("The message is not in form") from None
    if message.audience != instance.store.signer.public_key or not is_recent(message.sent):
        raise ForgedError("The message is for another instance, or is not recent")
    if message.recipient not in peer.accepts:
        raise NotFoundError("There is no such agent for this peer")
    job, sender = id_of("message", signed.public_key, message.id), f"{message.sender[: limits.NAME_CHARS]}@{name}"
    _hand_over(instance, roster, job, sender, roster.find(message.recipient), message)
    return job


def _hand_over(instance: Instance, roster: Roster, name: str, sender: str, to: Listed, message: Message) -> None:
    if not 0 < message.hops <= limits.MESSAGE_HOPS:
        raise RemitError(f"A message may lead to another only {limits.MESSAGE_HOPS} times over")
    if to.is_elsewhere and message.sensitivity is not Sensitivity.PUBLIC:
        raise RemitError(f"{to.name} runs elsewhere, where nothing keeps confidential data from a remote model")
    text, outsider = f"A message from the agent {sender}:\n\n{message.content}", f"a message from {sender}"
    work = Work(agent=to.name, trigger="message", input=text, outsider=outsider, attempts=3, hops=message.hops)
    with instance.store.writing() as tx:
        instance.jobs.require_room(tx, roster.settings.up.queue_limit)
        instance.record("api", "message", to.name, f"{sender} sent {to.name} the message {digest_of(message.content)}")
        if to.is_elsewhere:
            instance.inboxes.put(tx, to.name, Letter(name, sender, message.content, DAY, proof="signature"))
        else:
            instance.jobs.add(tx, NewJob(name, msgspec.structs.replace(work, label=Label(message.sensitivity))))
    instance.queue.wake()


class Messenger:
    """The tool by which one job sends messages."""

    def __init__(self, instance: Instance, roster: Roster, client: httpx2.AsyncClient, job: str, work: Work) -> None:
        self._instance, self._roster, self._client, self._job, self._work = instance, roster, client, job, work
        peers = (f"{agent}@{name}" for name, peer in roster.settings.peers.items() for agent in peer.agents)
        self._recipients = [*(name for name in roster.agents if name != work.agent), *peers]
        self._schema = schema_of({"to": "The agent", "message": "All that it needs, since it sees nothing else"})
        self._schema["properties"]["to"]["enum"] = self._recipients
        self._sent = 0

    def tool(self) -> Tool:
        runtime = self._roster.runtime(self._work.surface)
        is_permitted = runtime.policies.permits(TOOL) and runtime.project.definition(self._work.agent).rules.may_allow(
            TOOL
        )
        about = "Send another agent a message, which it works on later. No answer comes back to this run."
        return Tool(TOOL, about, self._schema, self._prepare, is_offered=bool(is_permitted and self._recipients))

    def _prepare(self, given: Mapping[str, Any]) -> Ready:
        arguments = texts_of(self._schema, given)
        if arguments["to"] not in self._recipients:
            raise RefusedValueError(f"`to`: it is not one of: {', '.join(self._recipients)}")
        if len(arguments["message"]) > limits.PROMPT_CHARS:
            raise RefusedValueError(f"`message`: it is longer than {limits.PROMPT_CHARS:,} characters")
        if self._work.hops >= limits.MESSAGE_HOPS or self._sent >= limits.MESSAGES_FROM_A_RUN:
            raise RemitError("No more messages may follow from this one", "Answer without sending one.")
        self._sent += 1
        agent, _, name = arguments["to"].partition("@")
        call, peer = freeze(TOOL, arguments), self._roster.settings.peers.get(name)
        # To an agent that runs here, it is like a delegation: nothing leaves, and its labels go with it.
        effects = (Kind.MESSAGE,) if peer or self._roster.find(agent).is_elsewhere else ()
        contract = Contract(effects=effects, result="own", fixed={peer.url: "post"} if peer else {})

        async def dispatch(reserved: Reserved) -> Done:
            label = Sensitivity(reserved.spend(call).context["data_label"])
            key, audience = id_of(self._job, reserved.answer.receipt.id), peer.public_key.lower() if peer else ""
            names, hops = (self._work.agent, agent), self._work.hops + 1
            message = Message("remit-peer-message/1", key, 0, audience, *names, label, hops, arguments["message"])
            try:
                await (patiently(partial(self._post, name, peer.url, message)) if peer else self._keep(message))
            except CutShortError as error:
                return Done(str(error), failed=True, was_cut_short=True)
            return Done("It was sent.")

        return Ready(call, contract, dispatch)

    async def _keep(self, message: Message) -> None:
        to = self._roster.find(message.recipient)
        runtime, parts = self._roster.runtime(self._work.surface), (message.id, message.sender, to, message)
        await runtime.in_thread(lambda _: _hand_over(self._instance, self._roster, *parts))

    async def _post(self, name: str, url: str, message: Message) -> None:
        body, signer = (
            msgspec.json.encode(msgspec.structs.replace(message, sent=time.time())),
            self._instance.store.signer,
        )
        signed = msgspec.to_builtins(Signed(signer.public_key, signer.sign(Domain.MESSAGE, body), body.decode()))
        status = (await send(self._client, name, "POST", url.rstrip("/") + ROUTE, json=signed)).status_code
        if status >= 300:
            raise (CutShortError if status >= 500 else RemitError)(f"The peer {name} answered {status}")
