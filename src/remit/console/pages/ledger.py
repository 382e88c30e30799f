"""Receipts, verifying and exporting the ledger, and what is kept for how long."""

import itertools
from collections.abc import Iterator
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request
from fastapi.responses import Response, StreamingResponse

from remit.authority.records import RawPermit, RawStore, Retention
from remit.console import replies
from remit.console.desk import AtDesk
from remit.console.forms import Text
from remit.console.rendering import ROWS
from remit.core import times
from remit.core.errors import RemitError
from remit.core.signing import Signer
from remit.gate import upkeep
from remit.gate.changes import KeepRaw, PermitRaw, Retain
from remit.gate.requests import task_of
from remit.ledger.chain import LedgerError

router = APIRouter(prefix="/audit")


_LINES_AT_ONCE = 500


def download(lines: Iterator[bytes], what: str) -> Response:
    """The first lines are read now, so that a damaged ledger gives a message and not a short file."""
    chunks = iter(lambda: b"".join(line + b"\n" for line in itertools.islice(lines, _LINES_AT_ONCE)), b"")
    name = f"remit-{what}-{times.now():%Y%m%d-%H%M%S}.jsonl"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(itertools.chain([next(chunks)], chunks), headers=headers, media_type="application/jsonl")


@router.get("/receipts")
def receipts(request: Request, desk: AtDesk, before: Annotated[int, Query(gt=0, le=2**62)] = 2**62) -> Response:
    with desk.gate() as gate:
        found = list(itertools.islice(gate.ledger.newest_first(before=before), ROWS + 1))
    older = found[ROWS - 1].id if len(found) > ROWS else None
    return replies.page(request, "audit/receipts.html", receipts=found[:ROWS], older=older, is_first=before == 2**62)


@router.get("/receipts/{number}")
def receipt(request: Request, desk: AtDesk, number: int) -> Response:
    with desk.gate() as gate:
        found = gate.ledger.get(number)
        try:
            sealed_by, problem = gate.ledger.verify_one(number), None
        except LedgerError as error:
            sealed_by, problem = None, error.problem
        piece = gate.raw.pieces([found]).get(found.id)
    text = msgspec.json.format(msgspec.json.encode(found)).decode()
    context = {"receipt": found, "task": task_of(found), "text": text, "piece": piece}
    return replies.page(request, "audit/receipt.html", sealed_by=sealed_by, problem=problem, **context)


@router.get("/ledger")
def ledger(request: Request, desk: AtDesk) -> Response:
    authority, now = desk.authority, times.now()
    with desk.gate() as gate:
        span, pieces = gate.ledger.span(), gate.raw.count()
        oldest = next(gate.ledger.several([span.pruned + 1]), None)
    return replies.page(
        request,
        "audit/ledger.html",
        span=span,
        oldest=oldest,
        public_key=Signer.load(desk.home.signing_key).public_key,
        retention=authority.latest(Retention, now),
        store=authority.latest(RawStore, now),
        permit=authority.latest(RawPermit, now),
        pieces=pieces,
    )


@router.post("/verify")
def verify(request: Request, desk: AtDesk) -> Response:
    try:
        return replies.part(request, "audit/verified.html", whole=desk.finish("verify"), error=None)
    except RemitError as error:
        return replies.part(request, "audit/verified.html", whole=None, error=error)


@router.get("/export")
def export(desk: AtDesk) -> Response:
    def lines() -> Iterator[bytes]:
        with upkeep.open_ledger(desk.home) as opened:
            yield from opened.export()

    return download(lines(), "ledger")


@router.post("/retention")
def retain(request: Request, desk: AtDesk, keep: Text) -> Response:
    duration = None if keep == "forever" else times.parse_duration(keep)
    desk.sign(Retain(duration))
    kept = f"for {times.spell(duration)}" if duration else "with no time limit"
    return replies.done(request, "", f"Receipts are kept {kept}.")


@router.post("/raw")
def keep_raw(request: Request, desk: AtDesk, keep: Text) -> Response:
    desk.sign(KeepRaw(None if keep == "off" else times.parse_duration(keep)))
    off, on = "The store is off, and its content and key are deleted.", "The store is on. Permit a task from its page."
    return replies.done(request, "", off if keep == "off" else on)


@router.post("/raw/permit")
def permit_raw(request: Request, desk: AtDesk, task: Text = "", duration: Text = "1h") -> Response:
    desk.sign(PermitRaw(task or None, times.parse_duration(duration)))
    return replies.done(request, "", "This task's content is kept from now on." if task else "The permit has ended.")
