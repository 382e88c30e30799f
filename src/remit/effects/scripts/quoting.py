"""Splits a script into tokens, telling its many kinds of quotation from code."""

import re

from remit.effects.survey import Survey

# The kinds besides `name` and `sign`: a `string`, a `template` with variables in it, a shell `command`,
# a list of `words`, and `code`.
Token = tuple[str, str]

_TOKEN = re.compile(r"[ \t]++|(?P<name>[$\w]++(?>(?:\.|::|->)[$\w]++)*+)|(?P<sign>=>|[=!]==?|.)", re.DOTALL)
# Comments and regular expressions, whose quotes would otherwise be taken for the start of a string.
_PATTERN = r"/(?>[^/\\\n]|\\.){1,500}+/"
_COMMENT = r"//[^\n]*+|/\*(?>[^*]|\*(?!/))*+"
_NOT_CODE = {
    "javascript": re.compile(rf"{_COMMENT}|(?<=[(,=])\s?{_PATTERN}"),
    "php": re.compile(_COMMENT),
    "ruby": re.compile(rf"(?<!\S)#[^\n]*+|(?<=[(,~])\s?{_PATTERN}"),
    "perl": re.compile(rf"(?<!\S)#\s[^\n]*+|{_PATTERN}"),
    "other": re.compile(r"(?<!\S)#\s[^\n]*+"),
}
_QUOTES = {
    "perl": re.compile(r"(?<![\w$@%&>-])(s|tr|y|m|q[qwxr]?)(?=[^\w\s=,;)\]}.]|,[^\s,])"),
    "ruby": re.compile(r"(?<![\w)\]])%([qQwWxr])(?=[^\w\s])"),
}
_KINDS = {"q": "string", "qq": "template", "Q": "template", "qw": "words", "w": "words", "W": "words"}
_KINDS |= {"qx": "command", "x": "command", "'": "string", '"': "template", "`": "command"}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
# After one of these, a slash divides.
_OPERAND = re.compile(r"[$\d)\]]")
_SPACE = re.compile(r"\s*+")
_FLAGS = re.compile(r"[a-z]*+")


def tokenise(survey: Survey, language: str, code: str) -> list[Token]:
    skipped, quotes = _NOT_CODE[language], _QUOTES.get(language)
    kinds = _KINDS | ({'"': "string", "`": "template"} if language == "javascript" else {})
    tokens: list[Token] = []
    at = 0
    survey.step(len(code) // 64)
    while at < len(code):
        # Looking for the end of a regular expression may go far and find none.
        survey.step(4 if code[at] == "/" else 1)
        operator = quotes and quotes.match(code, at)
        if (operator or code[at] in "'\"`") and (quoted := _quoted(survey, code, operator.end() if operator else at)):
            name, (body, at) = operator[1] if operator else code[at], quoted
            if name in ("s", "tr", "y"):
                at = _replacement(survey, code, at, tokens)
            elif name in kinds:
                tokens.append((kinds[name], body))
        elif language == "perl" and code[at] == "/" and tokens and _OPERAND.match(tokens[-1][1]):
            tokens.append(("sign", "/"))
            at += 1
        elif found := skipped.match(code, at) or _TOKEN.match(code, at):
            if found.lastgroup:
                tokens.append((found.lastgroup, found[0]))
            at = found.end()
    return tokens


def _replacement(survey: Survey, code: str, at: int, tokens: list[Token]) -> int:
    """Pass the second half of a substitution, which is code only under the `e` flag."""
    start = _end(_SPACE, code, at) if code[at - 1] in _CLOSERS.values() else at - 1
    body, at = _quoted(survey, code, start) or ("", at)
    end = _end(_FLAGS, code, at)
    if "ee" in code[at:end]:
        survey.unknown("the code to run is worked out as the script runs")
    elif "e" in code[at:end]:
        tokens.append(("code", body))
    return end


def _end(pattern: re.Pattern[str], code: str, at: int) -> int:
    return found.end() if (found := pattern.match(code, at)) else at


def _quoted(survey: Survey, code: str, start: int) -> tuple[str, int] | None:
    """Return what is between the delimiter at `start` and its match, and where that ends."""
    opener, depth = code[start : start + 1], 1
    closer = _CLOSERS.get(opener, opener)
    for found in re.compile(rf"(?s)\\.|[{re.escape(opener + closer or ' ')}]").finditer(code, start + 1):
        survey.step()
        depth += -1 if found[0] == closer else found[0] == opener
        if not depth:
            return code[start + 1 : found.start()], found.end()
    # The search is paid for, so that many unclosed quotes cannot each go to the end.
    survey.step((len(code) - start) // 64)
    return None
