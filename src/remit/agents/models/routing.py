"""Which models a project has, and which of them may see data with a label."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from remit.agents.models.conversation import Model
from remit.agents.settings import ModelSettings, Provider
from remit.core.errors import RemitError, UsageError
from remit.core.labels import Sensitivity
from remit.effects.network import endpoint


class _Usual(NamedTuple):
    """The variables are those for its key, its address and its model. The first that is set counts."""

    base_url: str
    model: str = ""
    keys: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()
    models: tuple[str, ...] = ()


# With no [models.default], the first that has a key is used. Symbiont has the same order.
_PROVIDERS: dict[Provider, _Usual] = {
    "openrouter": _Usual(
        "https://openrouter.ai/api/v1",
        "anthropic/claude-sonnet-5",
        ("OPENROUTER_API_KEY",),
        ("OPENROUTER_BASE_URL",),
        ("OPENROUTER_MODEL",),
    ),
    "openai": _Usual(
        "https://api.openai.com/v1",
        "gpt-5.5",
        ("OPENAI_API_KEY",),
        ("OPENAI_BASE_URL",),
        ("CHAT_MODEL", "OPENAI_MODEL"),
    ),
    "anthropic": _Usual(
        "https://api.anthropic.com",
        "claude-sonnet-5",
        ("ANTHROPIC_API_KEY",),
        ("ANTHROPIC_BASE_URL",),
        ("ANTHROPIC_MODEL",),
    ),
    "gemini": _Usual(
        "https://generativelanguage.googleapis.com",
        "gemini-3.5-flash",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("GEMINI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"),
        ("GEMINI_MODEL",),
    ),
    "ollama": _Usual("http://127.0.0.1:11434/v1"),
    "vllm": _Usual("http://127.0.0.1:8000/v1"),
    "llama.cpp": _Usual("http://127.0.0.1:8080/v1", "default"),
}
# In a log or a receipt, a word straight after such a name is masked.
_SET_ONE_UP = (
    "Put one of these in .env: OPENAI_API_KEY, ANTHROPIC_API_KEY, GEMINI_API_KEY, OPENROUTER_API_KEY. "
    "Or name a local model under [models.default] in remit.toml."
)


class Router:
    def __init__(self, tables: Mapping[str, ModelSettings], variables: Mapping[str, str], chosen: str | None) -> None:
        self._tables, self._variables = tables, variables
        if chosen and chosen not in tables:
            raise UsageError(f"There is no [models.{chosen}] in remit.toml", f"It has: {', '.join(tables) or 'none'}.")
        first = tables.get(chosen or "default") or self._from_variables() or next(iter(tables.values()), None)
        if first is None:
            raise RemitError("No model is set up", _SET_ONE_UP)
        self.usual = self._model(first)

    def choose(self, sensitivity: Sensitivity) -> Model:
        """There is no falling back: if the chosen model fails, the run does."""
        if sensitivity is Sensitivity.SECRET:
            raise RemitError("The data is secret, and no model may see it")
        if sensitivity is Sensitivity.PUBLIC or self.usual.is_local:
            return self.usual
        for each in (each for each in self._tables.values() if self._is_local(each)):
            return self._model(each)
        remedy = 'Name one in remit.toml, such as [models.local] with provider = "ollama" and its model.'
        raise RemitError("The data is confidential, and there is no local model to send it to", remedy)

    def _from_variables(self) -> ModelSettings | None:
        keyed = [name for name, usual in _PROVIDERS.items() if self._first(usual.keys)]
        # A server of one's own often needs no key.
        keyless: list[Provider] = ["openai"] if self._first(_PROVIDERS["openai"].addresses) else []
        return next((ModelSettings(name) for name in (*keyed, *keyless)), None)

    def _model(self, settings: ModelSettings) -> Model:
        usual, base = _PROVIDERS[settings.provider], self._address(settings)
        # A provider's key goes to another address only if the user's own variables, or `api_key_env`, say so.
        names = (settings.api_key_env,) if settings.api_key_env else () if settings.base_url else usual.keys
        name, key = settings.model or self._first(usual.models) or usual.model, self._first(names)
        if not base.lower().startswith(("http://", "https://")):
            raise RemitError(f"The base URL of {settings.provider} does not begin with http:// or https://")
        if not name:
            raise RemitError(f"No model of {settings.provider} is named", "Give `model` in its [models] table.")
        if names and not key and (settings.api_key_env or base == usual.base_url):
            raise RemitError(f"{names[0]} is not set", "Put it in .env, or in the environment.")
        return Model(replace(settings, model=name, base_url=base), key, self._is_local(settings))

    def _address(self, settings: ModelSettings) -> str:
        usual = _PROVIDERS[settings.provider]
        return (settings.base_url or self._first(usual.addresses) or usual.base_url).strip().rstrip("/")

    def _is_local(self, settings: ModelSettings) -> bool:
        return endpoint(self._address(settings)).is_loopback if settings.local is None else settings.local

    def _first(self, names: tuple[str, ...]) -> str:
        return next(filter(None, (self._variables.get(name, "").strip() for name in names)), "")
