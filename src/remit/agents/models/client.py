"""Sends a prompt and reads the reply as it streams, trying again where the provider says to.

The providers' own libraries take seconds to import, which each `remit run` would pay.
"""

import asyncio
import contextlib
import json
import random
import re
import secrets
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from typing import Any

import httpx2

from remit.agents.models import anthropic, gemini, openai
from remit.agents.models.conversation import Model, ModelError, Prompt, Reply, TooLongError
from remit.core import limits
from remit.core.http import OversizeError, asked_wait, read_body_async
from remit.core.redaction import MASK, recordable

_WIRES = {"anthropic": anthropic, "gemini": gemini}
_PASSING_STATUSES = (408, 409, 429)
_PASSING_KINDS = re.compile(r"overloaded|rate_limit|api_error|server_error|timeout|UNAVAILABLE|INTERNAL|EXHAUSTED")
_TOO_LONG = re.compile(
    r"(?i)context[ _](?:length|size|window)|prompt is too long|token count.{0,40}exceeds|too many tokens"
)
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]+)?"
_LONGEST_WAIT = 60
_TIMEOUT = httpx2.Timeout(600, connect=10)
_REMEDIES = {
    401: "Check its API key.",
    402: "Check the account's credit.",
    403: "Check that the API key may use this model.",
    404: "Check the model's name and its base URL.",
}


class Client:
    def __init__(self) -> None:
        self._clients: dict[tuple[bool, bool], httpx2.AsyncClient] = {}

    async def close(self) -> None:
        for each in self._clients.values():
            await each.aclose()

    async def ask(
        self, model: Model, prompt: Prompt, on_text: Callable[[str], None], on_retry: Callable[[str], None]
    ) -> Reply:
        tries = 0
        while True:
            try:
                return await self._once(model, prompt, on_text)
            except ModelError as error:
                wait = 0.5 * 2**tries * random.uniform(0.75, 1) if error.wait is None else error.wait  # noqa: S311
                problem = error.problem.replace(model.key, MASK) if len(model.key) > 7 else error.problem
                problem = f"{model.title}: {recordable(problem, 600).rstrip('.')}"
                if not error.is_passing or tries >= model.settings.max_retries or wait > _LONGEST_WAIT:
                    later = f"It asks for {wait:,.0f} seconds before another try." if wait > _LONGEST_WAIT else ""
                    raise type(error)(problem, later or error.remedy) from None
                tries += 1
                on_retry(f"{problem}. Trying again in {wait:.1f} s.")
                await asyncio.sleep(wait)

    async def _once(self, model: Model, prompt: Prompt, on_text: Callable[[str], None]) -> Reply:
        wire, reply, pieces = _WIRES.get(model.settings.provider, openai), Reply(model), []
        reader, (url, headers, body) = wire.Reader(reply), wire.request(model, prompt)
        # A lone surrogate is no text, and providers refuse one.
        content = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        headers |= {"Content-Type": "application/json"}
        try:
            async with self._client(model).stream("POST", url, headers=headers, content=content) as response:
                async for event in _events(response):
                    if event is None:
                        reply.stop = reply.stop or "done"
                    elif event.get("error"):
                        raise _error(event, None)
                    elif piece := reader.take(event):
                        pieces.append(piece)
                        on_text(piece)
            reader.end()
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.LocalProtocolError, UnicodeEncodeError):
            raise ModelError("Its address or key cannot be sent", "Check its base URL and API key.") from None
        except httpx2.HTTPError as error:
            remedy = f"Check that {model.settings.base_url} is running and can be reached."
            raise ModelError(str(error) or type(error).__name__, remedy, is_passing=True) from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
            raise ModelError("It answered, but not as a model does", "Check its base URL and provider.") from None
        if reply.stop is None:
            raise ModelError("Its answer was cut off", "Check its base URL and provider.", is_passing=True)
        reply.text = "".join(pieces)
        return _with_own_ids(reply)

    def _client(self, model: Model) -> httpx2.AsyncClient:
        """What is for a local model goes through no proxy. Nothing follows a redirect."""
        is_secure = model.settings.base_url.lower().startswith("https:")
        if (kind := (model.is_local, is_secure)) not in self._clients:
            self._clients[kind] = httpx2.AsyncClient(
                timeout=_TIMEOUT,
                trust_env=not model.is_local,
                # Loading the certificates takes longer than a local model's turn may.
                verify=httpx2.create_ssl_context() if is_secure or not model.is_local else False,
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            )
        return self._clients[kind]


async def _events(response: httpx2.Response) -> AsyncIterator[dict[str, Any] | None]:
    """None says that the stream has ended well. A server that does not stream answers with the whole reply."""
    too_large = ModelError(f"Its answer is larger than {limits.MODEL_REPLY_BYTES // limits.MIB} MiB")
    if response.is_success and "event-stream" in response.headers.get("content-type", ""):
        size = 0
        async for event in httpx2.EventSource(response, limits.MODEL_REPLY_BYTES):
            if (size := size + len(event.data)) > limits.MODEL_REPLY_BYTES:
                raise too_large
            if event.data.strip():
                yield None if event.data.strip() == "[DONE]" else json.loads(event.data)
        return
    try:
        content = await read_body_async(response.aiter_bytes(), "Its answer", limits.MODEL_REPLY_BYTES)
    except OversizeError:
        raise too_large from None
    if not response.is_success:
        body: Any = {"error": content[:600].decode(errors="replace")}
        with contextlib.suppress(ValueError):
            body = json.loads(content)
        raise _error(body[0] if isinstance(body, list) and body else body, response)
    whole = json.loads(content)
    for each in whole if isinstance(whole, list) else [whole]:
        yield each


def _error(body: Any, response: httpx2.Response | None) -> ModelError:
    """With no `response`, the error came inside a stream."""
    inner = body.get("error", body) if isinstance(body, dict) else body
    error: dict[str, Any] = inner if isinstance(inner, dict) else {"message": inner}
    kinds = " ".join(str(error.get(key, "")) for key in ("type", "code", "status"))
    status = response.status_code if response else error["code"] if type(error.get("code")) is int else 0
    message = " ".join(str(error.get("message") or kinds).split())
    problem = f"{f'Status {status}' if status else 'It failed'}{': ' * bool(message)}{message}"
    if status in (0, 400, 413) and _TOO_LONG.search(f"{kinds} {message}"):
        return TooLongError(problem, "Lower `context_token_budget` in [run].")
    is_passing = status in _PASSING_STATUSES or status >= 500 or (not status and bool(_PASSING_KINDS.search(kinds)))
    told = response.headers.get("x-should-retry") if response else None
    is_passing = told == "true" or (is_passing and told != "false" and "insufficient_quota" not in kinds)
    return ModelError(problem, _REMEDIES.get(status, ""), is_passing=is_passing, wait=_wait(error, response))


def _wait(error: dict[str, Any], response: httpx2.Response | None) -> float | None:
    headers = response.headers if response else httpx2.Headers()
    delay = re.search(rf"'retryDelay': '({_NUMBER})s'", str(error.get("details")))
    if re.fullmatch(_NUMBER, milliseconds := headers.get("retry-after-ms", "")):
        return float(milliseconds) / 1000
    asked = asked_wait(headers)
    return float(delay[1]) if asked is None and delay else asked


def _with_own_ids(reply: Reply) -> Reply:
    """Some servers give calls no id, or the same one."""
    seen = {""}
    for at, call in enumerate(reply.calls):
        if call.id in seen:
            reply.calls[at] = replace(call, id=f"call_{secrets.token_hex(6)}")
        seen.add(reply.calls[at].id)
    return reply
