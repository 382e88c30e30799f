"""The models that hosts are set to use."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from remit.discovery.settings import items, table, word

Api = Literal["anthropic", "openai", "responses", "gemini"]

PROVIDERS: dict[str, tuple[Api, str, str]] = {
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


@dataclass(frozen=True, slots=True)
class Model:
    """This lives only in memory. `key` is the secret itself, or `${NAME}` for a variable that holds it."""

    name: str
    provider: str
    api: Api
    address: str | None
    key: str | None = field(repr=False)
    is_bearer: bool = False


def _model(
    name: str, provider: str, address: str | None, key: str | None, api: str | None = None, *, is_bearer: bool = False
) -> Model:
    usual, home, variable = PROVIDERS.get(provider, _OTHER)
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
