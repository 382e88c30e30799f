"""What each kind of block means, as checked values."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from remit.agents.language.errors import Document
from remit.agents.language.settings import Settings, unquote
from remit.agents.language.tree import Node

_SANDBOXES = ("bubblewrap", "seatbelt", "landlock", "podman", "docker", "gvisor", "firecracker", "openshell", "e2b")
_TIERS = ("tier1", "tier2", "tier3")
_SCHEDULE_OPTIONS = ("input", "jitter", "max_concurrent", "overlap", "missed", "max_retries", "session_mode")
_SCHEDULE_CHOICES = {"overlap": ("skip", "wait"), "missed": ("once", "skip", "all")}
_PROVIDERS = ("github", "stripe", "slack")
_PLATFORMS = ("slack", "teams", "mattermost")
SESSION_MODES = {"summary": "EphemeralWithSummary", "shared": "SharedPersistent", "fresh": "FullyEphemeral"}


@dataclass(frozen=True, slots=True)
class PolicyBlock:
    """A block as written, whether or not its rules can be enforced."""

    name: str
    line: int
    node: Node = field(repr=False, compare=False)
    document: Document = field(repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    line: int
    parameters: tuple[tuple[str, str], ...]
    returns: str | None
    has_body: bool


@dataclass(frozen=True, slots=True)
class TypeDefinition:
    """Another name for the type `alias`, or else a record of `fields`."""

    name: str
    line: int
    alias: str | None
    fields: tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Agent:
    """`settings` holds every `with` key, and `timeout` is in seconds."""

    name: str
    line: int
    parameters: tuple[tuple[str, str], ...]
    returns: str | None
    capabilities: tuple[str, ...]
    policies: tuple[PolicyBlock, ...]
    functions: tuple[Function, ...]
    settings: dict[str, Any]
    sandbox: str | None
    timeout: float | None
    has_body: bool
    node: Node = field(repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class MemoryBlock:
    name: str
    path: str = "data/agents"
    retention: timedelta = timedelta(days=90)
    vector_weight: float = 0.7
    keyword_weight: float = 0.3
    line: int = 0

    @property
    def weights(self) -> tuple[float, float]:
        return self.vector_weight, self.keyword_weight


@dataclass(frozen=True, slots=True)
class Schedule:
    """Exactly one of `cron` and `at` is set. Whoever runs the schedule reads their text, and the time zone's."""

    name: str
    line: int
    cron: str | None
    at: str | None
    timezone: str
    agent: str | None
    policy: str | None
    one_shot: bool
    audit: str | None
    deliver: str | None
    # remit's own keys, as they were written.
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class WebhookFilter:
    json_path: str
    equals: str | None
    contains: str | None


@dataclass(frozen=True, slots=True)
class Webhook:
    name: str
    line: int
    path: str
    provider: str
    secret: str | None
    agent: str | None
    filter: WebhookFilter | None


@dataclass(frozen=True, slots=True)
class Channel:
    name: str
    line: int
    platform: str
    workspace: str | None
    channels: tuple[str, ...]
    default_agent: str | None
    dlp_profile: str | None
    audit_level: str | None
    default_deny: bool
    policies: tuple[PolicyBlock, ...]
    data_classification: dict[str, str]


def read_policies(document: Document, parent: Node) -> tuple[PolicyBlock, ...]:
    return tuple(PolicyBlock(node.text, document.line(node.start), node, document) for node in parent.all("policy"))


def read_function(document: Document, node: Node) -> Function:
    return Function(node.text, document.line(node.start), _typed(node), _type(node), bool(node.children[-1].children))


def read_type(document: Document, node: Node) -> TypeDefinition:
    return TypeDefinition(node.text, document.line(node.start), _type(node), _typed(node))


def read_agent(document: Document, node: Node) -> Agent:
    settings = Settings(document, node.all("with"), ("sandbox", "timeout"))
    timeout = settings.duration("timeout", bare_seconds=True)
    return Agent(
        name=node.text,
        line=document.line(node.start),
        parameters=_typed(node),
        returns=_type(node),
        capabilities=tuple(unquote(name.text) for each in node.all("capabilities") for name in each.children),
        policies=read_policies(document, node),
        functions=tuple(read_function(document, each) for each in node.all("function")),
        settings=settings.values,
        sandbox=settings.choice("sandbox", _SANDBOXES + _TIERS),
        timeout=timeout.total_seconds() if timeout else None,
        has_body=any(each.children[-1].children for each in node.all("with", "function")),
        node=node,
    )


def read_memory(document: Document, node: Node) -> MemoryBlock:
    default = MemoryBlock(node.text)
    settings = Settings(document, [node], ("store", "path", "retention"))
    search = Settings(document, node.all("search"), ("vector_weight", "keyword_weight"))
    settings.choice("store", ("markdown",))
    return MemoryBlock(
        name=node.text,
        line=document.line(node.start),
        path=settings.text("path") or default.path,
        retention=settings.duration("retention") or default.retention,
        vector_weight=search.weight("vector_weight", default.vector_weight),
        keyword_weight=search.weight("keyword_weight", default.keyword_weight),
    )


def read_schedule(document: Document, node: Node) -> Schedule:
    known = ("cron", "at", "timezone", "agent", "policy", "one_shot", "audit", "deliver", *_SCHEDULE_OPTIONS)
    settings = Settings(document, [node], known)
    settings.refuse_misspelt(known)
    jitter = None if settings.values.get("jitter") == 0 else settings.duration("jitter", bare_seconds=True)
    options = {key: settings.values[key] for key in _SCHEDULE_OPTIONS if key in settings.values}
    options |= {key: settings.choice(key, choices) for key, choices in _SCHEDULE_CHOICES.items() if key in options}
    modes = SESSION_MODES | {each.lower(): each for each in SESSION_MODES.values()}
    options |= {"session_mode": modes[mode]} if (mode := settings.choice("session_mode", list(modes))) else {}
    if ("cron" in settings.values) == ("at" in settings.values):
        remedy = 'Give `cron: "0 9 * * *"` to repeat, or `at: "2030-01-31T09:00:00Z"` to run once.'
        raise document.error(node.start, "a schedule needs exactly one of `cron` and `at`", remedy)
    return Schedule(
        name=node.text,
        line=document.line(node.start),
        cron=settings.text("cron"),
        at=settings.text("at"),
        timezone=settings.text("timezone") or "UTC",
        agent=settings.text("agent"),
        policy=settings.text("policy"),
        one_shot=settings.flag("one_shot"),
        audit=settings.choice("audit", ("none", "errors_only", "all_operations")),
        deliver=settings.text("deliver"),
        options=options | ({"jitter": int(jitter.total_seconds())} if jitter else {}),
    )


def read_webhook(document: Document, node: Node) -> Webhook:
    settings = Settings(document, [node], known := ("path", "provider", "secret", "agent"))
    settings.refuse_misspelt(known)
    if not (path := settings.text("path")):
        raise document.error(node.start, "this webhook has no `path`", 'Add one, such as `path "/hooks/github"`.')
    provider = (settings.word("provider", _PROVIDERS) or "").lower()
    filters = node.all("filter")
    return Webhook(
        name=node.text,
        line=document.line(node.start),
        path=path,
        provider=provider if provider in _PROVIDERS else "custom",
        secret=settings.text("secret"),
        agent=settings.text("agent"),
        filter=_filter(document, filters) if filters else None,
    )


def _filter(document: Document, nodes: list[Node]) -> WebhookFilter:
    settings = Settings(document, nodes, ("json_path", "equals", "contains"))
    json_path, equals, contains = settings.text("json_path"), settings.text("equals"), settings.text("contains")
    if not json_path or not (equals or contains):
        remedy = 'Write it like `filter { json_path "$.action" equals "opened" }`.'
        raise document.error(nodes[0].start, "a filter needs `json_path`, and `equals` or `contains`", remedy)
    return WebhookFilter(json_path, equals, contains)


def read_channel(document: Document, node: Node) -> Channel:
    known = ("platform", "workspace", "channels", "default_agent", "dlp_profile", "audit_level", "default_deny")
    settings = Settings(document, [node], known)
    settings.refuse_misspelt(known)
    if not (platform := settings.word("platform", _PLATFORMS)):
        raise document.error(node.start, "this channel has no `platform`", 'Add one, such as `platform: "slack"`.')
    classes = Settings(document, node.all("data_classification"))
    return Channel(
        name=node.text,
        line=document.line(node.start),
        platform=platform,
        workspace=settings.text("workspace"),
        channels=settings.texts("channels"),
        default_agent=settings.text("default_agent"),
        dlp_profile=settings.text("dlp_profile"),
        audit_level=settings.text("audit_level"),
        default_deny=settings.flag("default_deny"),
        policies=read_policies(document, node),
        data_classification={key: str(classes.choice(key, ("redact", "block", "allow"))) for key in classes.values},
    )


def _typed(node: Node) -> tuple[tuple[str, str], ...]:
    return tuple((each.text, _spelled(each.children[0])) for each in node.all("parameter", "attribute"))


def _type(node: Node) -> str | None:
    return next(map(_spelled, node.all("type")), None)


def _spelled(node: Node) -> str:
    return f"{node.text}<{', '.join(map(_spelled, node.children))}>" if node.children else node.text
