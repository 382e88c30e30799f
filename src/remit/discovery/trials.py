"""Tries a model, on request. Nothing else in discovery contacts what it has found."""

import contextlib
import io
import json
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from remit.core import http, limits
from remit.core.errors import RemitError, explained
from remit.core.files import read_text
from remit.core.redaction import MASK, recordable
from remit.discovery.assets import origin
from remit.discovery.models import PROVIDERS, Model

_REPLIES = {"anthropic": "content", "openai": "choices", "responses": "output", "gemini": "candidates"}
_SECONDS = 30


class Trial(Struct):
    name: str
    host: str
    address: str | None
    ok: bool
    detail: str
    seconds: float = 0


def attempt(model: Model, host: str, folder: Path, environment: Mapping[str, str]) -> Trial:
    """Ask for a few tokens. The key goes only to the address that the host's own settings give."""
    began, key = time.monotonic(), ""
    try:
        key = _key(model, folder, environment)
        is_ok, detail = _ask(model, key)
    except RemitError as error:
        is_ok, detail = False, str(error)
    detail = recordable(detail.replace(key, MASK) if key else detail)
    return Trial(recordable(model.name), host, origin(model.address), is_ok, detail, round(time.monotonic() - began, 2))


def _key(model: Model, folder: Path, environment: Mapping[str, str]) -> str:
    if not (variable := re.fullmatch(r"\$\{(\w+)\}", model.key or "")):
        return model.key or ""
    key = environment.get(variable[1]) or _saved_variables(folder / ".env").get(variable[1]) or ""
    if not key and model.address in [each[1] for each in PROVIDERS.values()]:
        raise RemitError(
            f"{variable[1]} is not set", "remit tries a model with an API key, and never with a host's own login."
        )
    return key


def _saved_variables(path: Path) -> Mapping[str, str | None]:
    from dotenv import dotenv_values

    try:
        text = read_text(path, limits.SETTINGS_BYTES) if os.path.isfile(path) else ""
    except OSError as error:
        raise explained(error, path) from None
    return dotenv_values(stream=io.StringIO(text))


def _request(model: Model, key: str) -> tuple[str, dict[str, str], dict[str, Any]]:
    base, bearer = (model.address or "").rstrip("/"), _bearer(key)
    chat = {"model": model.name, "max_tokens": 16, "messages": [{"role": "user", "content": "Say OK."}]}
    match model.api:
        case "anthropic":
            headers = (bearer if model.is_bearer else {"x-api-key": key}) | {"anthropic-version": "2023-06-01"}
            return f"{base.removesuffix('/v1')}/v1/messages", headers, chat
        case "responses":
            return f"{base}/responses", bearer, {"model": model.name, "input": "Say OK.", "max_output_tokens": 16}
        case "gemini":
            body = {"contents": [{"parts": [{"text": "Say OK."}]}], "generationConfig": {"maxOutputTokens": 16}}
            return (
                f"{base.removesuffix('/v1beta')}/v1beta/models/{model.name}:generateContent",
                {"x-goog-api-key": key},
                body,
            )
    return f"{base}/chat/completions", bearer, chat


def _ask(model: Model, key: str) -> tuple[bool, str]:
    if not origin(model.address):
        remedy = "Give it a base URL in the host's settings."
        raise RemitError(f"remit does not know where the provider `{model.provider}` is", remedy)
    status, content = _exchange(*_request(model, key), key, seconds=_SECONDS, is_direct=False)
    text = content.decode(errors="replace")
    if status != 200:
        return False, f"Status {status}: {' '.join(text.split())}"
    is_reply = f'"{_REPLIES[model.api]}"' in text
    return is_reply, "It answered." if is_reply else "It answered, but not as a model does. Check the base URL."


def listed_models(base: str, key: str) -> list[str]:
    try:
        return [str(each["id"]) for each in _ask_local(f"{base}/models", key)["data"]]
    except (KeyError, TypeError):
        raise RemitError("It answered, but not with a list of models", "Check the base URL.") from None


def infer(base: str, key: str, model: str) -> float:
    """Return how many seconds the model took to give some tokens."""
    began = time.monotonic()
    body = {"model": model, "max_tokens": 8, "messages": [{"role": "user", "content": "Say OK."}]}
    reply = _ask_local(f"{base}/chat/completions", key, body)
    with contextlib.suppress(LookupError, TypeError, AttributeError):
        # A model that reasons spends its first tokens on that.
        if any(map(reply["choices"][0]["message"].get, ("content", "reasoning", "reasoning_content"))):
            return time.monotonic() - began
    raise RemitError("It answered, but with no tokens")


def _ask_local(address: str, key: str, body: dict[str, Any] | None = None) -> Any:
    status, content = _exchange(address, _bearer(key), body, key, seconds=limits.DGX_PROBE_SECONDS, is_direct=True)
    if status != 200:
        raise RemitError(f"It answered with status {status}")
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        raise RemitError("It answered, but not with JSON", "Check the base URL.") from None


def _bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def _exchange(
    address: str, headers: dict[str, str], body: dict[str, Any] | None, key: str, *, seconds: float, is_direct: bool
) -> tuple[int, bytes]:
    """Return the status and the answer. No redirect is followed, and if it `is_direct` no proxy is used."""
    import httpx2  # It is slow to import.

    deadline = time.monotonic() + seconds
    try:
        with (
            httpx2.Client(timeout=seconds, trust_env=not is_direct, follow_redirects=False, headers=headers) as client,
            client.stream("POST" if body else "GET", address, json=body) as answer,
        ):
            return answer.status_code, http.read_body(answer.iter_bytes(), "Its answer", limits.MIB, deadline)
    except httpx2.TimeoutException:
        raise RemitError(f"It did not answer in {seconds} seconds", "It may still be loading.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        why = str(error).replace(key, MASK) if key else str(error)
        raise RemitError(f"It could not be reached ({recordable(why)})") from None
