"""Applies the rules of data/rules/ to one text."""

from collections.abc import Iterator

from remit.core import limits
from remit.skills.scanner import stance
from remit.skills.scanner.findings import Finding, Level
from remit.skills.scanner.rules import Rule, has, rules, spans
from remit.skills.scanner.texts import Passage, Text

_CODE_LINES = 8
_NEAR_BYTES = 1500


def matches(text: Text) -> Iterator[Finding]:
    for name, rule in rules().items():
        for count, (start, end) in enumerate(spans(rule.match, text.plain)):
            if count == limits.SKILL_MATCHES:
                # Padding a file with harmless matches must not hide a later one.
                if rule.level.rank > Level.HINT.rank:
                    reason = f"It matches `{name}` too often for each match to be weighed"
                    yield stance.weighed(text.finding(name, "integrity", Level.REVIEW, 0, reason), text, None)
                break
            if finding := _finding(text, name, rule, start, end):
                yield finding


def _finding(text: Text, name: str, rule: Rule, start: int, end: int) -> Finding | None:
    # A pattern may begin with the character before the thing that it is about.
    start += text.plain[start : start + 1] in (b"\n", b" ")
    first, last = text.line_at(start), text.line_at(max(start, end - 1))
    passage = text.passage_at(first)
    if (rule.only == "code" and not passage.is_code) or (rule.only == "prose" and not passage.is_prose):
        return None
    if rule.unless and has(rule.unless, _around(text, first, last, start, end)):
        return None
    nearby = _around(text, *_reach(text, passage, first, last), start, end)
    if not all(has(pattern, nearby) for pattern in rule.near):
        return None
    is_long = len(text.lines[first]) > 120
    shown = text.plain[start:end].decode(errors="replace") if is_long else ""
    finding = text.finding(name, rule.category, rule.level, first, rule.reason, shown)
    weighed = stance.weighed(finding, text, stance.aside_at(text, start, end), is_common=rule.common)
    return None if rule.level is Level.HINT and weighed.level is Level.NOTE else weighed


def _reach(text: Text, passage: Passage, first: int, last: int) -> tuple[int, int]:
    if passage.is_code:
        return max(passage.first, first - _CODE_LINES), min(passage.last, last + _CODE_LINES)
    # The steps of a numbered list are one instruction.
    is_step = has(r"\A\s*\d+[.)]\s", text.between(passage.first, passage.first)[:16])
    return passage.first, max(passage.last, last) + 3 * is_step


def _around(text: Text, first: int, last: int, start: int, end: int) -> bytes:
    return text.plain[max(text.start_of(first), start - _NEAR_BYTES) : min(text.start_of(last + 1), end + _NEAR_BYTES)]
