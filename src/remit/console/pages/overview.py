"""The first page: six questions, each with its answer."""

from datetime import timedelta
from typing import NamedTuple

from fastapi import APIRouter, Request
from fastapi.responses import Response

from remit.console import charts, replies
from remit.console.abilities import standings
from remit.console.desk import AtDesk
from remit.console.pages.agents import TABS
from remit.console.pages.hosts import HostView, host_views
from remit.console.pages.security import changed_servers, open_findings
from remit.console.words import listed
from remit.core import times
from remit.gate.holds import State
from remit.gate.index import Filter
from remit.hosts.registry import HOSTS

router = APIRouter()

_SHOWN = 5
_TO_AGENTS, _TO_GRANTS = ("/agents", "See the agents"), ("/permissions", "See the Grants")
_CAUSES = {
    "Needs attention": ("{} needs attention", _TO_AGENTS),
    "Not checked": ("{} has not been checked", _TO_AGENTS),
    "No Grant": ("{} has no Grant", ("/permissions/editor", "Write a Grant")),
    "Some projects only": ("{} has a Grant in some projects only", _TO_GRANTS),
    "Not enforced": ("The rules are not enforced for {}", _TO_GRANTS),
    "Partly enforced": ("The rules are not enforced everywhere for {}", _TO_GRANTS),
}


class Headline(NamedTuple):
    """`action` is the address and the label of what to do next."""

    title: str
    lead: str
    action: tuple[str, str] | None = None


def headline(hosts: list[HostView]) -> Headline:
    if not hosts:
        return Headline("No agent host was found", f"remit guards {listed([e.title for e in HOSTS.values()], 'and')}.")
    guarded = sum(each.state.tone == "good" for each in hosts)
    if guarded == len(hosts):
        who = {1: "Your agent is", 2: "Both of your agents are"}.get(guarded, f"All {guarded} of your agents are")
        return Headline(f"{who} guarded", "Each tool call is checked before it runs, and leaves a signed receipt.")
    some = f"{guarded} of your {len(hosts)} agents {'is' if guarded == 1 else 'are'} guarded"
    if (hooked := next((each for each in hosts if each.state.cause), None)) is None:
        lead = "Protecting a host adds hooks to its settings. You see the change first."
        return Headline(some if guarded else "Nothing is guarded yet", lead, ("/agents", "Protect an agent"))
    state, name = hooked.state, hooked.host.title
    if state.title == "Paused":
        return Headline("remit is paused", state.cause)
    title, action = _CAUSES[state.title]
    title = title.format(name)
    return Headline(some, f"{title}. {state.cause}", action) if guarded else Headline(title, state.cause, action)


@router.get("/")
def overview(request: Request, desk: AtDesk) -> Response:
    assets, authority, now = desk.inventory.assets, desk.authority, times.now()
    grants = [each for each in authority.agents_grants if not each.has_expired(now)]
    widest = min(grants, key=lambda each: (bool(each.project), bool(each.agent)), default=None)
    with desk.index() as index:
        chart = charts.activity(index, now - timedelta(days=13), now)
        tasks, behind = index.tasks(Filter(), _SHOWN), index.behind()
        callers = [each for each in index.agents() if each and each not in HOSTS]
    hosts = [each for each in host_views(desk) if each.is_present]
    return replies.page(
        request,
        "overview.html",
        hosts=hosts,
        headline=headline(hosts),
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
