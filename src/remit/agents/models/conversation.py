"""A conversation, in no provider's form, and the model that it is sent to."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from remit.agents.settings import ModelSettings
from remit.core.calls import parse_object
from remit.core.errors import RemitError

Stop = Literal["done", "length", "refused"]


@dataclass(frozen=True, slots=True)
class Model:
    """`settings` has its name and address filled in."""

    settings: ModelSettings
    key: str = field(repr=False)
    is_local: bool

    @property
    def title(self) -> str:
        return f"{self.settings.provider}/{self.settings.model}"

    @property
    def place(self) -> str:
        return "local" if self.is_local else "remote"


class ToolSpec(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Asked:
    """A call that a model asks for. Its arguments are kept as it wrote them, which may not be JSON."""

    id: str
    name: str
    text: str

    def arguments(self) -> dict[str, Any]:
        return parse_object((self.text.strip() or "{}").encode(errors="surrogatepass"), "What was given")

    @property
    def signature(self) -> str:
        """It is the same for the same call, however the model spaced and ordered it."""
        return f"{self.name} {json.dumps(self.arguments_or_none(), sort_keys=True)}"

    def arguments_or_none(self) -> dict[str, Any]:
        """For sending the conversation back, which a provider refuses unless each call's arguments are an object."""
        try:
            return self.arguments()
        except RemitError:
            return {}


@dataclass(slots=True)
class Usage:
    """`input` counts every token of the prompt, of which some were read from a cache or written to one."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float | None = None


@dataclass(slots=True)
class Reply:
    """`parts` are in the provider's own form, with the signatures that it wants back."""

    model: Model
    text: str = ""
    calls: list[Asked] = field(default_factory=list)
    stop: Stop | None = None
    usage: Usage = field(default_factory=Usage)
    parts: list[dict[str, Any]] = field(default_factory=list)


class Told(NamedTuple):
    """What the model is told of one call."""

    call: Asked
    text: str
    is_error: bool


class Exchange(NamedTuple):
    reply: Reply
    results: list[Told]


class Said(NamedTuple):
    """An earlier turn of a conversation."""

    task: str
    answer: str


class Prompt(NamedTuple):
    system: str
    task: str
    exchanges: list[Exchange]
    tools: list[ToolSpec]
    max_output: int
    temperature: float | None
    earlier: tuple[Said, ...] = ()

    def opening(self, models_role: str) -> list[tuple[str, str]]:
        """Return who says what, up to the task. Providers refuse a message with no text."""
        pairs = ((("user", each.task), (models_role, each.answer)) for each in self.earlier)
        return [*((role, text.strip() or "…") for pair in pairs for role, text in pair), ("user", self.task)]


class Request(NamedTuple):
    url: str
    headers: dict[str, str]
    body: dict[str, Any]


class ModelError(RemitError):
    """`wait` is how long the provider asks for before another try."""

    def __init__(self, problem: str, remedy: str = "", *, is_passing: bool = False, wait: float | None = None) -> None:
        super().__init__(problem, remedy)
        self.is_passing, self.wait = is_passing, wait


class TooLongError(ModelError):
    """The prompt does not fit in the model's window."""


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
