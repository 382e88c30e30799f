"""One file as the scanner reads it: its passages, and what leads up to each.

Markdown is split here by lines, since a full parser takes longer than the whole rest of a scan.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import accumulate

from remit.core.redaction import recordable
from remit.skills.scanner.findings import Finding, Level
from remit.skills.scanner.rules import has, plain

_FENCE = re.compile(r"[ \t>]*(?:(?:[-*+]|\d+\.)[ \t]+)?(`{3,}|~{3,})[ \t]*([\w+#-]*)[^`]*$")
_HEADING = re.compile(r"(#{1,6})[ \t]")
_ITEM = re.compile(r"[ \t]*(?:[-*+][ \t]|\d+[.)][ \t]|\|)")
# In a block with one of these languages, the words are still meant for a reader.
_WORDS = frozenset({"", "text", "txt", "markdown", "md", "plaintext", "prompt", "xml"})
_EXCERPT_CHARS = 120
_OPENING_BYTES = 500


class Position(Enum):
    """How surely an agent will read or run a file."""

    MAIN = "main"
    SCRIPT = "script"
    REFERENCE = "reference"
    SAMPLE = "sample"


@dataclass(frozen=True, slots=True)
class Passage:
    """Lines `first` to `last`, counted from 0. `language` is None for prose. `lead` is the lines that lead to it."""

    first: int
    last: int
    language: str | None = None
    lead: tuple[int, ...] = ()

    @property
    def is_code(self) -> bool:
        return self.language is not None

    @property
    def is_prose(self) -> bool:
        return self.language is None or self.language in _WORDS


class Text:
    """`language` is None for a file of prose."""

    def __init__(self, name: str, content: str, position: Position, language: str | None = None) -> None:
        self.name, self.position, self.language = name, position, language
        self.content = content.replace("\r\n", "\n").replace("\r", "\n")
        self.plain = plain(self.content)

    @cached_property
    def lines(self) -> list[str]:
        return self.content.split("\n")

    @cached_property
    def passages(self) -> list[Passage]:
        return _split(self.lines) if self.language is None else [Passage(0, len(self.lines) - 1, self.language)]

    @property
    def is_direct(self) -> bool:
        """Whether an agent is sure to read or run it."""
        return self.position in (Position.MAIN, Position.SCRIPT)

    @cached_property
    def is_about_defence(self) -> bool:
        return has("%defends%", self.plain[:_OPENING_BYTES])

    def line_at(self, offset: int) -> int:
        """`offset` is in `plain`."""
        return bisect_right(self._starts, offset) - 1

    def start_of(self, line: int) -> int:
        return self._starts[max(0, min(line, len(self._starts) - 1))]

    def between(self, first: int, last: int) -> bytes:
        return self.plain[self.start_of(first) : self.start_of(last + 1)]

    def passage_at(self, line: int) -> Passage:
        at = bisect_right(self.passages, line, key=lambda passage: passage.first) - 1
        return self.passages[at] if at >= 0 and line <= self.passages[at].last else Passage(line, line)

    def finding(self, rule: str, category: str, level: Level, line: int, reason: str, shown: str = "") -> Finding:
        excerpt = recordable((shown or self.lines[line]).strip()[: 4 * _EXCERPT_CHARS], 4 * _EXCERPT_CHARS)
        return Finding(rule, category, level, self.name, line + 1, reason, excerpt[:_EXCERPT_CHARS])

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self.plain.split(b"\n")), initial=0))


def _split(lines: list[str]) -> list[Passage]:
    passages: list[Passage] = []
    headings: dict[int, int] = {}
    introduction: tuple[int, ...] = ()
    at = 0
    while at < len(lines):
        line, end = lines[at], at
        if fence := _FENCE.match(line):
            closers = (each for each in range(at + 1, len(lines)) if _closes(lines[each], fence[1]))
            end = next(closers, len(lines))
            before = (passages[-1].last,) if passages and not passages[-1].is_code else ()
            passages.append(Passage(at + 1, end - 1, fence[2].lower(), (*headings.values(), *before)))
        elif heading := _HEADING.match(line):
            # The title names the whole Skill, and says nothing about one passage.
            depth, introduction = len(heading[1]), ()
            headings = {level: each for level, each in headings.items() if level < depth}
            headings |= {depth: at} if depth > 1 else {}
            passages.append(Passage(at, at))
        elif line.strip():
            while end + 1 < len(lines) and not _starts_passage(lines[end + 1], lines[end]):
                end += 1
            is_item = bool(_ITEM.match(line)) or line.lstrip().startswith(">")
            passages.append(Passage(at, end, None, (*headings.values(), *(introduction if is_item else ()))))
            if not is_item:
                introduction = (end,)
            elif line.lstrip().startswith("|") and not lines[at - 1].lstrip().startswith("|"):
                introduction = (*introduction[:1], at)
        at = end + 1
    return passages


def _closes(line: str, fence: str) -> bool:
    bare = line.strip(" \t>")
    return bare.startswith(fence) and not bare.strip(fence[0])


def _starts_passage(line: str, previous: str) -> bool:
    starts_quote = line.startswith(">") != previous.startswith(">")
    return (
        starts_quote or not line.strip() or line == "---" or any(form.match(line) for form in (_FENCE, _HEADING, _ITEM))
    )
