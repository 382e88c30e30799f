"""HTTP input: requests, webhooks and chat messages from outside. None of it is the user's own words."""

import asyncio
import json
import time
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request
from msgspec.structs import replace

from remit.automation import signatures, webhooks
from remit.automation.chat.hearing import Hearing
from remit.automation.keys import Key
from remit.automation.roster import Mounted, Roster
from remit.automation.store import BusyError, NotFoundError, UnavailableError, id_of
from remit.automation.tokens import JwtCheck
from remit.automation.work import OPEN, Job, NewJob, State, Work
from remit.core import limits, times
from remit.core.errors import ForgedError, RemitError, UsageError
from remit.core.labels import Sensitivity
from remit.secrets.names import SHARED
from remit.service.http.access import Allowance, Caller, Door, bearer, job_id
from remit.service.http.replies import Json

# Where Symbiont has each platform send its messages.
CHAT_PATHS = {"/slack/events": "slack", "/teams/messages": "teams", "/mattermost/webhook": "mattermost"}

_SECRET_SECONDS = 30


class Inputs:
    """`agent` stands in place of the one in `[http]`. With `is_chat_only`, HTTP input is switched off."""

    def __init__(self, door: Door, agent: str | None, *, is_chat_only: bool) -> None:
        self._is_chat_only = is_chat_only
        self._door, self._node, self._agent = door, door.node, agent
        self._rate, self._waiting = Allowance(1), 0
        self._secrets: dict[tuple[str, str], tuple[str, float]] = {}
        self.router = APIRouter()
        self.router.add_api_route("/{path:path}", self.receive, methods=["POST"], include_in_schema=False)

    async def receive(self, request: Request) -> Json:
        roster, path = self._node.roster, "/" + request.path_params["path"].strip("/")
        body, headers = await request.body(), dict(request.headers)
        try:
            if not self._is_chat_only and (mounted := roster.webhooks.get(path)):
                return await self._webhook(request, mounted, path, body)
            if channel := CHAT_PATHS.get(path) or (path.startswith("/chat/") and path.removeprefix("/chat/")):
                return await self._chat(roster, channel, headers, body)
            return await self._ask(request, roster, path, body)
        except ForgedError as error:
            raise self._door.turn_away(request, error) from None

    async def _webhook(self, request: Request, mounted: Mounted, path: str, body: bytes) -> Json:
        block = mounted.block
        if block.secret:
            name = id_of("webhook", path, await self._verified(request, block.provider, block.secret, mounted.agent))
        else:
            caller = await self._caller(request)
            caller.agent(mounted.agent)
            name = job_id(f"{caller.key.id} {path}", request.headers.get("idempotency-key"))
        self._rate.take("", self._node.roster.settings.http.requests_per_second)
        payload, text = _payload(request, body)
        if answer := webhooks.handshake(block.provider, payload):
            return Json(answer)
        if not webhooks.passes(block.filter, payload):
            return Json({"status": "filtered"})
        work = Work(
            agent=mounted.agent, trigger="webhook", input=text, outsider=f"the webhook {block.name}", attempts=3
        )
        return await self._accept(NewJob(name, work))

    async def _accept(self, new: NewJob) -> Json:
        """Whoever replays a signed request learns nothing of what came of it."""
        is_new, name = await self._node.intake.submit(new), new.id
        return Json(
            {"status": "execution_started" if is_new else "duplicate", "message_id": name}, 202 if is_new else 200
        )

    async def _chat(self, roster: Roster, wanted: str, headers: dict[str, str], body: bytes) -> Json:
        try:
            channel, platform = self._node.lines.open(roster, wanted)
        except RemitError:
            raise NotFoundError("No channel is listening here") from None
        heard, answer = await platform.receive(headers, body)
        if heard:
            self._rate.take("", roster.settings.http.requests_per_second)
            await asyncio.to_thread(Hearing(self._node, roster, channel, heard, platform.most_chars).take)
            self._node.queue.wake()
            self._node.nudge()
        return Json(answer)

    async def _ask(self, request: Request, roster: Roster, path: str, body: bytes) -> Json:
        settings, own = roster.settings.http, "/" + roster.settings.http.path.strip("/")
        is_routed = any(each.path_prefix and path.startswith(each.path_prefix) for each in settings.routing_rules)
        if self._is_chat_only or not (is_routed or f"{path}/".startswith(own.rstrip("/") + "/")):
            raise NotFoundError("Nothing is mounted here")
        if verifying := settings.webhook_verify:
            # The path is not signed, and many paths lead here, so it has no part in the id.
            name = id_of("signed", await self._verified(request, verifying.provider, verifying.secret, SHARED))
            caller = Caller(self._node, Key("signature", "signature", "sender"))
        else:
            caller = await self._caller(request)
            name = job_id(caller.key.id, request.headers.get("idempotency-key"))
        self._rate.take("", settings.requests_per_second)
        payload, text = _payload(request, body)
        if verifying and (answer := webhooks.handshake(verifying.provider, payload)):
            return Json(answer)
        in_path = None if is_routed else path.removeprefix(own).strip("/")
        usual = self._agent or settings.agent or next(filter(caller.key.covers, roster.agents), "")
        agent = caller.runnable(
            in_path or webhooks.routed(settings.routing_rules, path, request.headers, payload) or usual
        )
        work = Work(agent=agent, trigger="input", input=webhooks.task_of(payload, text), outsider="HTTP input")
        if verifying:
            return await self._accept(NewJob(name, replace(work, trigger="webhook", attempts=3)))
        waits = "respond-async" not in request.headers.get("prefer", "").lower()
        if waits and self._waiting >= settings.concurrency:
            remedy = "Try again later, or send `Prefer: respond-async`."
            raise BusyError(f"{settings.concurrency} requests are already waiting for answers", remedy)
        self._waiting += waits
        try:
            is_new = await self._node.intake.submit(NewJob(name, replace(work, attempts=1 if waits else 3)))
            if is_new and not waits:
                return Json(_started(roster, agent, name), 202)
            job = await self._node.wait(name, settings.wait_seconds * is_new)
        finally:
            self._waiting -= waits
        return self._reply(roster, job, is_repeat=not is_new and waits)

    def _reply(self, roster: Roster, job: Job, *, is_repeat: bool) -> Json:
        about = _started(roster, job.agent, job.id)
        if job.state in OPEN or job.result is None:
            if is_repeat:
                return Json(about | {"error": "That request has not ended yet.", "code": "IN_PROGRESS"}, 409)
            return Json(about | {"state": job.state}, 202)
        result = job.result
        if result.label is not Sensitivity.PUBLIC:
            problem = f"The run read {result.label} data, so only the API gives its result."
            return Json(about | {"status": job.state, "error": problem, "code": "WITHHELD"}, 403)
        provider, _, model = next(reversed(result.models), "").partition("/")
        about |= {"status": "completed" if job.state is State.SUCCEEDED else job.state, "response": result.answer}
        # Its sender is an outsider, who is told what ran and not what it gave.
        about["tool_runs"] = [
            {"tool": each.tool, "input": each.what, "output_preview": each.status} for each in result.calls
        ]
        about |= {"model": model, "provider": provider, "latency_ms": int(result.seconds * 1000)}
        about["audit"] = {"run_id": job.id, "worker": job.worker}
        if job.state is State.SUCCEEDED:
            return Json(about)
        about |= {"error": f"{result.problem}.", "code": result.termination.upper().replace("-", "_")}
        return Json(
            about, 409 if job.state is State.UNCERTAIN else 403 if result.termination == "policy-denial" else 502
        )

    async def _caller(self, request: Request) -> Caller:
        token, roster = bearer(request), self._node.roster
        if (settings := roster.settings.http).jwt_public_key and token.count(".") == 2:
            subject = JwtCheck(settings.jwt_public_key, settings.jwt_audience, settings.jwt_issuer).subject(token)
            return Caller(self._node, Key(f"jwt {subject}", "jwt", "sender"))
        if key := await asyncio.to_thread(self._door.keys.opened_by, token):
            return Caller(self._node, key).needing("send")
        raise ForgedError("There is no valid key", "Send `Authorization: Bearer` and a key or a JWT.")

    async def _verified(self, request: Request, provider: str, secret: str, agent: str) -> str:
        """Return the delivery's name. It comes only from what was signed, so a replay is a duplicate."""
        if (known := self._secrets.get((secret, agent))) is None or time.monotonic() - known[1] > _SECRET_SECONDS:
            try:
                value = await asyncio.to_thread(self._node.roster.secret, secret, agent)
            except RemitError as error:
                raise UnavailableError(error.problem) from None
            known = self._secrets[secret, agent] = value, time.monotonic()
        return signatures.verify(provider, known[0], request.headers, await request.body())


def _started(roster: Roster, agent: str, job: str) -> dict[str, Any]:
    listed = roster.agents.get(agent)
    about = {"status": "execution_started", "agent_id": listed and listed.id, "message_id": job}
    return about | {"timestamp": times.now().isoformat()}


def _payload(request: Request, body: bytes) -> tuple[Any, str]:
    """Return it, and its JSON. GitHub and Slack can send a form, with the JSON in its field `payload`."""
    try:
        text = body.decode("utf-8-sig")
        is_form = "x-www-form-urlencoded" in request.headers.get("content-type", "") and not text.lstrip().startswith(
            ("{", "[")
        )
        if is_form:
            form = dict(parse_qsl(text, strict_parsing=True, max_num_fields=limits.TOOL_ARGUMENTS))
            text = form.get("payload") or json.dumps(form, ensure_ascii=False)
        return json.loads(text), text
    except (ValueError, RecursionError):
        raise UsageError("The body is not JSON in UTF-8") from None
