"""The three things that a route can answer with: a page, a part of one, or where to go now that it is done."""

import contextlib
import re
from typing import Any, NamedTuple

from fastapi import Request
from fastapi.responses import HTMLResponse, JSONResponse, Response

import remit
from remit.console.desk import Desk
from remit.console.rendering import render
from remit.core import times
from remit.core.errors import RemitError
from remit.core.home import users_home
from remit.gate.holds import State


class Area(NamedTuple):
    """`key` is what follows `g` to go there."""

    name: str
    title: str
    path: str
    key: str


_AREAS = (
    Area("overview", "Overview", "/", "o"),
    Area("agents", "Agents", "/agents", "a"),
    Area("permissions", "Permissions", "/permissions", "p"),
    Area("security", "Security", "/security", "s"),
    Area("audit", "Audit", "/audit", "u"),
    Area("inbox", "Inbox", "/inbox", "i"),
)


def page(request: Request, template: str, /, **context: Any) -> Response:
    desk: Desk = request.app.state.desk
    session, waiting, pause = request.state.session, 0, None
    # The frame must stand even when a store is damaged, since the way out is inside it.
    with contextlib.suppress(RemitError):
        waiting = len(desk.holds(State.PENDING))
        pause = next(iter(desk.authority.pauses(times.now())), None)
    news, session.news = session.news, []
    frame = {"areas": _AREAS, "waiting": waiting, "pause": pause, "news": news, "banner": desk.banner}
    return part(request, template, version=remit.__version__, **frame, **context)


def part(request: Request, template: str, /, **context: Any) -> Response:
    home = users_home(request.app.state.desk.environment).rstrip("/")

    def short(text: str | None) -> str:
        return re.sub(rf"(?<!\S){re.escape(home)}(?=/|$)", "~", text or "") if home else text or ""

    query = {name: value for name, value in request.query_params.items() if name not in ("page", "before", "after")}
    here = {"path": request.url.path, "query": query, "short": short, "now": times.now()}
    return HTMLResponse(render(template, **here, **context))


def done(request: Request, location: str, news: str = "", tone: str = "good") -> Response:
    if news:
        request.state.session.news = [*request.state.session.news[-4:], (tone, news)]
    return JSONResponse({"location": location})
