"""The tables of a ToolClad manifest, and of the files beside it. docs/tools.md explains each key."""

import difflib
import re
from typing import Any, Literal

import regex
from msgspec import Struct, inspect

from remit.core import limits
from remit.core.documents import Document, check_ranges

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
NAME_RULE = "A name is a letter, then up to 63 letters, digits, `_` and `-`"

RiskTier = Literal["low", "medium", "high", "critical"]
Format = Literal["text", "json", "jsonl", "csv", "xml"]


class Reader(Document):
    """Symbiont ignores a key that it does not know. So does this, with a warning, since it may be a misspelt guard."""

    def __init__(self, text: str, source: str, remedy: str = "See `remit docs tools`.") -> None:
        super().__init__(text, source, remedy)
        self.warnings: list[str] = []
        self.misspelt: list[str] = []

    def warn(self, path: tuple[str | int, ...], problem: str, remedy: str) -> None:
        self.warnings.append(str(self.error(path, problem, remedy)))

    def _struct(self, table: dict[str, Any], shape: inspect.StructType, path: tuple[str | int, ...]) -> Any:
        names = [field.encode_name for field in shape.fields]
        known = {key: item for key, item in table.items() if key.lower().replace("-", "_") in names}
        for key in (key for key in table if key not in known):
            close = difflib.get_close_matches(key.lower(), names, 1)
            self.warn((*path, key), f"The key `{key}` is ignored", f"Did you mean `{close[0]}`?" if close else "")
            self.misspelt += self.warnings[-1:] if close else []
        return super()._struct(known, shape, path)


def _check_pattern(pattern: str | None) -> None:
    try:
        regex.compile(pattern or "")
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None


class Limited(Struct, frozen=True, kw_only=True):
    """What an argument and a project's type can both say."""

    description: str | None = None
    allowed: tuple[Any, ...] | None = None
    pattern: str | None = None
    min: int | None = None
    max: int | None = None
    clamp: bool | None = None
    schemes: tuple[str, ...] | None = None
    scope_check: bool | None = None

    def __post_init__(self) -> None:
        _check_pattern(self.pattern)
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")


class Argument(Limited, frozen=True, kw_only=True):
    type: str
    position: int = 0
    required: bool = False
    default: Any = None
    sanitize: tuple[str, ...] = ()
    feeds_decision: bool = False


class ProjectType(Limited, frozen=True, kw_only=True):
    base: str


class Types(Struct, frozen=True):
    types: dict[str, ProjectType] = {}


class Cedar(Struct, frozen=True):
    resource: str
    action: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*(?:::[A-Za-z_]\w*)*", self.resource, re.ASCII):
            raise ValueError(f"{self.resource!r} is not a Cedar type, such as Tool::Greet")


class Evidence(Struct, frozen=True):
    output_dir: str
    capture: bool = True
    hash: Literal["sha256"] = "sha256"

    def __post_init__(self) -> None:
        if ".." in self.output_dir or not self.output_dir.isprintable():
            raise ValueError("`output_dir` cannot hold `..` or a control character")


class About(Struct, frozen=True):
    name: str
    version: str
    description: str
    binary: str = ""
    mode: Literal["oneshot", "session", "browser"] = "oneshot"
    timeout_seconds: int = 30
    risk_tier: RiskTier = "low"
    human_approval: bool = False
    cedar: Cedar | None = None
    evidence: Evidence | None = None

    def __post_init__(self) -> None:
        check_ranges(self, timeout_seconds=(1, limits.TOOL_SECONDS))
        if not NAME.fullmatch(self.name):
            raise ValueError(NAME_RULE)


class Conditional(Struct, frozen=True):
    when: str
    template: str


class Command(Struct, frozen=True):
    template: str = ""
    executor: str = ""
    defaults: dict[str, Any] = {}
    mappings: dict[str, dict[str, str]] = {}
    conditionals: dict[str, Conditional] = {}


class Output(Struct, frozen=True):
    format: Format
    parser: str = ""
    envelope: bool = True
    schema: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(?i)|builtin:(?:text|jsonl?|csv|xml)|custom:.+", self.parser.strip()):
            raise ValueError("`parser` is builtin:FORMAT or custom:PATH")

    @property
    def custom(self) -> str | None:
        kind, _, path = self.parser.strip().partition(":")
        return path if kind.lower() == "custom" else None


class Http(Struct, frozen=True):
    method: Literal["get", "post", "put", "delete", "patch", "head"]
    url: str
    headers: dict[str, str] = {}
    body_template: str = ""
    success_status: tuple[int, ...] = ()
    error_status: tuple[int, ...] = ()


class Mcp(Struct, frozen=True):
    server: str
    tool: str
    field_map: dict[str, str] = {}


class Server(Struct, frozen=True):
    command: str
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    public_key_url: str | None = None

    def __post_init__(self) -> None:
        if "\0" in "".join((self.command, *self.args, *self.env, *self.env.values())) or "=" in "".join(self.env):
            raise ValueError("A server cannot be given a NUL, or a variable with `=` in its name")


class Servers(Struct, frozen=True):
    servers: dict[str, Server] = {}


class Subcommand(Struct, frozen=True, kw_only=True):
    description: str
    risk_tier: RiskTier = "low"
    human_approval: bool = False
    args: dict[str, Argument] = {}


class Line(Subcommand, frozen=True, kw_only=True):
    """One kind of line that may be typed into a session."""

    pattern: str
    extract_target: bool = False
    finalize: bool = False

    def __post_init__(self) -> None:
        _check_pattern(self.pattern)


class Interaction(Struct, frozen=True):
    input_sanitize: tuple[str, ...] = ()
    output_max_bytes: int = limits.MIB
    output_wait_ms: int = 2000

    def __post_init__(self) -> None:
        check_ranges(
            self, output_max_bytes=(1, limits.TOOL_OUTPUT_BYTES), output_wait_ms=(1, 1000 * limits.TOOL_SECONDS)
        )


class Lifetime(Struct, frozen=True, kw_only=True):
    startup_timeout_seconds: int = 30
    idle_timeout_seconds: int = 300
    session_timeout_seconds: int = 1800
    max_interactions: int = 100

    def __post_init__(self) -> None:
        check_ranges(self, **dict.fromkeys(Lifetime.__struct_fields__, (1, limits.TOOL_SECONDS)))


class Session(Lifetime, frozen=True, kw_only=True):
    startup_command: str
    ready_pattern: str
    interaction: Interaction = Interaction()
    commands: dict[str, Line] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_pattern(self.ready_pattern)


class BrowserScope(Struct, frozen=True):
    allowed_domains: tuple[str, ...] = ()
    blocked_domains: tuple[str, ...] = ()
    allow_external: bool = False


class BrowserState(Struct, frozen=True):
    fields: tuple[str, ...] = ()


class Browser(Lifetime, frozen=True, kw_only=True):
    engine: str = "cdp"
    headless: bool = True
    connect: Literal["launch", "live"] = "launch"
    extract_mode: Literal["accessibility_tree", "html", "text"] = "accessibility_tree"
    scope: BrowserScope = BrowserScope()
    state: BrowserState = BrowserState()
    commands: dict[str, Subcommand] = {}


class Filesystem(Struct, frozen=True):
    read: tuple[str, ...] = ()
    create: tuple[str, ...] = ()
    max_file_bytes: int = 8 * limits.MIB

    def __post_init__(self) -> None:
        check_ranges(self, max_file_bytes=(1, limits.TOOL_FILE_BYTES))
        if len(self.read) > limits.TOOL_INPUT_FILES or len(self.create) > 1:
            raise ValueError(f"A call can read {limits.TOOL_INPUT_FILES} files, and create one")


class Manifest(Struct, frozen=True):
    tool: About
    output: Output
    args: dict[str, Argument] = {}
    command: Command = Command()
    http: Http | None = None
    mcp: Mcp | None = None
    session: Session | None = None
    browser: Browser | None = None
    filesystem: Filesystem = Filesystem()

    @property
    def back_end(self) -> str:
        if self.tool.mode != "oneshot":
            return self.tool.mode
        return "http" if self.http else "mcp" if self.mcp else "command"

    @property
    def subcommands(self) -> dict[str, Subcommand]:
        table = {"session": self.session, "browser": self.browser}.get(self.tool.mode)
        return dict(table.commands) if table else {}
