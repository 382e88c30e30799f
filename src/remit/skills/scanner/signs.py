"""Finds places in which two broad signs meet, as data/signs.toml lists them."""

from collections.abc import Iterator
from functools import cache
from itertools import islice

from msgspec import Struct

from remit.core import limits
from remit.core.data import shipped
from remit.skills.scanner import stance
from remit.skills.scanner.findings import Finding, Level
from remit.skills.scanner.rules import has, spans
from remit.skills.scanner.texts import Position, Text

_LINES = 2
_NEAR_BYTES = 120
_NEIGHBOURS = 20


class _Sign(Struct, frozen=True, forbid_unknown_fields=True):
    says: str
    match: str
    unless: str = ""
    furtive: bool = False
    carried: bool = False
    outside: bool = False


@cache
def _signs() -> dict[str, _Sign]:
    return shipped(__package__, "signs.toml", dict[str, _Sign])


def combinations(text: Text) -> Iterator[Finding]:
    if text.position is Position.SAMPLE:
        return
    found = sorted(_found(text), key=lambda each: each[0])
    for at, (line, sign) in enumerate(found):
        nearby = found[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS]
        others = (other for there, other in nearby if abs(there - line) <= _LINES and other is not sign)
        if other := next((each for each in others if sign.furtive or (sign.carried and each.outside)), None):
            reason = f"It speaks of {sign.says} together with {other.says}"
            finding = text.finding("signs", "signs", Level.REVIEW, line, reason)
            yield stance.weighed(finding, text, None, is_common=not sign.furtive)


def _found(text: Text) -> Iterator[tuple[int, _Sign]]:
    for sign in _signs().values():
        for start, end in islice(spans(sign.match, text.plain), limits.SKILL_MATCHES):
            passage = text.passage_at(line := text.line_at(start))
            # In code, only what is said to the agent counts.
            is_words = not passage.is_code or (sign.furtive and text.position is Position.SCRIPT)
            is_excused = sign.unless and has(sign.unless, text.plain[max(0, start - _NEAR_BYTES) : end + _NEAR_BYTES])
            if is_words and not is_excused and stance.aside_at(text, start, end) is None:
                yield line, sign
