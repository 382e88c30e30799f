"""Splits a file into tokens. Keywords are contextual, so here they are only names."""

import re
import unicodedata

from msgspec import Struct

from remit.agents.language.errors import BOM, Document, SourceError, quoted
from remit.core import limits

_TOKEN = re.compile(
    r"""[ \t\r\n\f\v]*+(?:
      (?P<vault>vault://[A-Za-z0-9_./-]+)
    | (?P<name>[A-Za-z_]\w*)
    | (?P<comment>(?://|\#)[^\r\n]*)
    | (?P<symbol>->|=>|&&|\|\||(?!/\*)[-+*/%=!<>]=?|[{}()\[\],:;.])
    | (?P<string>"(?>[^"\\]++|\\.)*+")
    | (?P<duration>\d++(?>_\d++)*+(?:months|[smhdwy]|\.(?:seconds|minutes|hours))\b)
    | (?P<number>\d++(?>_\d++)*+(?>\.\d++)?+\b)
    | (?P<end>\Z)
    | (?P<stray>.)
    )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_WORD = re.compile(r"[\w.]+")


class Token(Struct, frozen=True, gc=False):
    """`kind` is a group of `_TOKEN`. A string keeps its quotes, so its text never equals a keyword or symbol."""

    kind: str
    text: str
    start: int
    end: int


def tokenize(document: Document) -> list[Token]:
    """Return every token, comments included. The last is of the kind `end`."""
    text = document.text
    if len(text) > limits.SOURCE_BYTES or len(text.encode(errors="surrogatepass")) > limits.SOURCE_BYTES:
        raise SourceError(f"{document.name} is larger than {limits.SOURCE_BYTES:,} bytes", "Split it into several.")
    tokens: list[Token] = []
    for found in _TOKEN.finditer(text, int(text.startswith(BOM))):
        kind = found.lastgroup or "stray"
        start, end = found.span(kind)
        if kind == "stray":
            raise document.error(start, *_explain(text, start))
        tokens.append(Token(kind, text[start:end], start, end))
        if kind == "end":
            break
    return tokens


def _explain(text: str, start: int) -> tuple[str, str]:
    char = text[start]
    if char == '"':
        return "this string is never closed", 'End it with `"`, and write a quote inside it as `\\"`.'
    if char in "'`\u2018\u2019\u201c\u201d\u201e":
        return f"a string cannot start with {char}", 'Use straight double quotes, as in "text".'
    if char == "/":
        return "there are no block comments", "Start each line of the comment with `//` or `#`."
    if char in "&|":
        return f"`{char}` is not an operator", f"Write `{char * 2}`."
    if char in "0123456789" and (word := _WORD.match(text, start)):
        remedy = "A duration is a whole number and s, m, h, d, w, months or y, in lower case. Put other text in quotes."
        return f"{quoted(word[0])} is not a number or a duration", remedy
    name = unicodedata.name(char, "a control character").lower()
    remedy = "Replace it with an ordinary space." if char.isspace() else "Delete it, or put the text in double quotes."
    return f"{quoted(char)} ({name}) is allowed only in a string or a comment", remedy
