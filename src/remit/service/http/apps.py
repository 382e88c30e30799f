"""The two applications: the runtime API, and HTTP input."""

from collections.abc import Sequence

from fastapi import APIRouter, FastAPI, Response
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

import remit
from remit.agents.scaffolding import agents_md
from remit.core import limits
from remit.service.http import agents, approvals, channels, conversation, health, jobs, messages, schedules
from remit.service.http.access import Door, Reader
from remit.service.http.bodies import Bounded
from remit.service.http.inputs import Inputs
from remit.service.http.replies import PROBLEMS, Json, answer_errors

PREFIX = "/api/v1"

_OF_THE_API = (f"{PREFIX}/", "/ws/", "/openapi.json/", "/metrics/", "/agents.md/", "/.well-known/")


def runtime_api(door: Door, *, serves_agents_md: bool) -> ASGIApp:
    app = _new_app(door, "/openapi.json")
    for module in (health, agents, jobs, approvals, schedules, messages, channels):
        app.include_router(module.router, prefix=PREFIX)
    for router in (health.unprefixed, conversation.router, *[_descriptions] * serves_agents_md):
        app.include_router(router)
    return Bounded(app, lambda: limits.API_BODY_BYTES, door.node.telemetry, is_json=True)


def http_input(door: Door, agent: str | None, origins: Sequence[str], *, is_chat_only: bool) -> ASGIApp:
    app, node = _new_app(door, None), door.node
    app.include_router(Inputs(door, agent, is_chat_only=is_chat_only).router)
    bounded = Bounded(app, lambda: node.roster.settings.http.max_body_bytes, node.telemetry, is_json=False)
    headers = ["Authorization", "Idempotency-Key", "Prefer"]
    return CORSMiddleware(bounded, origins, allow_methods=["POST"], allow_headers=headers) if origins else bounded


def both(api: ASGIApp, inputs: ASGIApp) -> ASGIApp:
    """For a host that gives a service one port."""

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await (api if f"{scope['path']}/".startswith(_OF_THE_API) else inputs)(scope, receive, send)

    return app


def _new_app(door: Door, openapi: str | None) -> FastAPI:
    # Its pages of documentation load their scripts from elsewhere.
    app = FastAPI(
        title="remit",
        version=remit.__version__,
        openapi_url=openapi,
        docs_url=None,
        redoc_url=None,
        default_response_class=Json,
        responses=PROBLEMS,
        redirect_slashes=False,
    )
    app.state.door = door
    answer_errors(app)
    return app


_descriptions = APIRouter(tags=["agents"], responses={200: {"content": {"text/markdown": {}}}})


@_descriptions.get("/agents.md")
@_descriptions.get("/.well-known/agents.md")
async def describe(caller: Reader) -> Response:
    own = caller.node.roster.project.definitions.values()
    return Response(agents_md(each for each in own if caller.key.covers(each.name)), media_type="text/markdown")
