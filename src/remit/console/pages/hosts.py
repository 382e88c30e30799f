"""Hosts: how far each is guarded, and protecting, checking and unprotecting one."""

from collections import Counter
from pathlib import Path
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Form, Request
from fastapi.responses import Response

from remit.authority.records import Grant
from remit.authority.store import Authority
from remit.authority.terms import parse_terms
from remit.console import replies
from remit.console.desk import CHANNEL, AtDesk, Desk
from remit.console.forms import Text
from remit.console.pages.agents import tab_counts
from remit.core import times
from remit.core.calls import digest_of_value
from remit.core.decisions import Mode
from remit.core.errors import RemitError
from remit.discovery.assets import Asset
from remit.gate import upkeep
from remit.gate.requests import Approvals
from remit.hosts import launcher
from remit.hosts.host import Host
from remit.hosts.protection import HostStatus, Protection
from remit.lifecycle import protecting
from remit.lifecycle.protecting import Plan

router = APIRouter(prefix="/agents")


class State(NamedTuple):
    """`cause` says why a host that has hooks is not guarded."""

    tone: str
    title: str
    cause: str = ""


class HostView(NamedTuple):
    """`grant` is the host's Grant for every project, and `project_grants` come before it in theirs."""

    host: Host
    status: HostStatus
    is_installed: bool
    grant: Grant | None
    project_grants: list[Grant]
    is_paused: bool
    asset: Asset | None
    uses: Counter[str]

    @property
    def is_present(self) -> bool:
        return self.status.found or self.status.configured or self.is_installed

    @property
    def state(self) -> State:
        """Only a hook that was seen to block, under Grants that are all enforced, is guarded."""
        if not (self.status.configured or self.is_installed):
            return State("warn", "Not guarded")
        if self.status.problems:
            return State("bad", "Needs attention", "Its hooks have a problem, so its calls may not be checked.")
        if self.is_paused:
            return State("warn", "Paused", "Until the pause ends, only tampering is stopped.")
        if self.grant is None or self.grant.has_expired(times.now()):
            if self.project_grants:
                return State("warn", "Some projects only", "Its calls are denied outside the projects with a Grant.")
            return State("bad", "No Grant", "No Grant is in force for it, so its calls are denied.")
        if not _is_enforced(self.grant):
            return State("warn", "Not enforced", "Its Grant only warns or records, so what it forbids still runs.")
        if lax := [each.project for each in self.project_grants if not _is_enforced(each)]:
            return State("warn", "Partly enforced", f"Its Grant for {lax[0]} only warns or records.")
        if not self.status.shown_to_block:
            return State("warn", "Not checked", "Its hook has not yet been seen to refuse a test call.")
        return State("good", "Guarded")


def host_views(desk: Desk) -> list[HostView]:
    """Nothing here depends on the folder in which the console was started."""
    assets = desk.inventory.assets
    by_name = {each.name: each for each in assets if each.kind == "host"}
    try:
        authority = desk.authority
    except RemitError:
        authority = Authority([])
    views, now = [], times.now()
    projects = sorted({each.project for each in authority.agents_grants if each.project})
    for protection in protecting.every_host(desk.home, desk.environment):
        host, asset = protection.host, by_name.get(protection.host.name)
        uses = Counter[str](each.kind for each in assets if asset and asset.id in each.used_by)
        grant, narrower = authority.grant_for(host.name, ""), (authority.grant_for(host.name, e) for e in projects)
        own = [each for each in narrower if each and each.project and not each.has_expired(now)]
        status, is_paused = protection.status(Path("/")), bool(authority.pauses(now))
        views.append(HostView(host, status, bool(protection.installed_in), grant, own, is_paused, asset, uses))
    return views


@router.get("")
def hosts(request: Request, desk: AtDesk) -> Response:
    return replies.page(request, "agents/hosts.html", hosts=host_views(desk), **tab_counts(desk))


@router.get("/hosts/{name}/protect")
def show_protect(request: Request, desk: AtDesk, name: str, approvals: Approvals | None = None) -> Response:
    plan = _to_protect(desk, name, approvals)
    grant = desk.authority.grant_of_scope(None, None)
    standing = grant if grant and not grant.has_expired(times.now()) else None
    return replies.page(request, "agents/protect.html", plan=plan, seen=_digest(plan), grant=standing, adding=True)


@router.post("/hosts/{name}/protect")
def protect(request: Request, desk: AtDesk, name: str, seen: Text, approvals: Annotated[Approvals, Form()]) -> Response:
    launcher.refuse_throwaway_environment()
    plan = _as_seen(_to_protect(desk, name, approvals), seen)
    upkeep.set_up(desk.home)
    protecting.ensure_grant(desk.home, desk.sign)
    protecting.install(desk.home, [plan], CHANNEL)
    return _proved(request, desk, plan.protection, "is protected from its next session on")


@router.post("/hosts/{name}/check")
def check(request: Request, desk: AtDesk, name: str) -> Response:
    return _proved(request, desk, desk.protection(name), "passed the check")


@router.get("/hosts/{name}/unprotect")
def show_unprotect(request: Request, desk: AtDesk, name: str) -> Response:
    [plan] = protecting.plan([desk.protection(name)], Protection.without_hooks)
    return replies.page(request, "agents/protect.html", plan=plan, seen=_digest(plan), adding=False)


@router.post("/hosts/{name}/unprotect")
def unprotect(request: Request, desk: AtDesk, name: str, seen: Text) -> Response:
    plan = _as_seen(protecting.plan([desk.protection(name)], Protection.without_hooks)[0], seen)
    protecting.uninstall(desk.home, [plan], CHANNEL)
    desk.look_again()
    title = plan.protection.host.title
    if protecting.is_protected(plan.protection, desk.project):
        return replies.done(
            request, "/agents", f"{title} still has remit's plugin. Uninstall that in the host.", "warn"
        )
    return replies.done(request, "/agents", f"{title} is no longer protected.")


def _is_enforced(grant: Grant) -> bool:
    return parse_terms(grant.terms).mode is Mode.BLOCK


def _to_protect(desk: Desk, name: str, approvals: Approvals | None) -> Plan:
    protection = desk.protection(name)
    protection.answering = protecting.answering(protection.answering, approvals, None)
    return protecting.plan([protection], Protection.with_hooks)[0]


def _digest(plan: Plan) -> str:
    return digest_of_value(plan.diff)


def _as_seen(plan: Plan, seen: str) -> Plan:
    if _digest(plan) != seen:
        raise RemitError("The host's settings have changed since this page was shown", "Reload it.")
    return plan


def _proved(request: Request, desk: Desk, protection: Protection, outcome: str) -> Response:
    proof, title = protecting.prove(protection, desk.project), protection.host.title
    desk.look_again()
    if proof.problems:
        return replies.done(request, "/agents", f"{title} is not protected yet. {' '.join(proof.problems)}", "bad")
    return replies.done(request, "/agents", f"{title} {outcome}: its hook refused a test call, as it should.")
