"""A project's settings: `remit.toml`, over Symbiont's `symbiont.toml`. docs/agents.md explains each key."""

import math
import re
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from remit.agents.identity.settings import AgentPinSettings
from remit.agents.unattended import Escalation, HttpSettings, MailSettings, Peer, UpSettings
from remit.core import limits
from remit.core.documents import Document, check_ranges
from remit.gate.projects import SETTINGS
from remit.knowledge.settings import KnowledgeSettings
from remit.tools.manifest import Reader

Provider = Literal["openai", "openrouter", "ollama", "vllm", "llama.cpp", "anthropic", "gemini"]
Builtin = Literal["read_file", "list_files", "search", "edit_file", "replace_in_file", "shell"]
Strategy = Literal["retry", "fallback", "cached", "model", "escalate", "dead-letter"]

_REMEDY = "See `remit docs agents`."


class RunLimits(Struct, frozen=True):
    max_iterations: int = 10
    max_total_tokens: int = 100_000
    timeout_seconds: float = 300
    tool_timeout_seconds: float = 30
    max_concurrent_tools: int = 5
    context_token_budget: int = 32_000
    max_output_tokens: int = 16_384
    max_delegation_depth: int = 3
    temperature: float | None = None

    def __post_init__(self) -> None:
        check_ranges(self, max_iterations=(1, 10_000), max_total_tokens=(1, 10**10), temperature=(0, 2))
        check_ranges(self, timeout_seconds=(0.001, 30 * 86_400), tool_timeout_seconds=(0.001, limits.TOOL_SECONDS))
        check_ranges(self, max_concurrent_tools=(1, limits.RUN_CALLS_IN_A_TURN), max_delegation_depth=(0, 16))
        check_ranges(self, context_token_budget=(500, 10**7), max_output_tokens=(1, 10**6))


class ModelSettings(Struct, frozen=True):
    """Prices are US dollars for a million tokens."""

    provider: Provider
    model: str = ""
    base_url: str = ""
    api_key_env: str = ""
    local: bool | None = None
    prompt_caching: bool = False
    max_retries: int = 3
    input_price: float | None = None
    output_price: float | None = None

    def __post_init__(self) -> None:
        check_ranges(self, max_retries=(0, 10), input_price=(0, math.inf), output_price=(0, math.inf))
        if self.api_key_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,63}", self.api_key_env):
            raise ValueError("`api_key_env` is the name of a variable, such as OPENAI_API_KEY, and never the key")


class DataLabels(Struct, frozen=True):
    confidential: tuple[str, ...] = ()
    secret: tuple[str, ...] = ()
    confidential_tools: tuple[str, ...] = ()


class ToolSettings(Struct, frozen=True):
    """With no `builtin`, an agent has those that a policy names."""

    builtin: tuple[Builtin, ...] | None = None


class Recovery(Struct, frozen=True):
    strategy: Strategy = "retry"
    attempts: int = 2
    delay_seconds: float = 0.5
    fallback: str = ""
    failure_threshold: int = 5
    recovery_timeout_seconds: float = 30
    half_open_max_calls: int = 2

    def __post_init__(self) -> None:
        check_ranges(self, attempts=(1, 10), delay_seconds=(0, 60), recovery_timeout_seconds=(0, 86_400))
        check_ranges(self, failure_threshold=(1, 1000), half_open_max_calls=(1, 100))
        if (self.strategy == "fallback") != bool(self.fallback):
            raise ValueError('`strategy = "fallback"` and the key `fallback` go together')


class Drift(Struct, frozen=True):
    hold_above: float | None = None
    deny_above: float | None = None
    measure: bool = False

    def __post_init__(self) -> None:
        check_ranges(self, hold_above=(0, 2), deny_above=(0, 2))

    @property
    def is_on(self) -> bool:
        return self.measure or self.hold_above is not None or self.deny_above is not None


class Improvement(Struct, frozen=True):
    enabled: bool = False


class ProtocolSettings(Struct, frozen=True):
    steps: str
    timeout_seconds: float = 300


class SandboxSettings(Struct, frozen=True):
    tier: str = ""
    docker: dict[str, Any] = {}
    gvisor: dict[str, Any] = {}
    firecracker: dict[str, Any] = {}
    openshell: dict[str, Any] = {}


class PolicySettings(Struct, frozen=True):
    engine: Literal["cedar"] = "cedar"
    enforcement: str = "strict"
    policy_dir: str = "policies"

    def __post_init__(self) -> None:
        if self.policy_dir.removeprefix("./").rstrip("/") != "policies":
            raise ValueError("`remit trust` signs only the folder `policies`, so keep the policies there")


class SchemaPinSettings(Struct, frozen=True):
    mode: Literal["tofu", "strict", "disabled"] = "tofu"
    # Those that a client of `remit mcp` may have a schema checked with.
    keys: tuple[str, ...] = ()


class Settings(Struct, frozen=True):
    format: Literal[1] = 1
    run: RunLimits = RunLimits()
    models: dict[str, ModelSettings] = {}
    data: DataLabels = DataLabels()
    tools: ToolSettings = ToolSettings()
    recovery: dict[str, Recovery] = {}
    drift: Drift = Drift()
    improvement: Improvement = Improvement()
    protocols: dict[str, ProtocolSettings] = {}
    knowledge: KnowledgeSettings = KnowledgeSettings()
    agentpin: AgentPinSettings = AgentPinSettings()
    sandbox: SandboxSettings = SandboxSettings()
    policy: PolicySettings = PolicySettings()
    schemapin: SchemaPinSettings = SchemaPinSettings()
    up: UpSettings = UpSettings()
    http: HttpSettings = HttpSettings()
    escalation: Escalation = Escalation()
    mail: MailSettings = MailSettings()
    peers: dict[str, Peer] = {}
    # Symbiont's tables that have no bearing on a run.
    runtime: dict[str, Any] = {}
    storage: dict[str, Any] = {}


def read_settings(texts: Mapping[str, str]) -> tuple[Settings, list[str]]:
    """Return the settings, and any warnings. A table of `remit.toml` takes the place of Symbiont's whole table."""
    settings, warnings = Settings(), list[str]()
    for name in (name for name in SETTINGS if name in texts):
        document = (Document if name == "remit.toml" else Reader)(texts[name], name, _REMEDY)
        own, given = document.read(Settings), {key.lower() for key in document.table}
        settings = replace(settings, **{key: getattr(own, key) for key in own.__struct_fields__ if key in given})
        warnings += getattr(document, "warnings", [])
    return settings, warnings
