"""The application: the table of actions under /api/v1, the devices' one route, the probes and the pages."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
import sqlalchemy as sa
from fastapi import FastAPI, Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

import remit
from remit.core import limits
from remit.core.calls import parse_object
from remit.core.errors import ForgedError
from remit.fleet import wire
from remit.fleet.control import device_side
from remit.fleet.control.actions import every_action
from remit.fleet.control.identity import Identity
from remit.fleet.control.plane import Action, Plane
from remit.fleet.pages.routes import mount
from remit.service.http.bodies import Bounded
from remit.service.http.replies import PROBLEMS, answer_errors

PREFIX = "/api/v1"

_JSON = "application/json"


def build(plane: Plane) -> ASGIApp:
    app = FastAPI(title="remit fleet", version=remit.__version__, docs_url=None, redoc_url=None, redirect_slashes=False)
    identity = Identity(plane.settings)
    answer_errors(app)

    # Routes are tried in order, and nearly every request is for this one.
    @app.post(wire.ROUTE, include_in_schema=False)
    async def device(request: Request) -> Response:
        signed = await asyncio.to_thread(device_side.answer, plane, await request.body())
        return Response(msgspec.json.encode(signed), media_type=_JSON)

    for each in every_action():
        about = {"name": each.function.__name__, "description": each.function.__doc__, "responses": PROBLEMS}
        endpoint, extra = _endpoint(plane, identity, each), _described(each)
        app.add_api_route(PREFIX + each.path, endpoint, methods=[each.method], openapi_extra=extra, **about)  # type: ignore[arg-type]

    @app.get("/health", responses=PROBLEMS)
    def health() -> dict[str, str]:
        """503 if the database cannot be reached."""
        with plane.database.reading() as tx:
            tx.execute(sa.select(1))
        return {"status": "healthy"}

    mount(app, plane, identity)
    app.openapi()["components"]["securitySchemes"] = {
        "token": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}
    }
    large, usual = (
        Bounded(app, most, None, is_json=False)
        for most in (lambda: limits.FLEET_REQUEST_BYTES, lambda: limits.API_BODY_BYTES)
    )

    async def bounded(scope: Scope, receive: Receive, send: Send) -> None:
        await (large if scope["path"] == wire.ROUTE else usual)(scope, receive, send)

    return bounded


def _endpoint(plane: Plane, identity: Identity, action: Action) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise ForgedError("There is no token", "Send `Authorization: Bearer` and one from your identity provider.")
        who, raw = await identity.principal(token.strip()), await request.body()
        body = parse_object(raw, "The body") if raw.strip() else {}
        arguments = request.path_params | {"body": body, "query": dict(request.query_params)}
        result = await asyncio.to_thread(plane.perform, action.function, who, **arguments)
        return result if isinstance(result, Response) else Response(msgspec.json.encode(result), media_type=_JSON)

    return endpoint


def _described(action: Action) -> dict[str, Any]:
    """`perform` reads the request, after it has checked who asks, so FastAPI is only told its shape."""
    kind, model = action.given or ("", None)
    schema = model.model_json_schema() if model else {}
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in action.objects
    ]
    if kind == "query":
        required = schema.get("required", ())
        parameters += (
            {"name": name, "in": "query", "required": name in required, "schema": each}
            for name, each in schema["properties"].items()
        )
    body = (
        {"requestBody": {"required": "required" in schema, "content": {_JSON: {"schema": schema}}}}
        if kind == "body"
        else {}
    )
    return body | {"parameters": parameters, "security": [{"token": []}], "x-permission": action.permission}
