"""Held calls: the live list, the whole of one, and the answer."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse, Response, StreamingResponse

from remit.authority.judge import SIGN_IN_RULE
from remit.console import replies
from remit.console.desk import AtDesk, Desk
from remit.console.edits import edits_in
from remit.console.forms import Text
from remit.console.rendering import ROWS, as_texts
from remit.core.errors import RemitError
from remit.gate.approvals import refusal_to_answer
from remit.gate.changes import Approve, Refuse
from remit.gate.holds import State
from remit.gate.requests import task_of
from remit.lifecycle import protecting

router = APIRouter()

_POLL_SECONDS = 0.25
_RECENT = 8


@router.get("/inbox")
def inbox(request: Request, desk: AtDesk) -> Response:
    if pending := desk.holds(State.PENDING):
        return RedirectResponse(f"/inbox/{pending[0].id}", 303)
    hosts = (each for each in protecting.every_host(desk.home, desk.environment) if each.installed_in)
    asking = [each.host for each in hosts if each.host.can_ask and each.answering.approvals == "host"]
    return replies.page(request, "inbox/inbox.html", hold=None, asking=asking, **_queue(desk, None))


@router.get("/inbox/queue")
def queue(request: Request, desk: AtDesk, shown: int | None = None) -> Response:
    return replies.part(request, "inbox/queue.html", **_queue(desk, shown))


@router.get("/inbox/{number}")
def held_call(request: Request, desk: AtDesk, number: int) -> Response:
    with desk.gate() as gate, gate.vault.reading():
        hold = gate.holds.require(number)
        receipt, call = gate.ledger.get(hold.id), gate.holds.request(hold)
    arguments = call.arguments
    return replies.page(
        request,
        "inbox/inbox.html",
        hold=hold,
        receipt=receipt,
        task=task_of(receipt),
        cwd=call.cwd,
        arguments=as_texts(arguments),
        # Once it has been answered, the file is no longer what the call would have changed.
        edits=list(edits_in(arguments, call.cwd, receipt)) if hold.state is State.PENDING else [],
        is_once_only=any(each.rule == SIGN_IN_RULE for each in receipt.refusals),
        outcome=None if hold.state is State.PENDING else refusal_to_answer(hold),
        **_queue(desk, number),
    )


@router.post("/inbox/{number}")
def answer(
    request: Request,
    desk: AtDesk,
    number: int,
    digest: Text,
    choice: Annotated[Literal["once", "session", "deny"], Form()],
) -> Response:
    if choice == "deny":
        desk.sign(Refuse(number))
        return replies.done(request, "/inbox", f"Denied hold {number}.")
    desk.sign(Approve(number, digest, "session" if choice == "session" else None))
    more = " Its effects will not be held again in that session." * (choice == "session")
    late = "If the agent has stopped waiting, tell it to retry the same call before the hold expires."
    return replies.done(request, "/inbox", f"Approved hold {number}, to run once. {late}{more}")


@router.get("/events")
async def events(request: Request, desk: AtDesk) -> Response:
    """Send the ids of the pending holds whenever they change, until the session ends."""

    async def stream() -> AsyncIterator[str]:
        told = None
        yield "retry: 1000\n\n"
        while not desk.is_closing and desk.sign_in.session(request.state.session.token):
            with contextlib.suppress(RemitError):
                pending = [hold.id for hold in await run_in_threadpool(desk.holds, State.PENDING)]
                if pending != told:
                    told = pending
                    yield f"data: {json.dumps(pending)}\n\n"
            await asyncio.sleep(_POLL_SECONDS)

    return StreamingResponse(stream(), media_type="text/event-stream")


def _queue(desk: Desk, shown: int | None) -> dict[str, Any]:
    every = desk.holds(*State)
    pending = [hold for hold in every if hold.state is State.PENDING]
    recent = [hold for hold in reversed(every) if hold.state is not State.PENDING][:_RECENT]
    with desk.gate() as gate:
        receipts = {each.id: each for each in gate.ledger.several(hold.id for hold in (*pending[:ROWS], *recent))}
    more = max(0, len(pending) - ROWS)
    return {"pending": pending[:ROWS], "more": more, "recent": recent, "receipts": receipts, "shown": shown}
