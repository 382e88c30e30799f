"""The words of a text. Every store is given these, so a query is never read as syntax."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

import regex

# Scripts that are written without spaces are taken a character at a time.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
# Accents, and the colour codes in a saved log.
_IGNORED = re.compile("[\u0300-\u036f]|\x1b\\[[0-9;]{0,40}m")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ies|ied|ing|ed|es|(?<![su])s|e|y)$")
_LONGEST = 128
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "a about an and any are as at be been but by can could did do does for from had has have he her his how i if in"
        " into is it its me my of on or our s she should so t than that the their them then there these they this to"
        " us was we were what when where which who why will with would you your",
    )
)

# BM25's usual constants.
_SATURATION = 1.2
_LENGTH_EFFECT = 0.75
# A model is next to blind to identifiers, so they count for more than words do.
_IDENTIFIER_WEIGHT = 4


def terms(text: str) -> list[str]:
    found = []
    for word in _WORD.findall(_IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())):
        for part in (word, *word.split("_")) if "_" in word else (word,):
            if part and part not in _COMMON:
                found.append(_ENDING.sub("", part) if part.isalpha() and len(part) < _LONGEST else part[:_LONGEST])
    return found


def saturated(count: int, length: int, usual_length: float) -> float:
    """BM25's weight for a term that a text has `count` times, before its rarity is counted."""
    stretch = 1 - _LENGTH_EFFECT + _LENGTH_EFFECT * length / usual_length
    return count * (_SATURATION + 1) / (count + _SATURATION * stretch)


def bm25(wanted: Sequence[str], texts: Sequence[Sequence[str]]) -> dict[int, float]:
    """Score each text that has a wanted term, by its position."""
    asked = set(wanted)
    counts = {at: Counter(filter(asked.__contains__, text)) for at, text in enumerate(texts) if asked & set(text)}
    spread = Counter(term for each in counts.values() for term in each)
    rarity = {term: math.log(1 + (len(texts) - seen + 0.5) / (seen + 0.5)) for term, seen in spread.items()}
    usual = sum(map(len, texts)) / max(len(texts), 1)
    return {
        at: sum(rarity[term] * saturated(count, len(texts[at]), usual) for term, count in each.items())
        for at, each in counts.items()
    }


def scaled(scores: Mapping[int, float], wanted: Sequence[str], best: Sequence[str]) -> dict[int, float]:
    """Bring scores within 0 to 1. The top one gets the share of the query that its text, `best`, has.

    Otherwise one chance word in common would count as a perfect match whenever nothing matched better.
    """
    weights = {term: 1 if term.isalpha() else _IDENTIFIER_WEIGHT for term in wanted}
    share = sum(weights[term] for term in weights.keys() & set(best)) / max(sum(weights.values()), 1)
    top = max(scores.values(), default=0)
    return {key: share * score / top for key, score in scores.items()} if top > 0 else {}
