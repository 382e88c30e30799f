"""Grants and what else is in force, permission facts, and revoking. Nothing here can widen several things at once."""

from collections import Counter
from typing import Annotated, NamedTuple, get_args

from fastapi import APIRouter, Form, Query, Request
from fastapi.responses import Response

from remit.authority.comparing import may_be_wider, successors
from remit.authority.intents import parse_intent
from remit.authority.records import Exemption, Grant, Intent
from remit.authority.store import Authority
from remit.authority.terms import parse_terms
from remit.console import replies, words
from remit.console.abilities import in_brief, standings
from remit.console.desk import AtDesk
from remit.console.forms import Text
from remit.console.rendering import paged
from remit.core import limits, times
from remit.core.calls import digest_of_value
from remit.core.errors import RemitError, UsageError
from remit.core.text import counted
from remit.discovery.assets import FactState
from remit.gate.changes import Revoke, Suspend
from remit.gate.summaries import reach

router = APIRouter(prefix="/permissions")

_Revocable = Grant | Exemption | Intent


class _Row(NamedTuple):
    record: _Revocable
    kind: str
    title: str
    detail: str


class _Ending(NamedTuple):
    """What revoking one record would lead to. If it `widens`, it can only be revoked by itself."""

    row: _Row
    consequence: str
    widens: bool = False


@router.get("")
def listing(request: Request, desk: AtDesk, page: int = 1) -> Response:
    authority, now = desk.authority, times.now()
    others: list[_Revocable] = [*authority.standing(Exemption)[::-1], *authority.standing(Intent)[::-1]]
    grants = sorted(authority.grants, key=lambda each: (bool(each.skill), bool(each.project), bool(each.agent)))
    shown = paged([*grants, *(each for each in others if not each.has_expired(now))], page)
    rows = list(map(_row, shown.items))
    return replies.page(request, "permissions/listing.html", records=shown, rows=rows, in_brief=in_brief)


@router.get("/grants/{name}")
def grant(request: Request, desk: AtDesk, name: str) -> Response:
    authority = desk.authority
    if not isinstance(record := authority.find(name), Grant):
        raise RemitError(f"{name} is not a Grant")
    terms = parse_terms(record.terms)
    return replies.page(
        request,
        "permissions/grant.html",
        grant=record,
        state=authority.state(record, times.now()),
        terms=terms,
        standings=standings(record.terms),
        rules=words.rule_lines(terms),
        others=words.other_lines(terms),
    )


@router.get("/facts")
def facts(request: Request, desk: AtDesk, state: FactState | None = None, page: int = 1) -> Response:
    every = [(asset, fact) for asset in desk.inventory.assets for fact in asset.facts]
    counts = Counter[str](fact.state for _, fact in every)
    shown = paged([pair for pair in every if state in (None, pair[1].state)], page)
    states = [(each, counts[each]) for each in get_args(FactState)]
    return replies.page(request, "permissions/facts.html", facts=shown, state=state, states=states)


@router.get("/revoke")
def show_revoke(request: Request, desk: AtDesk, ids: Annotated[list[str] | None, Query(alias="id")] = None) -> Response:
    endings = _endings(desk.authority, ids or [])
    blocked = [each for each in endings if each.widens and len(endings) > 1]
    rest = [each.row.record.id for each in endings if each not in blocked]
    context = {"endings": endings, "blocked": blocked, "rest": rest, "seen": _digest(endings)}
    return replies.page(request, "permissions/revoke.html", **context)


@router.post("/revoke")
def revoke(request: Request, desk: AtDesk, ids: Annotated[list[str], Form(alias="id")], seen: Text) -> Response:
    with desk.gate():
        endings = _endings(desk.authority, ids)
        if len(endings) > 1 and any(each.widens for each in endings):
            raise RemitError("Revoking these together would widen what an agent may do", "Revoke those one at a time.")
        if _digest(endings) != seen:
            raise RemitError("What is in force has changed since this page was shown", "Reload it.")
        for each in endings:
            desk.sign(Revoke(each.row.record.id))
    desk.look_again()
    return replies.done(
        request, "/permissions", f"Revoked {counted(len(endings), 'permission')}, from the next call on."
    )


@router.post("/resume")
def resume(request: Request, desk: AtDesk) -> Response:
    desk.sign(Suspend(None))
    return replies.done(request, "", "remit is enforcing again.")


def _row(record: _Revocable) -> _Row:
    if isinstance(record, Grant):
        return _Row(record, "Grant", words.scope_of(record), record.skill or record.project or f"From {record.origin}")
    if isinstance(record, Exemption):
        held = "; ".join(str(effect) for _, effect in record.held)
        return _Row(record, "Exception", held, f"Not held {reach(record)}")
    return _Row(record, "Intent", parse_intent(record.terms).purpose, record.project)


def _endings(authority: Authority, ids: list[str]) -> list[_Ending]:
    """The widest Grant comes first, so that it never stands in for a narrower one, even for a moment."""
    if not 0 < len(ids) <= limits.CONSOLE_REVOKED:
        raise UsageError(f"Choose between 1 and {limits.CONSOLE_REVOKED} things to revoke")
    records = []
    for record in {each.id: each for each in map(authority.find, ids)}.values():
        if not isinstance(record, _Revocable) or authority.state(record, times.now()) in ("revoked", "replaced"):
            raise RemitError(f"{record.id} is not a Grant, an exception or an Intent that is in force")
        records.append(record)
    records.sort(key=lambda each: (bool(each.project), bool(each.agent)) if isinstance(each, Grant) else (True, True))
    return [_ending(authority, each, {record.id for record in records}) for each in records]


def _ending(authority: Authority, record: _Revocable, revoked: set[str]) -> _Ending:
    row, now = _row(record), times.now()
    if isinstance(record, Exemption):
        return _Ending(row, "These effects will be held again.")
    if isinstance(record, Intent):
        return _Ending(row, "Every further call of its sessions will be denied.")
    if record.skill:
        return _Ending(row, "Once a session loads this Skill, its calls will be denied.")
    after = [each for each in successors(authority, record, revoked) if not each.has_expired(now)]
    if not after:
        return _Ending(row, "The calls that it covers will be denied.")
    widens = record.has_expired(now) or any(may_be_wider(each.terms, record.terms) for each in after)
    names = "; ".join(f"{each.id} ({words.scope_of(each)})" for each in after)
    return _Ending(row, f"{names} will apply in its place, and {'may allow' if widens else 'allows no'} more.", widens)


def _digest(endings: list[_Ending]) -> str:
    return digest_of_value([[each.row.record.id, each.consequence] for each in endings])
