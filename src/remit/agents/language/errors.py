"""Errors that point at a place in a file."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

from remit.core.errors import RemitError
from remit.core.text import visible

BOM = "\ufeff"
NEWLINE = re.compile(r"\r\n?|\n")
_WINDOW = 60
_QUOTED = 40


class SourceError(RemitError):
    """A fault in a .symbi file. `excerpt` is its line and a caret under it, ready to print."""

    def __init__(
        self, problem: str, remedy: str = "", excerpt: Sequence[str] = (), line: int = 0, column: int = 0
    ) -> None:
        super().__init__(problem, remedy)
        self.excerpt = list(excerpt)
        self.line = line
        self.column = column


class Document:
    """A file's text, which turns an offset into a line and a column."""

    def __init__(self, text: str, name: str) -> None:
        self.text = text
        self.name = name

    @cached_property
    def _starts(self) -> list[int]:
        return [int(self.text.startswith(BOM)), *(found.end() for found in NEWLINE.finditer(self.text))]

    @property
    def newline(self) -> str:
        found = NEWLINE.search(self.text)
        return found[0] if found else "\n"

    def line(self, offset: int) -> int:
        return max(bisect_right(self._starts, offset), 1)

    def line_start(self, offset: int) -> int:
        return self._starts[self.line(offset) - 1]

    def error(self, offset: int, problem: str, remedy: str) -> SourceError:
        line, start = self.line(offset), self.line_start(offset)
        column = max(offset - start, 0) + 1
        before = "..." * (offset - start > _WINDOW) + self.text[max(start, offset - _WINDOW) : offset]
        rest = NEWLINE.split(self.text[offset : offset + _WINDOW + 1])[0]
        after = rest[:_WINDOW] + "..." * (len(rest) > _WINDOW)
        before, after = (visible(part.replace("\t", "    ")) for part in (before, after))
        excerpt = [(before + after).rstrip(), " " * sum(map(_cells, before)) + "^"]
        return SourceError(f"{self.name}:{line}:{column}: {problem}", remedy, excerpt, line, column)


def quoted(text: str) -> str:
    """Quote part of a file on one short line."""
    return f"`{visible(text[:_QUOTED])}{'...' * (len(text) > _QUOTED)}`"


def either(words: Sequence[str]) -> str:
    *first, last = (f"`{word}`" for word in words)
    return f"{', '.join(first)} or {last}" if first else last


def _cells(char: str) -> int:
    if unicodedata.category(char) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(char) in "WF" else 1
