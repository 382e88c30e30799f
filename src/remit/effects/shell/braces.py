"""Brace expansion, which comes before every other."""

import re

import bracex

from remit.core import limits
from remit.effects import marks
from remit.effects.shell.syntax import Parameter, Part, Text, Word
from remit.effects.survey import Survey

_RANGE = re.compile(r"\{(\d{1,9})\.\.(\d{1,9})(?:\.\.\d+)?\}")
_LONGEST_RANGE = 32
_NAME_CHARACTERS = re.compile(r"\w+", re.ASCII)
# Stands on both sides of the number of a part that braces do not look into.
_KEPT = "\ufdef"


def expand_braces(survey: Survey, word: Word) -> list[Word]:
    if not any(isinstance(part, Text) and not part.quoted and "{" in part.value for part in word):
        return [word]
    pattern = "".join(
        part.value if isinstance(part, Text) and not part.quoted else f"{_KEPT}{position}{_KEPT}"
        for position, part in enumerate(word)
    )
    pattern = _RANGE.sub(_shortened, survey.scan(pattern))
    is_unusual = "$" in pattern or any(isinstance(part, Text) and _KEPT in part.value for part in word)
    try:
        if is_unusual or len(pattern) > limits.PATH_CHARS or pattern.count("{") > limits.SHELL_DEPTH:
            raise bracex.ExpansionLimitException
        survey.step(len(pattern) * (1 + pattern.count("{")) // 8)
        choices = bracex.expand(pattern, limit=limits.BRACE_WORDS)
    except bracex.ExpansionLimitException:
        survey.step(limits.BRACE_WORDS)
        survey.unknown("the braces are too many or too unusual to expand")
        return [word]
    survey.step(len(choices) * len(word))
    return [_rebuilt(choice, word) for choice in choices]


def _shortened(ends: re.Match[str]) -> str:
    return marks.PLAIN if abs(int(ends[1]) - int(ends[2])) > _LONGEST_RANGE else ends[0]


def _rebuilt(choice: str, word: Word) -> Word:
    parts: list[Part] = []
    for position, piece in enumerate(choice.split(_KEPT)):
        if position % 2:
            parts.append(word[int(piece)])
            continue
        # `$a{b,c}` names the variables ab and ac.
        last, more = parts[-1] if parts else None, _NAME_CHARACTERS.match(piece)
        if more and isinstance(last, Parameter) and not (last.is_braced or last.quoted) and last.name.isidentifier():
            parts[-1], piece = Parameter(last.name + more[0], quoted=False), piece[more.end() :]
        if piece:
            parts.append(Text(piece, quoted=False))
    return parts
