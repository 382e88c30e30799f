"""Messages to agents, and what agents that run elsewhere report."""

import asyncio
import json
import uuid
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from remit.agents.identity.credentials import Identities
from remit.automation import messaging
from remit.automation.inboxes import Letter
from remit.automation.registry import Happening, Reported
from remit.automation.store import NotFoundError
from remit.core import limits, times
from remit.core.calls import digest_of
from remit.core.errors import ForgedError, RemitError
from remit.gate.vault import MONTH
from remit.service.http.access import Caller, Runner, Sender, door_of
from remit.service.http.agents import AgentState
from remit.service.http.replies import ForbiddenError, TooLargeError

router = APIRouter(tags=["messages"])

_Text = Annotated[str, Field(max_length=limits.PROMPT_CHARS)]
_Short = Annotated[str, Field(min_length=1, max_length=limits.NAME_CHARS)]
_EVENTS = 100
_EVENT_CHARS = 8 * limits.KIB


class Sending(BaseModel):
    sender: _Short
    payload: _Text
    ttl_seconds: Annotated[int, Field(ge=1, le=MONTH)] | None = None
    topic: _Short | None = None
    agentpin_jwt: str | None = None


class MessageStatus(BaseModel):
    message_id: str
    status: str


class Envelope(BaseModel):
    """`proof` is how `sender` was checked: `agentpin`, `signature`, `key`, or not at all."""

    message_id: str
    sender: str
    recipient: str
    topic: str | None
    payload: str
    message_type: str
    timestamp_secs: int
    ttl_seconds: int
    proof: str | None


class Messages(BaseModel):
    messages: list[Envelope]


class Heartbeat(BaseModel):
    state: AgentState
    metadata: Annotated[dict[_Short, _Short], Field(max_length=64)] | None = None
    last_result: _Text | None = None
    agentpin_jwt: str | None = None


class Pushed(BaseModel):
    event_type: Literal["RunStarted", "RunCompleted", "RunFailed"]
    payload: Any = None
    agentpin_jwt: str | None = None


class Noted(BaseModel):
    status: str = "ok"


class PeerMessage(BaseModel):
    public_key: str
    signature: str
    message: str


@router.post("/agents/{agent}/messages")
def send_message(caller: Sender, agent: str, body: Sending) -> MessageStatus:
    """Leave a message in an agent's inbox. A key for some agents can send only as one of them."""
    node, recipient = caller.node, caller.node.roster.find(agent)
    try:
        sender = node.roster.find(body.sender).name
    except NotFoundError:
        sender = body.sender
    if not caller.key.covers(sender):
        raise ForbiddenError("This key cannot send as that agent")
    proof = "agentpin" if _is_proven(caller, sender, body.agentpin_jwt) else "key" if caller.key.agents else None
    letter = Letter(str(uuid.uuid4()), body.sender, body.payload, body.ttl_seconds or 300, body.topic, proof)
    with node.store.writing() as tx:
        node.inboxes.put(tx, recipient.name, letter)
        caller.record(
            "message", recipient.name, f"{sender} left {recipient.name} the message {digest_of(body.payload)}"
        )
    return MessageStatus(message_id=letter.id, status="pending")


@router.get("/agents/{agent}/messages")
def receive_messages(caller: Runner, agent: str) -> Messages:
    """Take the messages that are waiting. Each is given once."""
    own = caller.agent(agent)
    return Messages(
        messages=[
            Envelope(
                **{name: getattr(letter, name) for name in ("sender", "topic", "payload", "ttl_seconds", "proof")},
                message_id=letter.id,
                recipient=own.id,
                message_type="publish" if letter.topic else "direct",
                timestamp_secs=int(came),
            )
            for letter, came in caller.node.inboxes.take(own.name)
        ]
    )


@router.get("/messages/{message}/status")
def message_status(caller: Sender, message: UUID) -> MessageStatus:
    """Whoever sent it knows its id, whichever agent it was for."""
    return MessageStatus(message_id=str(message), status=caller.node.inboxes.status(str(message)))


@router.post("/agents/{agent}/heartbeat")
def heartbeat(caller: Runner, agent: str, body: Heartbeat) -> Noted:
    return _note(caller, agent, body)


@router.post("/agents/{agent}/events")
def push_event(caller: Runner, agent: str, body: Pushed) -> Noted:
    if len(json.dumps(body.payload)) > _EVENT_CHARS:
        raise TooLargeError(f"An event's payload is {_EVENT_CHARS:,} characters at most")
    return _note(caller, agent, body)


@router.post(messaging.ROUTE.removeprefix("/api/v1"))
async def peer_message(request: Request, body: PeerMessage) -> MessageStatus:
    """From another instance. Its signature stands in place of a key."""
    door, signed = door_of(request), messaging.Signed(body.public_key, body.signature, body.message)
    try:
        name = await asyncio.to_thread(messaging.receive, door.node, door.node.roster, signed)
    except ForgedError as error:
        raise door.turn_away(request, error) from None
    return MessageStatus(message_id=name, status="pending")


def _note(caller: Caller, agent: str, body: Heartbeat | Pushed) -> Noted:
    own, reports = caller.agent(agent), caller.node.registry.reports
    _is_proven(caller, own.name, body.agentpin_jwt)
    with caller.node.store.writing() as tx:
        report = reports.get(tx, own.id, to_change=True) or Reported()
        report.heard_at = times.now()
        if isinstance(body, Pushed):
            payload = json.loads(json.dumps(body.payload, ensure_ascii=False).encode(errors="replace"))
            report.events = [*report.events, Happening(body.event_type, payload, report.heard_at)][-_EVENTS:]
        else:
            report.state, report.metadata = body.state, body.metadata or report.metadata
            report.last_result = body.last_result or report.last_result
        reports.put(tx, own.id, report)
    return Noted()


def _is_proven(caller: Caller, agent: str, credential: str | None) -> bool:
    """A credential that is given must hold."""
    if credential is None:
        return False
    node, settings = caller.node, caller.node.roster.settings.agentpin
    if not settings.domain:
        raise ForbiddenError("AgentPin is off here, so a credential cannot be checked")
    try:
        identity = Identities(node.home, node.root, settings).verify(credential, settings.domain)
    except RemitError as error:
        raise ForbiddenError(error.problem) from None
    # Anyone can have a domain, and an agent of any name in it.
    if agent != identity.urn and (identity.domain, identity.name) != (settings.domain.lower(), agent):
        raise ForbiddenError("The credential is for another agent")
    return True
