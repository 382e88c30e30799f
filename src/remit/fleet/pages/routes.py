"""Adds the pages, their forms and their files to the application."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse

import remit
from remit import console
from remit.automation.store import NotFoundError
from remit.console.replies import Area
from remit.core import limits, times
from remit.core.errors import RemitError
from remit.fleet.control.actions import audit, every_action, exporting, holds
from remit.fleet.control.identity import Identity
from remit.fleet.control.plane import Plane, Row
from remit.fleet.pages.forms import submit
from remit.fleet.pages.sign_in import SignIn
from remit.fleet.pages.site import Site, Visit, explained, render
from remit.fleet.pages.views import VIEWS, View

# Each is shown only to those who have its permission.
_AREAS = {
    Area("overview", "Overview", "/", "o"): "read",
    Area("inbox", "Inbox", "/inbox", "i"): "approve",
    Area("assets", "Assets", "/assets", "a"): "read",
    Area("permissions", "Permissions", "/policies", "p"): "read",
    Area("changes", "Changes", "/changes", "c"): "read",
    Area("security", "Security", "/security", "s"): "read",
    Area("devices", "Devices", "/devices", "d"): "read",
    Area("environments", "Environments", "/environments", "e"): "read",
    Area("audit", "Audit", "/audit", "u"): "audit",
    Area("users", "Users", "/users", "r"): "users",
}
_STATIC = {
    path.name: path for each in (console.__file__, __file__) for path in Path(each).with_name("static").iterdir()
}


def mount(app: FastAPI, plane: Plane, identity: Identity) -> None:
    SignIn(site := Site(app, plane, identity)).mount()
    site.open_route("GET", "/static/{name}", _static)
    site.route("GET", "/audit/export", _export)
    for path, view in VIEWS.items():
        site.route("GET", path, partial(_page, view))
    for action in (each for each in every_action() if each.method != "GET"):
        site.route("POST", f"/do/{action.function.__name__}", partial(submit, action))
    site.answer_unknown_paths()


def _page(view: View, visit: Visit) -> Response:
    who, query = visit.session.who, visit.query
    frame: Row = {"version": remit.__version__, "key": visit.session.key, "news": (), "waiting": 0, "now": times.now()}
    frame |= {"me": {"name": who.name, "subject": who.subject, "tenant": who.tenant, "roles": ()}, "areas": []}
    frame["day"] = lambda ahead: (times.now() + timedelta(days=ahead)).date()
    frame |= {"path": visit.request.url.path, "is_first": query.pop("after", None) is None, "query": query}
    try:
        me = visit.ask(audit.me)
        may = me["permissions"]
        frame |= {"me": me, "may": may, "areas": [each for each, needed in _AREAS.items() if needed in may]}
        frame["waiting"] = len(visit.ask(holds.list_holds)["items"]) if "approve" in may else 0
        return render(f"{view.__name__}.html", **frame, **view(visit))
    except RemitError as error:
        status, problem, remedy = explained(error)
        return render("problem.html", status, **frame, problem=problem, remedy=remedy, is_refused=status == 403)


def _export(visit: Visit) -> Response:
    """A person gets every page in one file. If one fails the download does, so that none is ever short."""
    page = partial(visit.listed, exporting.export_ocsf, limit=limits.FLEET_EXPORT)

    def whole(part: Response) -> Iterator[bytes | memoryview]:
        yield part.body
        while part.headers[exporting.TRUNCATED] == "true":
            yield (part := page(after=part.headers[exporting.NEXT])).body

    headers = {"Content-Disposition": 'attachment; filename="remit-ocsf.ndjson"'}
    return StreamingResponse(whole(page()), headers=headers, media_type=exporting.NDJSON)


async def _static(request: Request) -> Response:
    if (path := _STATIC.get(request.path_params["name"])) is None:
        raise NotFoundError("There is no such file")
    return FileResponse(path, headers={"Cache-Control": "max-age=60"})
