"""The first page: six questions, each with its answer."""

from datetime import timedelta

from fastapi import APIRouter, Request
from fastapi.responses import Response

from remit.console import charts, replies
from remit.console.abilities import standings
from remit.console.desk import AtDesk
from remit.console.pages.agents import TABS
from remit.console.pages.hosts import host_views
from remit.console.pages.security import changed_servers, open_findings
from remit.core import times
from remit.gate.holds import State
from remit.gate.index import Filter
from remit.hosts.registry import HOSTS

router = APIRouter()

_SHOWN = 5


@router.get("/")
def overview(request: Request, desk: AtDesk) -> Response:
    assets, authority, now = desk.inventory.assets, desk.authority, times.now()
    grants = [each for each in authority.agents_grants if not each.has_expired(now)]
    widest = min(grants, key=lambda each: (bool(each.project), bool(each.agent)), default=None)
    with desk.index() as index:
        chart = charts.activity(index, now - timedelta(days=13), now)
        tasks, behind = index.tasks(Filter(), _SHOWN), index.behind()
        callers = [each for each in index.agents() if each and each not in HOSTS]
    return replies.page(
        request,
        "overview.html",
        hosts=[each for each in host_views(desk) if each.is_present],
        callers=callers,
        others=[each for each in assets if each.kind in TABS["other"].kinds and each.kind != "unreadable"],
        skills=sorted((each for each in assets if each.kind == "skill"), key=lambda each: not each.findings),
        servers=[each for each in assets if each.kind == "mcp-server"],
        grant=widest,
        more_grants=len(grants) - 1,
        standings=[each for each in standings(widest.terms) if each.ability.brief] if widest else [],
        findings=sum(finding.severity == "high" for _, finding in open_findings(desk)),
        changed=len(changed_servers(desk)),
        uncertain=len(desk.holds(State.UNCERTAIN)),
        chart=chart,
        tasks=tasks,
        behind=behind,
    )
