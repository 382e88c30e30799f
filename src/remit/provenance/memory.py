"""What provenance needs to know about a session's past."""

from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from remit.core.data import shipped
from remit.effects.contracts import Label

# `prompt`, `result` and `approval` vouch. A `link` was given by a result, a value was `written` or `fetched` by the
# agent, and a call was `approved` whole.
Fact = Literal["prompt", "result", "approval", "link", "written", "fetched", "approved"]


class Note(NamedTuple):
    """One thing to remember. Notes can be looked up, and never listed."""

    fact: Fact
    type: str
    value: str


class Labelled(NamedTuple):
    label: Label
    # Such as "an access token".
    description: str
    value: str
    # A weak secret, such as `postgres16`, may as well be an ordinary word.
    is_weak: bool = False


class Memory(Protocol):
    @property
    def outsider(self) -> str | None:
        """What first gave the session an outsider's text, if anything has."""

    @property
    def outsider_since(self) -> float: ...

    @property
    def prompts(self) -> Sequence[str]: ...

    @property
    def labelled(self) -> Sequence[Labelled]: ...

    def has(self, note: Note) -> bool: ...


class Blank:
    """The memory of a session in which nothing has happened."""

    outsider = None
    outsider_since = 0.0
    prompts = ()
    labelled = ()

    def has(self, note: Note) -> bool:
        return False


class Known(Struct):
    sites: frozenset[str]
    viewers: frozenset[str]
    outside_programs: frozenset[str]
    agents: frozenset[str]
    deleting: frozenset[str]


@cache
def known() -> Known:
    return shipped("remit.provenance", "known.toml", Known)
