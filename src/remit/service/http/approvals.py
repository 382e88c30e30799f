"""The holds of jobs. An approval names the digest of the call that was read."""

import asyncio
from datetime import datetime
from functools import partial
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from remit.automation.holds import Answer, Held
from remit.core import limits
from remit.core.text import shorten
from remit.service.http.access import Approver, Caller, Reader
from remit.service.http.replies import Json, moment

router = APIRouter(prefix="/approvals", tags=["approvals"])
_REASON_CHARS = 120


class Snapshot(BaseModel):
    tool: str
    arguments: dict[str, Any]


class Approval(BaseModel):
    id: str
    agent_id: str
    agent: str
    job_id: str
    kind: str
    summary: str
    reason: str
    digest: str
    context_snapshot: Snapshot
    created_at: datetime
    expires_at: datetime
    status: str


class Approving(BaseModel):
    digest: str
    reason: str | None = None


class Denying(BaseModel):
    reason: str | None = None


@router.get("", response_model=list[Approval])
def list_approvals(caller: Reader) -> Json:
    """Those that are waiting, on every worker."""
    return Json([_shown(caller, each) for each in caller.node.holds.pending(caller.key.agents, most=limits.API_PAGE)])


@router.get("/{hold}", response_model=Approval)
def get_approval(caller: Reader, hold: str) -> Json:
    return Json(_shown(caller, _own(caller, hold)))


@router.post("/{hold}/approve", response_model=Approval)
async def approve(caller: Approver, hold: str, body: Approving) -> Json:
    """The call is judged again before it runs, and runs once."""
    return await _answer(caller, hold, body.digest, body.reason)


@router.post("/{hold}/deny", response_model=Approval)
async def deny(caller: Approver, hold: str, body: Denying | None = None) -> Json:
    return await _answer(caller, hold, None, body.reason if body else None)


async def _answer(caller: Caller, hold: str, digest: str | None, reason: str | None) -> Json:
    def answer() -> Json:
        held = _own(caller, hold)
        word = "denied" if digest is None else "approved"
        # A long reason must not push the key's name out of the receipt.
        why = f" ({shorten(reason, _REASON_CHARS)})" if reason else ""
        record = partial(caller.record, "answer", held.id, f"The hold of job {held.job} was {word}{why}")
        caller.node.holds.answer(held, Answer(digest, "api"), record)
        return get_approval(caller, hold)

    answered = await asyncio.to_thread(answer)
    caller.node.nudge()
    return answered


def _own(caller: Caller, hold: str) -> Held:
    held = caller.node.holds.get(hold)
    caller.check(held.agent, "hold")
    return held


def _shown(caller: Caller, held: Held) -> dict[str, Any]:
    """Not as a model, since arguments may hold lone surrogates, and an approver must see them."""
    agent, view = caller.node.roster.agents.get(held.agent), held.view
    return {
        "id": held.id,
        "agent_id": agent.id if agent else "",
        "agent": held.agent,
        "job_id": held.job,
        "kind": "tool_call",
        "summary": f"{view.tool}: {view.summary}".removesuffix(": "),
        "reason": "; ".join(view.reasons),
        "digest": view.digest,
        "context_snapshot": {"tool": view.tool, "arguments": view.arguments},
        "created_at": moment(held.created).isoformat(),
        "expires_at": moment(held.expires).isoformat(),
        "status": held.status,
    }
