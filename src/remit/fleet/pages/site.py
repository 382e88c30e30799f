"""Every request for a page passes here. No page has a check of its own, so none can forget one."""

import asyncio
import hmac
import re
import secrets
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from fastapi import FastAPI
from jinja2 import ChoiceLoader, Environment, PackageLoader
from msgspec import Struct, field
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from remit.console import door
from remit.console.rendering import link, templates
from remit.core.errors import ForgedError, RemitError, UsageError
from remit.fleet.control.identity import Identity
from remit.fleet.control.plane import Plane
from remit.fleet.control.roles import Principal
from remit.fleet.pages.cookies import Cookies
from remit.service.http import replies
from remit.service.http.replies import ForbiddenError

SESSION = "session"


class Session(Struct, frozen=True):
    """A page carries `key`, and sends it with each change. Another site cannot read it."""

    who: Principal
    key: str = field(default_factory=secrets.token_urlsafe)


class Visit(NamedTuple):
    plane: Plane
    request: Request
    session: Session

    def ask(self, function: Callable[..., Any], /, **arguments: Any) -> Any:
        """The ids in the page's own path are passed on."""
        return self.plane.perform(function, self.session.who, **self.request.path_params | arguments)

    def listed(self, function: Callable[..., Any], /, **more: Any) -> Any:
        """One page of a list, filtered as the address says."""
        return self.ask(function, query=self.query | more)

    @property
    def query(self) -> dict[str, str]:
        return {name: value for name, value in self.request.query_params.items() if value.strip()}


_Endpoint = Callable[[Request], Awaitable[Response]]


class Site:
    def __init__(self, app: FastAPI, plane: Plane, identity: Identity) -> None:
        self._app, self.plane, self.identity, self.cookies = app, plane, identity, Cookies(plane.settings)

    def open_route(self, method: str, path: str, answer: _Endpoint) -> None:
        async def endpoint(request: Request) -> Response:
            try:
                self._refuse_strangers(request)
                response = await answer(request)
            except RemitError as error:
                response = _failure(request, error)
            for name, value in door.HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        self._app.add_route(path, endpoint, [method], include_in_schema=False)

    def route(self, method: str, path: str, answer: Callable[[Visit], Response]) -> None:
        """For those who have signed in. `answer` runs in a thread, and finds a form in `request.state.form`."""

        async def endpoint(request: Request) -> Response:
            session = self.cookies.get(request, SESSION, Session)
            if session is None and method == "GET":
                wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
                return RedirectResponse(link(door.SIGN_IN, next=wanted if wanted != "/" else ""), 303)
            if session is None:
                raise ForgedError("You are not signed in", "Copy what you have typed, and sign in again.")
            if method != "GET":
                if not hmac.compare_digest(request.headers.get(door.KEY_HEADER, "").encode(), session.key.encode()):
                    raise ForbiddenError("This page is from another sign-in", "Reload it.")
                request.state.form = await read_form(request)
            return await asyncio.to_thread(answer, Visit(self.plane, request, session))

        self.open_route(method, path, endpoint)

    def answer_unknown_paths(self) -> None:
        """A browser gets a page, and a program the API's own answer."""
        otherwise = self._app.router.default

        async def unknown(scope: Scope, receive: Receive, send: Send) -> None:
            if "text/html" not in Headers(scope=scope).get("accept", ""):
                await otherwise(scope, receive, send)
                return
            response = render("alone.html", 404, problem="There is no such page", remedy="")
            response.headers.update(door.HEADERS)
            await response(scope, receive, send)

        self._app.router.default = unknown

    def _refuse_strangers(self, request: Request) -> None:
        """With --dev, a name that an outsider points at 127.0.0.1 would otherwise let their page sign in."""
        settings, host = self.plane.settings, request.headers.get("host", "")
        if settings.is_dev and not door.LOOPBACK.fullmatch(host):
            raise ForbiddenError("With --dev it answers only at 127.0.0.1 or localhost")
        own = _origin(f"http://{host}" if settings.is_dev else settings.url)
        if request.method == "POST" and request.headers.get("origin", own).lower() != own:
            raise ForbiddenError("The request did not come from the control plane's own page", f"Open {own}.")


async def read_form(request: Request) -> dict[str, list[str]]:
    try:
        return parse_qs((await request.body()).decode(), max_num_fields=2000)
    except ValueError:
        raise UsageError("The form cannot be read", "Reload the page.") from None


def local(address: str) -> str:
    """An address that leads to another site becomes the overview's."""
    return address if re.fullmatch(r"/(?![/\\])[!-~]{0,2000}", address) else "/"


def render(template: str, /, status: int = 200, **context: Any) -> Response:
    return HTMLResponse(_templates().get_template(template).render(context), status)


def explained(error: RemitError) -> tuple[int, str, str]:
    status = replies.refusal(error).status_code
    # Its text can name the database's host and user.
    if status == 503:
        return status, "The database or the identity provider cannot be used just now", "Try again in a moment."
    return status, error.problem, error.remedy


def _failure(request: Request, error: RemitError) -> Response:
    status, problem, remedy = explained(error)
    if request.method == "POST":
        return replies.Json({"problem": problem, "remedy": remedy}, status)
    return render("alone.html", status, problem=problem, remedy=remedy)


def _origin(url: str) -> str:
    parts = urlsplit(url.lower())
    return f"{parts.scheme}://{parts.netloc.removesuffix(':443' if parts.scheme == 'https' else ':80')}"


@cache
def _templates() -> Environment:
    return templates().overlay(loader=ChoiceLoader([PackageLoader(__package__), PackageLoader("remit.console")]))
