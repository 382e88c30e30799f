"""Making other people's text safe to show, and saying what is hard to see in it."""

import difflib
import hashlib
import operator
import re
from collections.abc import Sequence
from itertools import takewhile

# Python counts these fillers and variation selectors as printable, though they show as nothing.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_SLIPS = {
    "\r(?!\n)": "the lines end in CR alone, and not in LF or CRLF",
    "```": "``` belongs to Markdown, and not in the file",
    "[\u00a0\u2000-\u200d\u202f\u2060\u3000\ufeff]": "there is a no-break or invisible space",
    "[\u2018\u2019\u201c-\u201e]": "the quotes are curly, and not straight",
}


def slip_at(text: str, offset: int) -> str | None:
    """Name what an editor or a paste left where a parser stopped, since the parser's own words would not."""
    return next((cause for pattern, cause in _SLIPS.items() if re.match(pattern, text[offset : offset + 3])), None)


def visible(text: str) -> str:
    """Spell out control and invisible characters, so that text cannot repaint a terminal or hide part of itself."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else _escaped(char) for char in text)
    return text if text.isascii() else _BLANK.sub(lambda found: _escaped(found[0]), text)


def _escaped(char: str) -> str:
    return char.encode("unicode_escape").decode()


def shorten(text: str, limit: int) -> str:
    """Cut text to `limit`. It ends in a digest of the whole, so that different texts stay different."""
    if len(text) <= limit:
        return text
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
    return f"{text[: limit - 36]}... {digest}"


def shared_start(one: Sequence[object], other: Sequence[object]) -> int:
    return sum(1 for _ in takewhile(bool, map(operator.eq, one, other)))


def diff_lines(before: str, after: str, name: str) -> list[str]:
    return list(difflib.unified_diff(before.splitlines(), after.splitlines(), name, name, n=2, lineterm=""))


def some_of(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
