"""The list of tasks, and the page of one."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from fastapi.responses import Response

from remit.authority.records import RawPermit, RawStore
from remit.console import charts, replies, timeline
from remit.console.desk import AtDesk
from remit.console.pages.ledger import download
from remit.console.rendering import ROWS
from remit.core import limits, times
from remit.core.decisions import Verdict
from remit.core.errors import RemitError, UsageError
from remit.core.signing import Signer
from remit.gate import tasks, upkeep
from remit.gate.index import Filter, Index, Task
from remit.gate.requests import task_of
from remit.ledger.exports import extract

router = APIRouter(prefix="/audit")

_Name = Annotated[str, Query(alias="id")]
_Number = Annotated[int, Query(ge=0, lt=2**62)]
_Period = Literal["", "24h", "7d", "30d", "dates"]

_STEPS = 100
_CHART_DAYS = timedelta(days=29)


@router.get("")
def listing(
    request: Request,
    desk: AtDesk,
    period: _Period = "",
    start: str = "",
    end: str = "",
    agent: str = "",
    verdict: Verdict | Literal[""] = "",
    q: str = "",
    before: str = "",
) -> Response:
    now = times.now()
    since = None if period in ("", "dates") else now - times.parse_duration(period)
    since, until = (_day(start, 0), _day(end, 1)) if period == "dates" else (since, None)
    if since and until and since >= until:
        raise UsageError("The first day is after the last")
    wanted = Filter(since, until, agent or None, verdict or None, sought=q.strip() or None)
    with desk.index() as index:
        found = index.tasks(wanted, ROWS + 1, _position(before))
        chart = charts.activity(index, since or (until or now) - _CHART_DAYS, until or now, wanted.agent)
        agents, behind = index.agents(), index.behind()
    last = found[ROWS - 1] if len(found) > ROWS else None
    return replies.page(
        request,
        "audit/tasks.html",
        tasks=found[:ROWS],
        older=last and f"{last.ended.timestamp()!r}_{last.last}",
        is_first=not before,
        is_filtered=wanted != Filter(),
        chart=chart,
        agents=agents,
        behind=behind,
    )


@router.get("/task")
def task(
    request: Request,
    desk: AtDesk,
    name: _Name,
    only: Literal["", "hold", "deny", "redact"] = "",
    after: _Number = 0,
    before: _Number = 0,
) -> Response:
    now, authority = times.now(), desk.authority
    with desk.gate() as gate:
        tasks.look_again(gate, name)
        with desk.index() as index:
            found, mark = _find(index, name), only or None
            receipts = list(index.receipts(found, mark, after=after, before=before or None, count=_STEPS))
            ends = (receipts[0].id, receipts[-1].id) if receipts else (0, found.last)
            has_earlier = any(index.receipts(found, mark, before=ends[0], count=1))
            has_later = any(index.receipts(found, mark, after=ends[1], count=1))
            most = limits.CONSOLE_TRACED_RECEIPTS
            traced = list(index.receipts(found, "traced", before=found.last + 1, count=most))
            latest = [each for each in index.receipts(found, before=found.last + 1, count=_STEPS) if each.mode]
        pieces, pruned = gate.raw.pieces(receipts), gate.ledger.span().pruned
    permit = authority.latest(RawPermit, now)
    return replies.page(
        request,
        "audit/task.html",
        task=found,
        only=only,
        steps=timeline.steps(receipts),
        earlier=has_earlier and ends[0],
        later=has_later and ends[1],
        trace=timeline.trace(traced),
        is_trace_cut=len(traced) == most,
        latest=latest[-1] if latest else None,
        is_pruned=found.first <= pruned,
        pieces=pieces,
        store=authority.latest(RawStore, now),
        permit=permit if permit and permit.task == found.id else None,
    )


@router.get("/task/export")
def export(desk: AtDesk, name: _Name) -> Response:
    with desk.index() as index:
        found = _find(index, name)
        numbers = index.numbers(found)

    def lines() -> Iterator[bytes]:
        with upkeep.open_ledger(desk.home) as ledger:
            own = (each for each in ledger.several(numbers) if task_of(each) == found.id)
            yield from extract(own, Signer.load(desk.home.signing_key))

    return download(lines(), "task")


def _find(index: Index, name: str) -> Task:
    if found := index.task(name):
        return found
    remedy = "The ledger is still being read, so try again shortly." if index.behind() else "It may have been pruned."
    raise RemitError(f"There is no task {name}", remedy)


def _day(text: str, later: int) -> datetime | None:
    try:
        day = date.fromisoformat(text) if text else None
    except ValueError:
        raise UsageError(f"{text} is not a day", "Write it like 2026-03-31.") from None
    if day is None:
        return None
    # No receipt is outside these, and near the calendar's ends the arithmetic would fail.
    within = min(max(day, date(1971, 1, 1)), date(9000, 1, 1))
    return datetime.combine(within + timedelta(days=later), time()).astimezone()


def _position(before: str) -> tuple[float, int] | None:
    ended, _, last = before.partition("_")
    try:
        return (float(ended), min(abs(int(last)), 2**62)) if before else None
    except ValueError:
        raise UsageError("That is not a place in the list") from None
