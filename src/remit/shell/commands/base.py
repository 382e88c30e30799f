"""What a command is, and how it reads the rest of its line."""

import shlex
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from remit.core.errors import RemitError, UsageError

if TYPE_CHECKING:
    from remit.shell.workspace import Workspace

Handler = Callable[["Workspace", str], Awaitable[None]]


@dataclass(frozen=True)
class Command:
    """`words` can come first on its line. With `takes_prose`, a secret on the line is masked, and not refused."""

    name: str
    usage: str
    about: str
    run: Handler
    words: Sequence[str] | Callable[["Workspace"], Sequence[str]] = ()
    takes_agents: bool = False
    takes_prose: bool = False
    also: Sequence[str] = ()


def words_of(rest: str) -> list[str]:
    if "\0" in rest:
        raise UsageError("That line has a NUL in it")
    try:
        return shlex.split(rest)
    except ValueError:
        raise UsageError("A quote on that line is not closed") from None


def first_word(rest: str) -> tuple[str, str]:
    """An agent's name may have `@` before it."""
    first, after = [*rest.split(None, 1), "", ""][:2]
    return first.removeprefix("@"), after


def needed(value: str, example: str) -> str:
    if not value:
        raise UsageError("Something is missing from that line", f"Write it like: {example}")
    return value


def only_here(work: "Workspace", what: str) -> None:
    if work.remote:
        raise RemitError(f"The API of {work.remote.title} has no way to {what}", "/detach comes back to this machine.")
