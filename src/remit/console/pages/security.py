"""What needs a person's judgement: findings, pinned tools that changed, and uncertain reservations."""

from typing import Annotated, NamedTuple, get_args

from fastapi import APIRouter, Form, Request
from fastapi.responses import Response

from remit.authority.records import Acceptance
from remit.console import replies
from remit.console.desk import AtDesk, Desk
from remit.console.forms import Box, Text
from remit.console.rendering import ROWS, paged
from remit.core import times
from remit.core.errors import RemitError
from remit.core.text import counted
from remit.discovery.assets import Asset, Finding, Severity
from remit.gate.changes import AcceptFinding, Revoke, Settle
from remit.gate.holds import State
from remit.mcp import pins, seen
from remit.skills.installed import accepted_findings

router = APIRouter(prefix="/security")


class Server(NamedTuple):
    """`faults` are the tools that are withheld for their signatures."""

    name: str
    changes: list[pins.Change]
    faults: dict[str, str]

    @property
    def digest(self) -> str:
        return pins.digest_of_changes(self.changes)


def open_findings(desk: Desk) -> list[tuple[Asset, Finding]]:
    """An acceptance is looked up now, so a finding comes back the moment that it expires."""
    accepted = accepted_findings(desk.authority)
    found = [(asset, each) for asset in desk.inventory.assets for each in asset.findings if each.id not in accepted]
    return sorted(found, key=lambda pair: get_args(Severity).index(pair[1].severity))


def changed_servers(desk: Desk) -> list[Server]:
    authority, offers = desk.authority, ((name, seen.load(desk.home, name)) for name in seen.servers(desk.home))
    servers = (Server(name, pins.changes(authority, name, offered), offered.faults) for name, offered in offers)
    return [each for each in servers if each.changes or each.faults]


@router.get("")
def security(request: Request, desk: AtDesk, page: int = 1) -> Response:
    known = {each.id: (asset, each) for asset in desk.inventory.assets for each in asset.findings}
    standing = [each for each in desk.authority.standing(Acceptance) if not each.has_expired(times.now())]
    uncertain = desk.holds(State.UNCERTAIN)
    with desk.gate() as gate:
        receipts = {each.id: each for each in gate.ledger.several(hold.id for hold in uncertain[:ROWS])}
    return replies.page(
        request,
        "security.html",
        findings=paged(open_findings(desk), page),
        accepted=[(each, known.get(each.finding)) for each in standing[::-1]],
        servers=changed_servers(desk),
        uncertain=[(hold, receipts.get(hold.id)) for hold in uncertain[:ROWS]],
        uncertain_count=len(uncertain),
    )


@router.post("/accept")
def accept(request: Request, desk: AtDesk, finding: Text, reason: Text, expires: Text) -> Response:
    duration = times.parse_duration(expires)
    desk.sign(AcceptFinding(finding, reason, times.now() + duration))
    desk.look_again()
    return replies.done(request, "", f"The finding is accepted for {times.spell(duration)}.")


@router.post("/reopen")
def reopen(request: Request, desk: AtDesk, acceptance: Text) -> Response:
    if not isinstance(desk.authority.find(acceptance), Acceptance):
        raise RemitError(f"{acceptance} is not an acceptance")
    desk.sign(Revoke(acceptance))
    desk.look_again()
    return replies.done(request, "", "The acceptance has ended.")


@router.post("/pins")
def accept_changes(request: Request, desk: AtDesk, server: Text, digest: Text) -> Response:
    found = next((each for each in changed_servers(desk) if each.name == server and each.digest == digest), None)
    if found is None:
        raise RemitError("The server's tools have changed again since this page was shown", "Reload it.")
    pins.accept(server, found.changes, desk.sign)
    return replies.done(request, "", f"Accepted {counted(len(found.changes), 'change')} to {server}.")


@router.post("/settle")
def settle(request: Request, desk: AtDesk, hold: Annotated[int, Form()], ran: Box) -> Response:
    desk.sign(Settle(hold, ran))
    return replies.done(request, "", f"Hold {hold} is settled: it {'ran' if ran else 'did not run'}.")
