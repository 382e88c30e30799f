"""The chat socket, in Symbiont's messages. Each turn is a job, so one that is held outlives the socket."""

import asyncio
import contextlib
import json
import uuid
from typing import Any

import msgspec
from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from msgspec import Struct

from remit.agents.results import Event
from remit.automation.store import BusyError, id_of
from remit.automation.work import OPEN, Job, NewJob, State, Work
from remit.core import limits
from remit.core.errors import RemitError, UsageError
from remit.service.http.access import Caller, bearer, door_of
from remit.service.http.replies import refusal

router = APIRouter()

_UNSENT = 10_000


class ChatSend(Struct, tag=True, tag_field="type"):
    id: str
    content: str
    agent: str | None = None


class Ping(Struct, tag=True, tag_field="type"):
    pass


@router.websocket("/ws/chat")
async def chat(socket: WebSocket) -> None:
    """A browser cannot set a header on a socket, so the key may be in `token`."""
    token = bearer(socket) or socket.query_params.get("token", "")
    try:
        await door_of(socket).admit(socket, token, "run")
    except RemitError as error:
        await socket.send_denial_response(refusal(error))
        return
    await socket.accept()
    with contextlib.suppress(WebSocketDisconnect):
        await _Conversation(socket, token).hold()


class _Conversation:
    def __init__(self, socket: WebSocket, token: str) -> None:
        self._socket, self._token, self._outbox = socket, token, asyncio.Queue[dict[str, Any]](_UNSENT)
        self._thread = socket.query_params.get("thread") or str(uuid.uuid4())
        self._turn: asyncio.Task[None] | None = None

    async def hold(self) -> None:
        writer = asyncio.create_task(self._write())
        try:
            while (message := await self._socket.receive())["type"] != "websocket.disconnect":
                await self._hear(message.get("text") or message.get("bytes") or "")
        finally:
            tasks = list(filter(None, (writer, self._turn)))
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _hear(self, text: str | bytes) -> None:
        request = None
        try:
            try:
                message = msgspec.json.decode(text, type=ChatSend | Ping)
            except (ValueError, RecursionError) as error:
                raise UsageError(f"That is not a ChatSend or a Ping: {error}") from None
            if isinstance(message, Ping):
                return self._say("Pong")
            request = message.id[: limits.NAME_CHARS]
            if self._turn and not self._turn.done():
                raise BusyError("The last message has not been answered yet")
            # A key may have been revoked since the socket was opened.
            caller = await door_of(self._socket).admit(self._socket, self._token, "run")
            self._turn = asyncio.create_task(self._answer(caller, request, self._job(caller, message)))
        except RemitError as error:
            self._complain(request, error)

    def _job(self, caller: Caller, message: ChatSend) -> NewJob:
        own = (each.name for each in caller.node.roster.agents.values() if caller.key.covers(each.name))
        name = caller.runnable(message.agent or self._socket.query_params.get("agent") or next(own, ""))
        thread = id_of("thread", caller.key.id, name, self._thread)
        work = Work(agent=name, trigger="socket", input=message.content, thread=thread, turns=limits.THREAD_TURNS)
        return NewJob(id_of("socket", thread, message.id), work, machine=caller.node.store.machine)

    async def _answer(self, caller: Caller, request: str, new: NewJob) -> None:
        node, said, told = caller.node, list[str](), set[str]()

        def listen(event: Event) -> None:
            if event.kind == "turn":
                said.clear()
            elif event.kind == "text":
                said.append(event.text)
                self._say("ChatChunk", request_id=request, content=event.text, done=False)
            elif call := event.call:
                about = {"request_id": request, "call_id": str(call.receipt)}
                decision = "deny" if call.status == "refused" else "allow"
                self._say("PolicyDecision", request_id=request, action=call.tool, decision=decision, reason=call.reason)
                self._say("ToolCallStarted", **about, tool_name=call.tool, arguments=call.what)
                self._say("ToolCallResult", **about, result=call.reason or call.status, is_error=call.status != "ran")

        node.worker.listeners[new.id] = listen
        try:
            await node.intake.submit(new)
            job = await node.wait(new.id, 1)
            while job.state in OPEN and not node.is_stopping:
                for held in await asyncio.to_thread(node.holds.pending, job=new.id):
                    if held.id not in told:
                        told.add(held.id)
                        about = {
                            "action": held.view.tool,
                            "reason": "; ".join(held.view.reasons),
                            "approval_id": held.id,
                        }
                        self._say("PolicyDecision", request_id=request, decision="hold", **about)
                job = await node.wait(new.id, 1, since=job.state)
            self._conclude(request, job, "".join(said))
        except RemitError as error:
            self._complain(request, error)
        finally:
            node.worker.listeners.pop(new.id, None)

    def _conclude(self, request: str, job: Job, streamed: str) -> None:
        if job.state is State.SUCCEEDED and job.result:
            rest = job.result.answer.removeprefix(streamed)
            self._say("ChatChunk", request_id=request, content=rest, done=True, job_id=job.id)
        else:
            problem = job.problem or "The server is stopping, and the job goes on later"
            self._say("Error", request_id=request, code=job.state.upper(), message=f"{problem}.", job_id=job.id)

    def _complain(self, request: str | None, error: RemitError) -> None:
        problem = json.loads(bytes(refusal(error).body))
        self._say("Error", request_id=request, code=problem["code"], message=problem["error"])

    def _say(self, kind: str, **fields: Any) -> None:
        # Whoever does not read is not waited for.
        with contextlib.suppress(asyncio.QueueFull):
            self._outbox.put_nowait({"type": kind, **fields})

    async def _write(self) -> None:
        while True:
            await self._socket.send_text(json.dumps(await self._outbox.get()))
