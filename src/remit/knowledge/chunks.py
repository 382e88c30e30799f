"""Cuts a text into pieces that fit a model's window: at headings, then paragraphs, sentences, lines and words."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from msgspec import Struct

Measure = Callable[[str], int]
_Span = tuple[int, int]

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_FENCE = re.compile(r" {0,3}(`{3,}(?!.*`)|~{3,})")
_BREAKS = tuple(map(re.compile, (r"\n\n+", r"[.!?]\s+|[\u3002\uff01\uff1f]", r"\n", r"\s+")))
# A tokenizer counts a long run of letters as one unknown word, so length is capped too.
_CHARS_IN_TOKEN = 12


class Chunk(Struct, frozen=True):
    """`headings` are those above `text`. They help to find it, and fit the window with it."""

    text: str
    line: int
    headings: str = ""

    @property
    def searched(self) -> str:
        return f"{self.headings}\n{self.text}" if self.headings else self.text


def split(text: str, tokens: Measure, window: int) -> list[Chunk]:
    """Every character but white space is in exactly one chunk. Lines end in a bare newline."""

    def size(part: str) -> int:
        least = -(-len(part) // _CHARS_IN_TOKEN)
        return least if least > window else max(least, tokens(part))

    chunks, line, counted = [], 1, 0
    for section, body, above in _sections(text):
        while above and size(" > ".join(above)) > window // 4:
            above = above[1:]
        headings = " > ".join(above)
        room = window - (size(headings) + 1 if headings else 0)
        for start, end in _fit(text, section, body, size, room):
            if piece := text[start:end].strip():
                begins = text.index(piece[0], start)
                line, counted = line + text.count("\n", counted, begins), begins
                chunks.append(Chunk(piece, line, headings))
    return chunks


def _sections(text: str) -> Iterator[tuple[_Span, int, list[str]]]:
    """Yield each section, where its body starts, and its headings. One with no body joins the next."""
    above: dict[int, str] = {}
    start, at, body, fence = 0, 0, None, ""
    for line in text.split("\n"):
        if not fence and (heading := _HEADING.match(line)):
            if body is not None:
                yield (start, at), body, list(above.values())
                start, body = at, None
            depth = len(heading[1])
            above = {level: title for level, title in above.items() if level < depth} | {depth: heading[2]}
        elif body is None and line.strip():
            body = at
        if found := _FENCE.match(line):
            fence = found[1] if not fence else "" if found[1].startswith(fence) else fence
        at += len(line) + 1
    yield (start, len(text)), start if body is None else body, list(above.values())


def _fit(text: str, span: _Span, body: int, size: Measure, room: int, level: int = 0) -> Iterator[_Span]:
    start, end = span
    if end - start <= 1 or size(text[start:end]) <= room:
        yield span
        return
    if level >= len(_BREAKS):
        middle = (start + end) // 2
        groups = [(start, middle), (middle, end)]
    else:
        # A heading stays with what follows it, unless only cuts between words are left.
        first = max(start, body) if level < len(_BREAKS) - 1 else start
        cuts = [start, *(found.end() for found in _BREAKS[level].finditer(text, first, end)), end]
        groups, used = [], 0
        for left, right in pairwise(cuts):
            needed = size(text[left:right])
            if groups and used + needed <= room:
                groups[-1], used = (groups[-1][0], right), used + needed
            else:
                groups.append((left, right))
                used = needed
    for group in groups:
        yield from _fit(text, group, body, size, room, level + 1)
