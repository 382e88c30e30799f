"""Splits JavaScript into tokens in one pass, giving up at the first thing that is not closed."""

import re
from typing import NamedTuple

from remit.effects import marks
from remit.effects.escapes import unescape
from remit.effects.survey import Survey

_SPACE = re.compile(r"(?>\s++|//[^\n]*+|\A#![^\n]*+|/\*(?>[^*]++|\*(?!/))*+(?:\*/)?)*+")
_TOKEN = re.compile(
    r"""(?P<string>"(?>[^"\\\n]++|\\.)*+"|'(?>[^'\\\n]++|\\.)*+')"""
    rf"|(?P<number>\.?\d[\w.]*+)|(?P<name>[#$\w{marks.UNKNOWN}-{marks.BELOW}]++)"
    r"|(?P<sign>=>|\.\.\.|\?\.(?!\d)|\+\+|--|[=!]==?|(?:&&|\|\||\?\?|\*\*|<<|>>>?|[-+*/%&|^<>])=?|[^\"'\\])",
    re.DOTALL,
)
_PATTERN = re.compile(r"/((?>[^/\\\[\n]++|\\.|\[(?>[^\]\\\n]++|\\.)*+\])++)/\w*+")
_TEMPLATE = re.compile(r"((?>[^`\\$]++|\\.|\$(?!\{))*+)(`|\$\{)", re.DOTALL)
_NEEDLESS_ESCAPE = re.compile(r"(\\[\\bfnrtvxu0-7])|\\\n|\\(.)")
_BEFORE_A_VALUE = frozenset(["return", "typeof", "case", "of", "in", "await", "yield", "else", "void"])


class UnreadableError(Exception):
    """The code is not JavaScript as the parser knows it."""


class Token(NamedTuple):
    # A template is a `head` for each piece that an expression follows, and then a `tail`.
    kind: str
    text: str
    starts_line: bool = False


def tokenise(survey: Survey, code: str) -> list[Token]:
    tokens = [Token("sign", ";")]
    # For each open brace, whether a template opened it.
    braces: list[bool] = []
    at = 0
    survey.step(len(code) // 64)
    while (start := _match(_SPACE, code, at).end()) < len(code):
        survey.step(len(tokens) % 2)
        starts_line, first = "\n" in code[at:start], code[start]
        if first == "{":
            braces.append(False)
        if first == "`" or (first == "}" and braces and braces.pop()):
            found = _match(_TEMPLATE, code, start + 1)
            if first == "}":
                tokens.append(Token("sign", "}"))
            if found[2] != "`":
                braces.append(True)
            kind, text = "tail" if found[2] == "`" else "head", _unescaped(survey, found[1])
        elif first == "/" and _expects_a_value(tokens[-1]):
            found = _match(_PATTERN, code, start)
            kind, text = "pattern", found[1]
        else:
            found = _match(_TOKEN, code, start)
            kind = str(found.lastgroup)
            text = _unescaped(survey, found[0][1:-1]) if kind == "string" else found[0]
        tokens.append(Token(kind, text, starts_line))
        at = found.end()
    return tokens


def _match(pattern: re.Pattern[str], code: str, at: int) -> re.Match[str]:
    if found := pattern.match(code, at):
        return found
    raise UnreadableError


def _unescaped(survey: Survey, text: str) -> str:
    survey.step(text.count("\\") // 4)
    return unescape(_NEEDLESS_ESCAPE.sub(lambda found: found[1] or found[2] or "", text))


def _expects_a_value(previous: Token) -> bool:
    if previous.kind == "sign":
        return previous.text not in (")", "]", "++", "--")
    return previous.kind == "head" or (previous.kind == "name" and previous.text in _BEFORE_A_VALUE)
