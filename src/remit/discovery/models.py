"""The models that hosts are set to use, and trying one on request."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.http import read_body
from remit.core.redaction import MASK, recordable
from remit.discovery.assets import origin
from remit.discovery.settings import items, table, word

Api = Literal["anthropic", "openai", "responses", "gemini"]

_PROVIDERS: dict[str, tuple[Api, str, str]] = {
    "anthropic": ("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "openai": ("responses", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "openrouter": ("openai", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "google": ("gemini", "https://generativelanguage.googleapis.com", "GEMINI_API_KEY"),
}
_OTHER: tuple[Api, None, None] = ("openai", None, None)
_APIS: dict[str, Api] = {
    "anthropic-messages": "anthropic",
    "openai-responses": "responses",
    "responses": "responses",
    "google-generative-ai": "gemini",
}
_REPLIES = {"anthropic": "content", "openai": "choices", "responses": "output", "gemini": "candidates"}
_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Model:
    """This lives only in memory. `key` is the secret itself, or `${NAME}` for a variable that holds it."""

    name: str
    provider: str
    api: Api
    address: str | None
    key: str | None = field(repr=False)
    is_bearer: bool = False


class Trial(Struct):
    name: str
    host: str
    address: str | None
    ok: bool
    detail: str
    seconds: float = 0


def _model(
    name: str, provider: str, address: str | None, key: str | None, api: str | None = None, *, is_bearer: bool = False
) -> Model:
    usual, home, variable = _PROVIDERS.get(provider, _OTHER)
    chosen: Api = _APIS.get(api, "openai") if api else usual
    return Model(name, provider, chosen, address or home, key or (variable and f"${{{variable}}}"), is_bearer)


def _claude(settings: dict[str, Any], environment: Mapping[str, str]) -> Iterator[Model]:
    variables = {**environment, **table(settings, "env")}
    if name := word(variables, "ANTHROPIC_MODEL") or word(settings, "model"):
        token = word(variables, "ANTHROPIC_AUTH_TOKEN")
        key = token or word(variables, "ANTHROPIC_API_KEY")
        yield _model(name, "anthropic", word(variables, "ANTHROPIC_BASE_URL"), key, is_bearer=bool(token))


def _gemini(settings: dict[str, Any], environment: Mapping[str, str]) -> Iterator[Model]:
    if name := environment.get("GEMINI_MODEL") or word(settings, "model", "name") or word(settings, "model"):
        yield _model(name, "google", environment.get("GOOGLE_GEMINI_BASE_URL"), None)


def _codex(settings: dict[str, Any], environment: Mapping[str, str]) -> Iterator[Model]:
    if name := word(settings, "model"):
        provider = word(settings, "model_provider") or "openai"
        own = table(settings, "model_providers", provider)
        key = word(own, "experimental_bearer_token") or (word(own, "env_key") and f"${{{own['env_key']}}}")
        address = word(own, "base_url") or (environment.get("OPENAI_BASE_URL") if provider == "openai" else None)
        yield _model(name, provider, address, key, word(own, "wire_api") or "responses")


def _hermes(settings: dict[str, Any], _environment: Mapping[str, str]) -> Iterator[Model]:
    own = table(settings, "model")
    if name := word(settings, "model") or word(own, "default") or word(own, "model"):
        provider = word(own, "provider") or word(settings, "provider") or "openrouter"
        yield _model(name, provider, word(own, "base_url"), word(own, "api_key"))


def _openclaw(settings: dict[str, Any], _environment: Mapping[str, str]) -> Iterator[Model]:
    chosen = table(settings, "agents", "defaults").get("model")
    for each in (chosen, word(chosen, "primary"), *items(chosen, "fallbacks")):
        if isinstance(each, str) and each:
            provider, _, name = each.partition("/")
            own = table(settings, "models", "providers", provider)
            yield _model(name or each, provider, word(own, "baseUrl"), word(own, "apiKey"), word(own, "api"))


_READERS: dict[str, Callable[[dict[str, Any], Mapping[str, str]], Iterator[Model]]] = {
    "claude-code": _claude,
    "gemini-cli": _gemini,
    "codex": _codex,
    "hermes": _hermes,
    "openclaw": _openclaw,
}


def models_in(host: str, settings: dict[str, Any], environment: Mapping[str, str]) -> list[Model]:
    if reader := _READERS.get(host):
        return list(reader(settings, environment))
    return [_model(name, "unknown", None, None)] if (name := word(settings, "model")) else []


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
    from dotenv import dotenv_values

    if not (variable := re.fullmatch(r"\$\{(\w+)\}", model.key or "")):
        return model.key or ""
    saved = dotenv_values(folder / ".env", encoding="utf-8-sig") if os.path.isfile(folder / ".env") else {}
    key = environment.get(variable[1]) or saved.get(variable[1]) or ""
    if not key and model.address in [each[1] for each in _PROVIDERS.values()]:
        raise RemitError(
            f"{variable[1]} is not set", "remit tries a model with an API key, and never with a host's own login."
        )
    return key


def _request(model: Model, key: str) -> tuple[str, dict[str, str], dict[str, Any]]:
    base, bearer = (model.address or "").rstrip("/"), {"Authorization": f"Bearer {key}"} if key else {}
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
    import httpx2  # Discovery itself contacts nothing.

    if not origin(model.address):
        raise RemitError(
            f"remit does not know where the provider `{model.provider}` is",
            "Give it a base URL in the host's settings.",
        )
    address, headers, body = _request(model, key)
    deadline = time.monotonic() + _SECONDS
    try:
        with httpx2.stream("POST", address, headers=headers, json=body, timeout=_SECONDS) as answer:
            content = read_body(answer.iter_bytes(), "Its answer", limits.MIB, deadline)
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise RemitError(f"It could not be reached ({error})") from None
    text = content.decode(errors="replace")
    if answer.status_code != httpx2.codes.OK:
        return False, f"Status {answer.status_code}: {' '.join(text.split())}"
    is_reply = f'"{_REPLIES[model.api]}"' in text
    return is_reply, "It answered." if is_reply else "It answered, but not as a model does. Check the base URL."
