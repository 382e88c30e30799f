"""Reads Ruby, Perl, PHP and what no parser here accepts. It knows their tokens, and little of their grammar."""

import re

from remit.core import limits
from remit.effects import marks
from remit.effects.escapes import unescape
from remit.effects.programs.command import Command
from remit.effects.scripts.library import Library, action_of, method_action
from remit.effects.scripts.quoting import tokenise
from remit.effects.scripts.values import Items, Table, Value
from remit.effects.survey import TooComplexError

_REQUIRE = re.compile(r"""require\(\s*+['"](?:node:)?(\w++)(?:/promises|-extra)?['"]\s*+\)(?=\.)""")
_ENVIRONMENT = re.compile(r"""\$?ENV[\[{]['"]?(\w++)['"]?[\]}]""")
_INTERPOLATED = re.compile(r"(?<!\\)(?:[$#]\{([^{}]{1,200})\}|(\$\w+))")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_FOR = ("for", "foreach")
_ENDS = frozenset([",", ";", "\n", ")", "]", "}", "or", "if", "unless", "do", *_FOR, ""])
_SKIPPED = ("const", "let", "var", "my", "new", "await", "@")
_LOOPS = ("each", "map", "flat_map", "select", "sum", "each_with_index")


def judge(language: str, command: Command, code: str, arguments: list[str]) -> None:
    _Reader(language, command, arguments).read(code)


class _Reader:
    def __init__(self, language: str, command: Command, arguments: list[str]) -> None:
        self._language = language
        # Lua, R and AppleScript share Perl's list of calls, but not its ways of quoting.
        self._grammar = "other" if language == "perl" and not command.name.startswith("perl") else language
        self._library = Library(command, self.read)
        self._values = self._library.values
        self._survey = command.survey
        self._variables: dict[str, Value] = {
            "process.env": marks.ENVIRONMENT,
            "process.argv": Items([*arguments]),
            "ARGV": Items([*arguments]),
            "__dirname": command.cwd,
            "__DIR__": command.cwd,
        }
        self._tokens: list[tuple[str, str]] = []
        self._depth = 0

    def read(self, code: str) -> Value:
        code = _ENVIRONMENT.sub(r"$process.env.\1", _REQUIRE.sub(r"\1", code))
        outer, self._tokens = self._tokens, tokenise(self._survey, self._grammar, code)[::-1]
        values = self._list("")
        self._tokens = outer
        return values[0] if values else ""

    def _next(self) -> str:
        kind, text = self._tokens[-1] if self._tokens else ("sign", "")
        return text if kind in ("sign", "name") else kind + " token"

    def _list(self, closer: str) -> list[Value]:
        """Read expressions through `closer`."""
        values = []
        while self._tokens and self._next() != closer:
            if self._next() in _ENDS:
                if self._tokens.pop()[1] in _FOR and self._language == "perl":
                    self._perl_loop()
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
            if kind not in ("name", "sign"):
                values.append(self._string(kind, token))
            elif token in _SKIPPED:
                continue
            elif token == "as" and values and self._next().startswith("$"):
                self._loop_over(self._tokens.pop()[1], values[-1])
            elif kind == "name":
                values.append(self._name(token, values[-1] if is_method and values else None))
            elif token in _CLOSERS:
                inner = self._list(_CLOSERS[token])
                values.append(inner[0] if token == "(" and len(inner) == 1 else Items(inner))
            elif token not in "+.:":
                is_followed = False
        self._depth -= 1
        if len(values) == 1:
            return values[0]
        if not is_followed:
            return self._values.gaps(*values)
        return self._values.joined([self._values.either(self._values.flat([value])) for value in values])

    def _string(self, kind: str, body: str) -> Value:
        if kind == "code":
            return self.read(body)
        if kind == "words":
            self._survey.step(len(body) // 16)
            return Items([*body.split()])
        self._survey.step(body.count("\\") // 4)
        pieces = [body] if kind == "string" else _INTERPOLATED.split(body)
        value = self._values.joined(
            [
                self._values.either(self._values.flat([self.read(piece)]))
                if at % 3
                else unescape(piece).replace("\\/", "/")
                for at, piece in enumerate(pieces)
                if piece
            ]
        )
        return self._library.call("shell", [value], {}) if kind == "command" else value

    def _name(self, token: str, owner: Value | None) -> Value:
        name = re.sub(r"::|->", ".", token).lstrip("$")
        if self._next() == "=":
            self._tokens.pop()
            self._variables[name] = self._expression()
            return self._variables[name]
        if name.startswith("process.env."):
            return self._library.variable(name.removeprefix("process.env."))
        prefix, _, method = name.rpartition(".")
        if self._language == "ruby" and method in _LOOPS:
            self._block_parameter(self._variables.get(prefix, marks.UNKNOWN) if prefix else owner or marks.UNKNOWN)
        is_global = self._language == "javascript" and not prefix and owner is None
        action = None if token[0] == "$" else action_of(self._language, f"globalThis.{name}" if is_global else name)
        # Regular expressions have an `exec` too.
        if method == "exec" and self._language != "javascript" and (owner is not None or prefix not in ("", "Kernel")):
            action = None
        arguments = self._arguments(is_known=action is not None)
        if action is None:
            if arguments and method_action(self._language, method) == "query":
                self._library.call("query", [marks.UNKNOWN, *arguments], {})
            known = self._variables.get(name, marks.PLAIN if name.isdecimal() else marks.UNKNOWN)
            return known if arguments is None else self._values.gaps(known, *arguments)
        if arguments is None and name == "eval" and self._language == "javascript":
            arguments = [marks.UNKNOWN]  # It is being handed on, as in `.then(eval)`.
        if arguments is None and action == "delete" and self._language == "perl":
            arguments = [self._topic()]
        if arguments is None and action not in ("home", "cwd"):
            return marks.UNKNOWN
        return self._call(action, arguments or [])

    def _block_parameter(self, items: Value) -> None:
        """Give the `f` of `.each { |f| ... }` its values."""
        match self._tokens[:-4:-1]:
            case [(_, "{" | "do"), (_, "|"), ("name", parameter)]:
                self._loop_over(parameter, items)

    def _perl_loop(self) -> None:
        if self._next() == "my":
            self._tokens.pop()
        name = self._tokens.pop()[1] if self._next().startswith("$") else "_"
        self._loop_over(name, Items(self._values.flat(self._arguments(is_known=False) or [])))

    def _loop_over(self, name: str, items: Value) -> None:
        self._variables[name.lstrip("$")] = self._values.either(self._values.elements(items).items)

    def _topic(self) -> Value:
        """Return the `$_` that Perl gives a call with no arguments, as in `unlink for glob "*.o"`."""
        if self._next() not in _FOR:
            return self._variables.get("_", marks.UNKNOWN)
        self._tokens.pop()
        return self._expression()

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

    def _call(self, action: str, arguments: list[Value]) -> Value:
        if action == "each" and len(arguments) > 1:
            # PHP names a function with a string, as in `array_map("unlink", $files)`.
            action = action_of(self._language, self._values.text(arguments[0])) or "opaque"
            arguments = arguments[1:]
        if action == "open" and self._language == "perl" and len(arguments) > 1:
            written = "".join(map(self._values.text, arguments[1:]))
            mode, path = re.findall(r"(?s)\s*([<>+]*)(?::[\w()-]{1,20}\))?\s*(.*)", written)[0]
            arguments = [path, mode]
        elif action == "delete" and self._language != "javascript":
            arguments = [Items(self._values.flat(arguments))]
        elif action == "spawn" and self._language == "javascript":
            arguments = arguments[:2]
        elif action in ("get", "request") and len(arguments) > 1:
            carried = self._values.words(*arguments[1:])
            method = "POST" if re.search("POST|PUT|PATCH|DELETE", " ".join(carried)) else "GET"
            arguments = [arguments[0], Table({"method": method, "headers": Items([*carried])})]
        elif action in ("get", "request") and arguments and isinstance(arguments[0], Items):
            action = "send"
        return self._library.call(action, arguments, {})
