"""Reads one shell word: its quotes, parameters and substitutions."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NoReturn, Self

from remit.core import limits
from remit.effects.escapes import unescape
from remit.effects.shell.syntax import (
    Arithmetic,
    Node,
    Parameter,
    Part,
    ProcessSubstitution,
    ShellSyntaxError,
    Substitution,
    Text,
    Word,
)

_BARE = re.compile(r"""[^ \t\n;&|<>()'"\\$`]+""")
_IN_QUOTES = re.compile(r'[^"\\$`]+')
_IN_HEREDOC = re.compile(r"[^\\$`]+")
_ENCLOSED = re.compile(r"""[^'"\\$`()\[\]}<>]+""")
_NAME = re.compile(r"[A-Za-z_]\w*|[0-9@*#?$!-]", re.ASCII)
_BRACED_NAME = re.compile(r"([#!]?)([A-Za-z_]\w*|\d+|[@*#?$!-])", re.ASCII)
_OPERATOR = re.compile(r":[-=?+]|##|%%|//|\^\^|,,|[-=?+#%/^,:@*]")
_ANSI_C = re.compile(r"'((?>[^'\\]++|\\.)*+)'", re.DOTALL)
_BACKQUOTED = re.compile(r"`((?>[^`\\]++|\\.)*+)`", re.DOTALL)
# Only plain alternatives: in zsh, other text in these parentheses can run code.
_EXTENDED_GLOB = re.compile(r"\([\w.*?|/-]+\)")


class WordReader(ABC):
    """The half of the parser that reads inside words. `step` is called for each piece, to bound the work."""

    def __init__(self, text: str, step: Callable[..., None], depth: int = 0) -> None:
        self.text = text
        self.at = 0
        self.step = step
        self.depth = depth

    @abstractmethod
    def parenthesised(self) -> Node:
        """Read the commands of a substitution, and its closing parenthesis."""

    @abstractmethod
    def script(self) -> Node:
        """Read commands to the end of the text."""

    def inner(self, text: str) -> Self:
        return type(self)(text, self.step, self.depth + 1)

    def fail(self, problem: str) -> NoReturn:
        line = self.text.count("\n", 0, self.at) + 1
        raise ShellSyntaxError(f"{problem} on line {line}")

    def peek(self, length: int = 1) -> str:
        return self.text[self.at : self.at + length]

    def take(self, token: str) -> bool:
        found = self.text.startswith(token, self.at)
        self.at += len(token) if found else 0
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            # What looked like arithmetic is read again, so even plain text may be passed many times.
            if found.end() - self.at > 512:
                self.step((found.end() - self.at) // 512)
            self.at = found.end()
        return found

    def descend(self) -> None:
        self.depth += 1
        if self.depth > limits.SHELL_DEPTH:
            self.fail(f"nesting deeper than {limits.SHELL_DEPTH} levels")

    def word(self) -> Word:
        """Read up to the next unquoted blank or operator. The result is empty if one comes first."""
        parts: Word = []
        while char := self.peek():
            self.step()
            if bare := self.match(_BARE):
                if bare[0][-1] in "?*+@!" and self.match(_EXTENDED_GLOB):
                    self._append(parts, Text(bare[0][:-1] + "*", quoted=False))
                else:
                    self._append(parts, Text(bare[0], quoted=False))
            elif char in "'\"\\$`":
                self._special(parts, quoted=False)
            elif not self._process_substitution(parts):
                break
        return parts

    def heredoc_body(self) -> Word:
        return self._interpolated(_IN_HEREDOC, "")

    def arithmetic(self) -> Word | None:
        """Read `((...))`, or read nothing if these turn out to be two separate parentheses."""
        start = self.at
        if self.take("(("):
            expression = self.enclosed("(", ")", quoted=True)
            if self.take(")"):
                return expression
        self.at = start
        return None

    def enclosed(self, opening: str, closing: str, *, quoted: bool) -> Word:
        """Read through the `closing` bracket that ends an arithmetic expression, subscript or `${`."""
        self.descend()
        parts: Word = []
        nesting = 0
        while (char := self.peek()) != closing or nesting:
            self.step()
            if not char:
                self.fail(f"no closing {closing}")
            if plain := self.match(_ENCLOSED):
                self._append(parts, Text(plain[0], quoted))
            elif char in "'\"\\$`":
                start = self.at
                self._special(parts, quoted=quoted)
                # Whether single quotes protect anything here depends on the operator and the shell.
                added = _last_text(parts)[start - self.at :] if self.text.startswith(("'", "$'"), start) else ""
                if re.search(r"\$[({\[]|`", added):
                    self.fail("a quoted substitution inside an expansion")
            elif closing != "}" or not self._process_substitution(parts):
                nesting += (char == opening) - (char == closing)
                self._append(parts, Text(char, quoted))
                self.at += 1
        self.at += 1
        self.depth -= 1
        return parts

    def _process_substitution(self, parts: Word) -> bool:
        opening = self.peek(2)
        if opening not in ("<(", ">("):
            return False
        self.at += 2
        parts.append(ProcessSubstitution(self.parenthesised(), is_input=opening == "<("))
        return True

    def _special(self, parts: Word, *, quoted: bool) -> None:
        if self.take("\\\n"):
            return
        if self.take("\\"):
            self._append(parts, Text(self.peek() or "\\", quoted=True))
            self.at = min(self.at + 1, len(self.text))
        elif self.take("'"):
            end = self.text.find("'", self.at)
            if end < 0:
                self.fail("no closing '")
            self.step((end - self.at) // 4096)
            self._append(parts, Text(self.text[self.at : end], quoted=True))
            self.at = end + 1
        elif self.take('"') or self.take('$"'):
            for part in self._interpolated(_IN_QUOTES, '"') or [Text("", quoted=True)]:
                self._append(parts, part)
        elif self.peek(2) == "$'":
            self.at += 1
            body = self.match(_ANSI_C) or self.fail("no closing '")
            self._append(parts, Text(unescape(body[1], self.step).partition("\0")[0], quoted=True))
        else:
            self._append(parts, self._expansion(quoted=quoted, escapable=""))

    def _interpolated(self, plain: re.Pattern[str], closing: str) -> Word:
        parts: Word = []
        while (char := self.peek()) != closing:
            self.step()
            if not char:
                self.fail(f"no closing {closing}")
            if run := self.match(plain):
                self._append(parts, Text(run[0], quoted=True))
            elif self.take("\\\n"):
                continue
            elif self.take("\\"):
                escaped = self.peek() if self.peek() in "$`\\" + closing else ""
                self.at += len(escaped)
                self._append(parts, Text(escaped or "\\", quoted=True))
            else:
                self._append(parts, self._expansion(quoted=True, escapable=closing))
        self.at += len(closing)
        return parts

    def _expansion(self, *, quoted: bool, escapable: str) -> Part:
        if self.peek() == "`":
            body = self.match(_BACKQUOTED) or self.fail("no closing `")
            self.step(body[1].count("\\") // 8)
            code = re.sub(rf"\\([$`\\{escapable}])|\\\n", r"\1", body[1])
            return Substitution(self.inner(code).script(), quoted)
        self.at += 1
        if self.peek(2) == "\\\n":
            self.fail("a line break after $")
        if (expression := self.arithmetic()) is not None:
            return Arithmetic(expression)
        if self.take("("):
            return Substitution(self.parenthesised(), quoted)
        if self.take("["):
            return Arithmetic(self.enclosed("[", "]", quoted=True))
        if self.take("{"):
            return self._braced(quoted)
        name = self.match(_NAME)
        if name and self.peek(2) == "\\\n" and re.match(r"\w", self.peek(3)[2:]):
            self.fail("a line break inside a variable's name")
        return Parameter(name[0], quoted) if name else Text("$", quoted)

    def _braced(self, quoted: bool) -> Parameter:
        name = self.match(_BRACED_NAME) or self.fail("an unusual ${")
        parameter = Parameter(name[2], quoted, is_braced=True, prefix=name[1])
        if self.take("["):
            parameter.index = self.enclosed("[", "]", quoted=True)
        if not self.take("}"):
            parameter.operator = (self.match(_OPERATOR) or self.fail("an unusual ${"))[0]
            is_pattern = parameter.operator[0] in "#%/"
            parameter.argument = self.enclosed("", "}", quoted=quoted and not is_pattern)
        return parameter

    def _append(self, parts: Word, part: Part) -> None:
        last = parts[-1] if parts else None
        if isinstance(part, Text) and isinstance(last, Text) and last.quoted == part.quoted:
            self.step(len(last.value) // (128 * limits.KIB))
            last.value += part.value
        else:
            parts.append(part)


def _last_text(parts: Word) -> str:
    return parts[-1].value if isinstance(parts[-1], Text) else ""
