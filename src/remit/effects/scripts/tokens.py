"""Reads JavaScript, Ruby, Perl and PHP for library calls. It knows their tokens, and very little of their grammar."""

import re

from remit.core import limits
from remit.effects import marks
from remit.effects.escapes import unescape
from remit.effects.programs.command import Command
from remit.effects.scripts.library import Library, Value, action_of, choices, text
from remit.effects.survey import TooComplexError

_TOKEN = re.compile(
    r"""(?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`(?:[^`\\]|\\.)*+`)"""
    r"|(?P<name>[$\w]++(?:(?:\.|::|->)[$\w]++)*+)|(?P<sign>=>|[=!]==?|[^ \t])",
    re.DOTALL,
)
_REQUIRE = re.compile(r"""require\(\s*['"](?:node:)?(\w+)(?:/promises)?['"]\s*\)(?=\.)""")
_ENVIRONMENT = re.compile(r"""\$?ENV[\[{]['"]?(\w+)['"]?[\]}]""")
_INTERPOLATED = re.compile(r"[$#]\{([^{}]{1,200})\}|(\$[\w.]+)")
# Regular expressions and comments, whose quotes would otherwise be taken for the start of a string.
_NOT_CODE = {
    "javascript": re.compile(r"//[^\n]*+|/\*(?:[^*]|\*(?!/))*+|(?<=[(,=])\s?/(?:[^/\\\n]|\\.){1,500}+/"),
    "perl": re.compile(
        r"\b(?:s|tr)([/|#])(?:(?:(?!\1)[^\\]|\\.){0,2000}+\1){2}(?![a-z]*e)|(?<!\w)/(?:[^/\\\n]|\\.){1,500}+/"
    ),
}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_ENDS = frozenset([",", ";", "\n", ")", "]", "}", "or", "if", "unless", "do", ""])


def judge(language: str, command: Command, code: str, arguments: list[str]) -> None:
    _Reader(language, command, arguments).script(code)


class _Reader:
    def __init__(self, language: str, command: Command, arguments: list[str]) -> None:
        self._language = language
        self._library = Library(command, self.script)
        self._survey = command.survey
        self._values: dict[str, Value] = {
            "process.env": marks.ENVIRONMENT,
            "process.argv": arguments,
            "ARGV": arguments,
        }
        self._tokens: list[tuple[str, str]] = []
        self._depth = 0

    def script(self, code: str) -> None:
        self._read(code)

    def _read(self, code: str) -> Value:
        code = _ENVIRONMENT.sub(r"$process.env.\1", _REQUIRE.sub(r"\1", code))
        skipped, tokens, at = _NOT_CODE.get(self._language), [], 0
        while at < len(code):
            self._survey.step()
            found = (skipped and skipped.match(code, at)) or _TOKEN.match(code, at)
            if found and found.lastgroup:
                tokens.append((found.lastgroup, found[0]))
            at = found.end() if found else at + 1
        outer, self._tokens = self._tokens, tokens[::-1]
        values = self._list("")
        self._tokens = outer
        return values[0] if values else ""

    def _next(self) -> str:
        return self._tokens[-1][1] if self._tokens else ""

    def _list(self, closer: str) -> list[Value]:
        """Read expressions through `closer`."""
        values = []
        while self._tokens and self._next() != closer:
            if self._next() in _ENDS:
                self._tokens.pop()
            else:
                values.append(self._expression())
        del self._tokens[-1:]
        return values

    def _expression(self) -> Value:
        """Strings joined by `+` or `.` are followed; any other operator leaves only where the parts came from."""
        self._depth += 1
        if self._depth > limits.SHELL_DEPTH:
            raise TooComplexError
        values: list[Value] = []
        is_followed, token = True, ""
        while self._next() not in _ENDS:
            is_method, (kind, token) = token == ".", self._tokens.pop()
            if kind == "string":
                values.append(self._string(token))
            elif kind == "name" and token not in ("const", "let", "var", "my", "new", "await"):
                values.append(self._name(token, is_method=is_method))
            elif token in _CLOSERS:
                inner = self._list(_CLOSERS[token])
                values.append(
                    inner[0]
                    if token == "(" and len(inner) == 1
                    else [word for value in inner for word in choices(value)]
                )
            elif kind == "sign" and token not in "+.:":
                is_followed = False
        self._depth -= 1
        if len(values) == 1:
            return values[0]
        joined = self._survey.spend("".join(word for value in values for word in choices(value)))
        return joined if is_followed else marks.gaps(joined + marks.UNKNOWN)

    def _string(self, token: str) -> Value:
        quote, body = token[0], unescape(token[1:-1]).replace("\\/", "/")
        if quote == "`" or (quote == '"' and self._language != "javascript"):
            body = _INTERPOLATED.sub(lambda found: text(self._read(found[1] or found[2])), body)
        return self._library.command.shell(body) if quote == "`" and self._language != "javascript" else body

    def _name(self, token: str, *, is_method: bool) -> Value:
        name = re.sub(r"::|->", ".", token).lstrip("$")
        if self._next() == "=":
            self._tokens.pop()
            self._values[name] = self._expression()
            return self._values[name]
        if name.startswith("process.env."):
            return self._library.variable(name.removeprefix("process.env."))
        action = action_of(self._language, name)
        # Regular expressions have an `exec` too.
        if name.endswith("exec") and (is_method or "." in name) and not name.startswith(("child_process.", "cp.")):
            action = None
        arguments = self._arguments(is_known=action is not None)
        if action is None:
            known = self._values.get(name, marks.PLAIN if name.isdecimal() else marks.UNKNOWN)
            # `method: "POST"` must reach the request that it belongs to.
            carried = "".join(word for value in arguments or () for word in choices(value))
            return known if arguments is None else marks.gaps(carried + text(known) + marks.UNKNOWN)
        if arguments is None and name == "eval" and self._language == "javascript":
            arguments = [marks.UNKNOWN]  # It is being handed on, as in `.then(eval)`.
        if arguments is None and action not in ("home", "cwd"):
            return marks.UNKNOWN
        return self._library.call(action, self._adapted(action, arguments or []), {})

    def _arguments(self, *, is_known: bool) -> list[Value] | None:
        if self._next() == "(":
            self._tokens.pop()
            return self._list(")")
        if not is_known or self._language in ("javascript", "php") or self._next() in _ENDS or self._next() in ".+":
            return None
        # Ruby and Perl need no parentheses.
        arguments = [self._expression()]
        while self._next() == ",":
            self._tokens.pop()
            arguments.append(self._expression())
        return arguments

    def _adapted(self, action: str, arguments: list[Value]) -> list[Value]:
        if action == "open" and self._language == "perl" and len(arguments) > 1:
            mode, path = re.findall(r"(?s)\s*([<>+]*)\s*(.*)", "".join(map(text, arguments[1:])))[0]
            return [path, mode]
        if action == "delete" and self._language != "javascript":
            return [[path for value in arguments for path in choices(value)]]
        return arguments[:2] if action == "spawn" and self._language == "javascript" else arguments
