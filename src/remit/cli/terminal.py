"""Printing and asking. No text is read as markup, and none can carry a control character."""

import contextlib
import json
import sys
import termios
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from cyclopts import Parameter, validators

from remit.core.errors import RemitError
from remit.core.text import visible

# Rich is slow to import, so a command that prints nothing with it does without.
if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

Json = Annotated[bool, Parameter(name="--json", help="Print JSON.", show_default=False)]
Yes = Annotated[bool, Parameter(name=["--yes", "-y"], help="Do not ask first.", show_default=False)]
Flag = Annotated[bool, Parameter(show_default=False)]
Limit = Annotated[
    int, Parameter(name=["--limit", "-n"], help="How many, or 0 for all.", validator=validators.Number(gte=0))
]
Port = Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65_535))]

# Text, or text and its style.
Piece = str | tuple[str, str]

_VERDICT_STYLES = {"allow": "green", "redact": "blue", "hold": "yellow", "deny": "red"}
_is_stdout_kept = ContextVar("is_stdout_kept", default=False)


@contextlib.contextmanager
def keeping_stdout(is_for_json: bool) -> Iterator[None]:
    """With --json, whatever is said to a person goes to standard error."""
    token = _is_stdout_kept.set(is_for_json)
    try:
        yield
    finally:
        _is_stdout_kept.reset(token)


def say(*pieces: Piece) -> None:
    _console().print(_text(*pieces))


def tell(*lines: str | None) -> None:
    """Print remarks on standard error. Empty ones are left out."""
    for line in filter(None, lines):
        print(visible(line), file=sys.stderr, flush=True)


def hanging(lead: Piece, text: Piece) -> None:
    """Print text that wraps under itself, to the right of `lead`."""
    console, first = _console(), _text(lead)
    for place, line in enumerate(_text(text).wrap(console, max(console.width - len(first), 20))):
        line.rstrip()
        console.print((_text(" " * len(first)) if place else first) + line)


def verdict(name: str, width: int = 0) -> Piece:
    return name.ljust(width), f"bold {_VERDICT_STYLES.get(name, '')}"


def print_json(value: Any) -> None:
    if (sys.stdout.encoding or "utf-8").lower() == "utf-8":
        print(msgspec.json.encode(value).decode(), flush=True)
    else:
        print_ascii_json(value)


def print_ascii_json(value: Any) -> None:
    """For an agent's own text, which may hold lone surrogates and characters that a terminal would obey."""
    print(json.dumps(msgspec.to_builtins(value), separators=(",", ":")).replace("\x7f", "\\u007f"), flush=True)


def print_document(text: str) -> None:
    for line in text.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        print("\t".join(map(visible, line.split("\t"))), file=sys.stderr if _is_stdout_kept.get() else None)


def quote(line: str, style: str, margin: str) -> None:
    """Print someone else's line. At a terminal it is folded here, so that each part of it has the margin."""
    from rich.cells import chop_cells

    console, shown = _console(), visible(line)
    parts = chop_cells(shown, max(console.width - len(margin), 20)) if console.is_terminal and shown else [shown]
    for place, part in enumerate(parts):
        console.print(_text((margin.replace("│", "┊") if place else margin, "dim"), (part, style)))


def table(rows: Iterable[Sequence[Piece]], headings: Sequence[str] = ()) -> None:
    """Only the last column wraps, and only in a terminal."""
    from rich.table import Table
    from rich.text import Text

    cells = [[_text(cell) for cell in row] for row in rows]
    grid = Table(box=None, show_header=bool(headings), header_style="dim", pad_edge=False)
    count = len(headings or (cells or [[]])[0])
    for position in range(count):
        grid.add_column(headings[position] if headings else "", no_wrap=position < count - 1, overflow="fold")
    for row in cells:
        grid.add_row(*row)
    console = _console(None if sys.stdout.isatty() else 10_000)
    for line in console.render_lines(grid, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text)


def show_diff(lines: list[str]) -> None:
    for line in lines:
        say((line.expandtabs(4), {"+": "green", "-": "red"}.get(line[0], "dim")))


def agrees(question: str, *, yes: bool = False) -> bool:
    """Whether to make a change. With `yes`, nobody is asked."""
    if not (is_agreed := yes or confirm(question)):
        say("Nothing was changed.")
    return is_agreed


def confirm(question: str) -> bool:
    if not sys.stdin.isatty():
        raise RemitError("There is no terminal to ask on, so nothing was changed", "Pass --yes to go ahead.")
    return ask(f"{question} [y/N]") in ("y", "yes")


def ask(question: str, *, fresh: bool = False) -> str:
    """With `fresh`, what was typed before the question appeared does not answer it."""
    if fresh:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    print(f"{question} ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower()


def _console(width: int | None = None) -> "Console":
    from rich.console import Console

    return Console(soft_wrap=True, width=width, stderr=_is_stdout_kept.get())


def _text(*pieces: Piece) -> "Text":
    from rich.text import Text

    return Text.assemble(*(visible(each) if isinstance(each, str) else (visible(each[0]), each[1]) for each in pieces))
