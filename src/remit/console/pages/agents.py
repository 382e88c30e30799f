"""What discovery has found, how the things relate, and trying a model."""

from collections import Counter
from typing import Any, NamedTuple

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import Response

from remit.console import replies
from remit.console.desk import AtDesk, Desk
from remit.console.forms import Text
from remit.console.rendering import paged
from remit.core.errors import RemitError
from remit.core.redaction import recordable
from remit.discovery.assets import Scope, Search
from remit.discovery.connectors.hosts import setups
from remit.discovery.models import models_in
from remit.discovery.trials import attempt
from remit.skills import installed

router = APIRouter(prefix="/agents")


class Tab(NamedTuple):
    title: str
    kinds: tuple[str, ...]


TABS = {
    "skills": Tab("Skills", ("skill",)),
    "servers": Tab("MCP servers", ("mcp-server",)),
    "projects": Tab("Projects", ("project",)),
    "models": Tab("Models", ("model",)),
    "other": Tab(
        "Other",
        ("profile", "framework", "role", "process", "service", "container", "pod", "gateway", "unreadable"),
    ),
}


def tab_counts(desk: Desk) -> dict[str, Any]:
    counts = Counter[str](each.kind for each in desk.inventory.assets)
    tabs = [(f"/agents/{name}", tab.title, sum(counts[kind] for kind in tab.kinds)) for name, tab in TABS.items()]
    return {"tabs": [("/agents", "Hosts", counts["host"]), *tabs], "looked_at": desk.inventory.time}


@router.post("/look-again")
def look_again(request: Request, desk: AtDesk) -> Response:
    desk.look_again()
    return replies.done(request, "", "The list is up to date.")


@router.post("/models/test")
def try_model(request: Request, desk: AtDesk, asset: Text) -> Response:
    """The address and the key come from the host's settings as they are now, and never from the page."""
    wanted = next((each for each in desk.inventory.assets if each.id == asset and each.kind == "model"), None)
    for setup in setups(Search(Scope(), desk.environment)) if wanted else ():
        for model in models_in(setup.host.name, setup.settings, setup.environment):
            if wanted and (str(setup.path), recordable(model.name)) == (wanted.path, wanted.name):
                trial = attempt(model, setup.host.name, setup.path.parent, setup.environment)
                return replies.part(request, "agents/trial.html", trial=trial)
    raise RemitError("No host names that model any more", "Look again.")


@router.get("/assets/{name}")
def asset(request: Request, desk: AtDesk, name: str, page: int = 1) -> Response:
    by_id = {each.id: each for each in desk.inventory.assets}
    if (found := by_id.get(name)) is None:
        raise RemitError("That was not there when remit last looked", "Go back to Agents.")
    used = sorted((each for each in by_id.values() if name in each.used_by), key=lambda each: each.kind)
    copy = installed.copy_in(desk.authority, found.path) if found.kind == "skill" else None
    tab = next(((f"/agents/{key}", each.title) for key, each in TABS.items() if found.kind in each.kinds), None)
    context = {"asset": found, "by_id": by_id, "used": paged(used, page), "copy": copy}
    return replies.page(request, "agents/asset.html", back=tab or ("/agents", "Agents"), **context)


@router.get("/{tab}")
def listing(request: Request, desk: AtDesk, tab: str, q: str = "", page: int = 1) -> Response:
    if tab not in TABS:
        raise HTTPException(404)
    assets, wanted = desk.inventory.assets, q.strip().casefold()
    chosen = [each for each in assets if each.kind in TABS[tab].kinds]
    fitting = [each for each in chosen if wanted in each.name.casefold() or wanted in each.path.casefold()]
    fitting.sort(key=lambda each: (all(finding.accepted for finding in each.findings), each.name.casefold()))
    context = {"tab": tab, "title": TABS[tab].title, "q": q, "has_any": bool(chosen), "assets": paged(fitting, page)}
    by_id = {each.id: each for each in assets}
    return replies.page(request, "agents/listing.html", by_id=by_id, **context, **tab_counts(desk))
