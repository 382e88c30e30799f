"""Puts the pages together behind the door, and turns errors into words."""

import logging
from http import HTTPStatus
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from remit.console import replies
from remit.console.desk import Desk
from remit.console.door import SIGN_IN, Door, refusal
from remit.console.pages import (
    agents,
    editor,
    hosts,
    inbox,
    ledger,
    overview,
    permissions,
    security,
    sign_in,
    skills,
    tasks,
)
from remit.console.rendering import templates
from remit.core.errors import RemitError

_PAGES = (sign_in, overview, hosts, skills, agents, editor, permissions, security, tasks, ledger, inbox)
_STATIC = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}
_FOR_SIGN_IN = ("base.css", "parts.css", "forms.js", "sign-in.js", "icon.svg")

log = logging.getLogger(__name__)


def build(desk: Desk) -> ASGIApp:
    # Variables that were set for some other program must not make it export what is asked of it.
    app = FastAPI(openapi_url=None, redirect_slashes=False, telemetry={"auto_configure": False})
    app.state.desk = desk
    for module in _PAGES:
        app.include_router(module.router)
    app.add_api_route("/static/{name}", _static)
    app.add_api_route(f"{SIGN_IN}/static/{{name}}", _static)
    for kind in (RemitError, OSError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _explain)
    # Compiling one takes longer than a page may.
    for name in templates().list_templates():
        templates().get_template(name)
    return Door(app, desk.sign_in)


async def _static(request: Request, name: str) -> Response:
    if name not in (_STATIC if request.state.session else _FOR_SIGN_IN):
        raise HTTPException(HTTPStatus.NOT_FOUND)
    return FileResponse(_STATIC[name], headers={"Cache-Control": "private, max-age=60"})


def _explain(request: Request, error: Exception) -> Response:
    remedy = ""
    match error:
        case RemitError():
            status, problem, remedy = HTTPStatus.BAD_REQUEST, error.problem, error.remedy
        case OSError():
            status, problem = HTTPStatus.BAD_REQUEST, f"{error.filename or 'That failed'}: {error.strerror or error}"
        case HTTPException():
            status = HTTPStatus(error.status_code)
            problem = "There is no such page" if status is HTTPStatus.NOT_FOUND else str(error.detail).rstrip(".")
        case RequestValidationError():
            first = error.errors()[0]
            status, problem = HTTPStatus.BAD_REQUEST, f"`{first['loc'][-1]}` is not right: {first['msg']}"
        case _:
            status, problem = HTTPStatus.INTERNAL_SERVER_ERROR, f"remit failed ({type(error).__name__})"
            remedy = "The terminal in which the console runs has the details."
    if request.method == "GET" and request.state.session and "text/html" in request.headers.get("accept", ""):
        page = replies.page(request, "problem.html", problem=problem, remedy=remedy)
        page.status_code = status
        return page
    return refusal(status, problem, remedy)
