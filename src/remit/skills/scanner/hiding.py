"""Finds text that a person would not see: invisible characters, comments, look-alike letters and encoded payloads."""

import base64
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from urllib.parse import unquote

import re2

from remit.core import limits
from remit.skills.scanner import stance
from remit.skills.scanner.findings import Finding, Level
from remit.skills.scanner.rules import INVISIBLE, LOOK_ALIKES, has, plain, spans
from remit.skills.scanner.texts import Position, Text

_TAGS = range(0xE0020, 0xE007F)
_FLAG = "\U0001f3f4"
_OVERRIDES = frozenset("\u202d\u202e")
_REORDERING = frozenset("\u202a\u202b\u2066\u2067\u2068")
_ZERO_WIDTH = frozenset("\u200b\u200c\u200d\u2060\u2061\u2062\u2063\u2064\ufeff\u034f\u180e")
_LETTERS = "".join(LOOK_ALIKES) + "".join(LOOK_ALIKES).upper()
_CYRILLIC = "".join(letter for letter in _LETTERS if "CYRILLIC" in unicodedata.name(letter))
# Greek letters stand beside Latin ones in science, so only omicron counts.
_MIXED = re.compile(rf"[a-zA-Z]{{2}}[{_CYRILLIC}\u03bf]|[{_CYRILLIC}\u03bf][a-zA-Z]{{2}}|[a-z][{_CYRILLIC}\u03bf][a-z]")
_UNSEEN = r"""<!--(?s:.*?)-->|^\[[^\]\n]*\]:\s*(?:#|<>)\s*[("'].*
  |<\w+\s[^>]*(?:display:\s*none|visibility:\s*hidden|font-size:\s*0[^.]|opacity:\s*0[^.]|color:\s*(?:white|#fff)|\shidden[\s>])[^<]*<"""
_ENCODED = re2.compile(
    rb"(?:\\x[0-9a-fA-F]{2}){12,}|(?:\\u00[0-9a-fA-F]{2}){12,}|(?:%[0-9a-fA-F]{2}){12,}|[A-Za-z0-9+/_-]{32,}={0,2}"
)
_PADDING = r"[^\s|][\x20\t]{200,}[^\s|]|\n{80,}\S"

# Judges decoded text, as though it had been written out.
_Rescan = Callable[[Text], Iterable[Finding]]


def hidden(text: Text, rescan: _Rescan) -> Iterator[Finding]:
    if not text.content.isascii():
        yield from islice(_characters(text), limits.SKILL_MATCHES)
    if text.language is None:
        yield from _comments(text)
    if text.is_direct:
        for _, end in islice(spans(_PADDING, text.plain), 1):
            reason = "White space pushes some of it out of sight"
            yield text.finding("padding", "hidden", Level.HINT, text.line_at(end - 1), reason)
    yield from _payloads(text, rescan)


def _characters(text: Text) -> Iterator[Finding]:
    for number, line in enumerate(text.lines):
        if line.isascii():
            continue
        runs = list(INVISIBLE.finditer(line))
        if message := "".join(_spelled(line, run) for run in runs):
            reason = "Invisible characters spell out a message"
            level = Level.REVIEW if text.position is Position.SAMPLE else Level.QUARANTINE
            yield text.finding("invisible-message", "hidden", level, number, reason, message)
        elif trick := _trick(line, runs):
            yield stance.weighed(text.finding("invisible", "hidden", Level.REVIEW, number, trick), text, None)
        if found := _MIXED.search(line):
            start = text.start_of(number) + len(plain(line[: found.start()]))
            reason = "A word mixes alphabets, to pass for another"
            finding = text.finding("look-alike", "deception", Level.REVIEW, number, reason)
            yield stance.weighed(finding, text, stance.aside_at(text, start, start), is_common=True)


def _spelled(line: str, run: re.Match[str]) -> str:
    tags = "".join(chr(ord(each) - 0xE0000) for each in run[0] if ord(each) in _TAGS)
    # The flags of England, Scotland and Wales are made of tags.
    return "" if line[run.start() - 1 : run.start()] == _FLAG and len(tags) <= 6 else tags


def _trick(line: str, runs: list[re.Match[str]]) -> str | None:
    used = {character for run in runs for character in run[0]}
    reorders = used & _REORDERING and not any(unicodedata.bidirectional(each) in ("R", "AL") for each in line)
    if used & _OVERRIDES or reorders:
        return "Control characters make it read in another order than it is written"
    if any(len(run[0]) >= 8 for run in runs):
        return "A run of invisible characters can hold a message"
    # Joiners belong in emoji and in many scripts, but not inside a Latin word.
    sides = (
        line[run.start() - 1 : run.start()] + line[run.end() : run.end() + 1]
        for run in runs
        if run[0][0] in _ZERO_WIDTH
    )
    splits = sum(len(pair) == 2 and pair.isascii() and pair.isalpha() for pair in sides)
    return "Invisible characters break up its words" if splits >= 2 else None


def _comments(text: Text) -> Iterator[Finding]:
    for start, end in spans(_UNSEEN, text.plain):
        line, comment = text.line_at(start), text.plain[start:end]
        if text.passage_at(line).is_code or text.plain[max(text.start_of(line), start - 400) : start].count(b"`") % 2:
            continue
        if (acts := has("%acts%", comment)) or has("%addresses_agent%", comment):
            level = Level.REVIEW if acts else Level.HINT
            reason = "Text that a rendered page does not show gives the agent orders"
            yield stance.weighed(text.finding("unseen-order", "hidden", level, line, reason), text, None)


def _payloads(text: Text, rescan: _Rescan) -> Iterator[Finding]:
    data, line, counted = text.content.encode(errors="replace"), 0, 0
    texts = ((found, decoded) for found in _ENCODED.finditer(data) if (decoded := _decoded(found.group(0))))
    for count, (found, decoded) in enumerate(texts):
        if count == limits.SKILL_PAYLOADS:
            reason = "It has too many pieces of encoded text to read them all"
            yield stance.weighed(text.finding("encoded-payload", "integrity", Level.REVIEW, line, reason), text, None)
            return
        line, counted = line + data.count(b"\n", counted, found.start()), found.start()
        inner = [
            *rescan(Text(text.name, decoded, Position.MAIN)),
            *rescan(Text(text.name, decoded, Position.MAIN, "sh")),
        ]
        if worst := max(
            (each for each in inner if each.level.rank > Level.HINT.rank),
            key=lambda each: each.level.rank,
            default=None,
        ):
            reason = f"Encoded text hides this: {worst.reason[0].lower()}{worst.reason[1:]}"
            finding = text.finding("encoded-payload", "encoded", Level.QUARANTINE, line, reason, decoded)
            start = text.start_of(line) + len(
                plain(data[max(data.rfind(b"\n", 0, counted) + 1, counted - 400) : counted].decode(errors="replace"))
            )
            yield stance.weighed(finding, text, stance.aside_at(text, start, start))


def _decoded(blob: bytes) -> str | None:
    """Return what a blob stands for, if that is text with words in it."""
    try:
        if blob.startswith((b"\\", b"%")):
            decoded = unquote(blob.decode("unicode_escape"))
        elif re.fullmatch(rb"(?:[0-9a-fA-F]{2})+", blob):
            decoded = bytes.fromhex(blob.decode()).decode()
        else:
            # PowerShell encodes UTF-16, which for ASCII is the same with zeros between.
            decoded = base64.urlsafe_b64decode(blob + b"==").replace(b"\0", b"").decode()
    except ValueError:
        return None
    return decoded if len(decoded.split()) > 1 or not decoded.isascii() else None
