"""Compiles the scanner's data files. RE2 takes linear time, whatever a Skill's author writes."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import Literal

import re2
from msgspec import Struct

from remit.core.data import shipped
from remit.skills.scanner.findings import Level

INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\u3164\ufe00-\ufe0f\ufeff"
    "\uffa0\U000e0000-\U000e01ef]+"
)
LOOK_ALIKES = dict(zip("аеорсухіјѕԁһӏԛԝαονικρτυχ", "aeopcyxijsdhlqwaovikptux", strict=True))
_PLAIN = LOOK_ALIKES | {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u3002": ". ", "\u3001": "/"}
_PLAIN |= dict.fromkeys("\u300c\u300d", '"')
_UNUSUAL = re.compile(f"[{''.join(_PLAIN)}]")
_FILES = ("injection", "deception", "leaks", "control", "unseen-code", "staying")
_SPACE = r"[\s*]+"
_SENTENCE = r"(?:[^.!?\n]|[.!?][^\s]|\n[\t\x20]*[a-z(`])*?"


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    category: str
    level: Level
    reason: str
    match: str
    near: tuple[str, ...] = ()
    unless: str = ""
    only: Literal["prose", "code", ""] = ""
    common: bool = False


@cache
def rules() -> dict[str, Rule]:
    tables = (shipped(__package__, f"rules/{name}.toml", dict[str, Rule]) for name in _FILES)
    return {name: rule for table in tables for name, rule in table.items()}


def plain(text: str) -> bytes:
    """Return text as patterns meet it. Its lines keep their numbers."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", INVISIBLE.sub("", text)).lower()
        text = _UNUSUAL.sub(lambda found: _PLAIN[found[0]], text)
    return text.lower().encode(errors="replace")


def has(pattern: str, text: bytes) -> bool:
    return _compiled(pattern).search(text) is not None


def spans(pattern: str, text: bytes) -> Iterator[tuple[int, int]]:
    return (found.span() for found in _compiled(pattern).finditer(text))


@cache
def _words() -> dict[str, str]:
    return shipped(__package__, "words.toml", dict[str, str])


def _expanded(pattern: str) -> str:
    pattern = re.sub(r"\n\s*", "", pattern).replace(" ?", r"[\s*]*").replace(" ", _SPACE).replace("…", _SENTENCE)
    return re.sub(r"%([a-z_]+)%", lambda found: f"(?:{_expanded(_words()[found[1]])})", pattern)


@cache
def _compiled(pattern: str) -> "re2._Regexp":
    options = re2.Options()
    # Matching bytes keeps the automata small.
    options.encoding, options.never_capture, options.log_errors = re2.Options.Encoding.LATIN1, True, False
    return re2.compile(f"(?m){_expanded(pattern)}".encode(), options)
