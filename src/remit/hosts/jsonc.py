"""Edits JSON that may have comments and trailing commas, or JSON5, leaving every other byte as it was."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, NoReturn

from remit.core import limits
from remit.core.errors import FormatError
from remit.core.text import slip_at

_FILLER = re.compile(r"(?>[ \t\r\n]++|//[^\n]*+|/\*(?>[^*]++|\*(?!/))*+\*/)*+")
_SCALAR = re.compile(r""""(?>[^"\\]++|\\.)*+"|'(?>[^'\\]++|\\.)*+'|[-+.\w]++""", re.DOTALL)
_IDENTIFIER = re.compile(r"(?!\d)[\w$]++")
_ESCAPES = {
    "\\'": "'",
    '"': '\\"',
    "\t": "\\t",
    "\\x": "\\u00",
    "\\v": "\\u000b",
    "\\0": "\\u0000",
    "\\\n": "",
    "\\\r\n": "",
}


@dataclass(slots=True)
class Node:
    """`start` is where the member begins, at its key if it has one. `comma` is the offset of a comma after it."""

    value: Any
    start: int
    end: int
    key: str | None = None
    comma: int | None = None
    members: list["Node"] = field(default_factory=list)

    def get(self, key: str) -> "Node | None":
        """As in JavaScript, the last of two equal keys counts."""
        return next((member for member in reversed(self.members) if member.key == key), None)


def parse(text: str, *, json5: bool = False) -> Node | None:
    """Return the document's value, or None if it has only blanks and comments. A fault is a `FormatError`."""
    reader = _Reader(text, json5)
    if not reader.next():
        return None
    node = reader.value(0)
    if reader.next():
        reader.fail("there is more after the closing bracket")
    return node


def append(text: str, container: Node, value: Any, key: str | None = None) -> str:
    """Add a last member, in the style of its neighbours."""
    closer = container.end - 1
    at = len(text[:closer].rstrip())
    last = container.members[-1] if container.members else None
    newline = "\r\n" if "\r\n" in text else "\n"
    unit = found[1] if (found := re.search(r"\n([ \t]+)[\"'\w]", text)) else "  "
    outer = _indentation(text, container.start)
    label = "" if key is None else f"{json.dumps(key)}: "
    if last and "\n" not in text[container.start : closer]:
        added = f" {label}{json.dumps(value)}"
    else:
        indent = _indentation(text, last.start) if last else outer + unit
        added = f"\n{label}{json.dumps(value, indent=unit)}".replace("\n", newline + indent)
        added += "" if last or "\n" in text[at:closer] else newline + outer
    if last is None or last.comma is not None:
        return text[:at] + added + ("," if last else "") + text[at:]
    return f"{text[: last.end]},{text[last.end : at]}{added}{text[at:]}"


def remove(text: str, container: Node, member: Node) -> str:
    """Take a member out. For one that `append` added, this gives back the text as it was."""
    start = len(text[: member.start].rstrip())
    rest = text[member.end :] if member.comma is None else text[member.end : member.comma] + text[member.comma + 1 :]
    before = text[:start]
    if (
        "//" in before[before.rfind("\n") + 1 :]
        and not re.match(r"[ \t\r]*\n", rest)
        and "\n" in text[start : member.start]
    ):
        before = text[: member.start]  # Or what follows would join a comment.
    if len(container.members) == 1 and before[-1] in "[{" and rest.lstrip()[0] in "]}":
        return before + rest.lstrip() if "//" not in before[before.rfind("\n") + 1 :] else before + rest
    if member.comma is None and len(container.members) > 1 and (comma := container.members[-2].comma) is not None:
        before = before[:comma] + before[comma + 1 :]
    return before + rest


def _as_json(token: str) -> str:
    """Respell a JSON5 string or number."""
    if token[0] in "'\"":
        plain = re.sub(r'(?s)\\\r\n|\\.|["\t]', lambda found: _escape(found[0]), token[1:-1])
        return f'"{plain}"'
    if re.fullmatch(r"[-+]?0[xX]\w+", token):
        return str(int(token, 16))
    return json.dumps(float(token)) if re.match(r"\+|-?\.|-?\d+\.(?!\d)", token) else token


def _escape(text: str) -> str:
    return _ESCAPES.get(text, text if text[-1] in '"\\/bfnrtu' else text[-1])


def _indentation(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


class _Reader:
    def __init__(self, text: str, json5: bool) -> None:
        self._text, self._json5 = text, json5
        self._at = int(text.startswith("\ufeff"))

    def fail(self, problem: str) -> NoReturn:
        raise FormatError(slip_at(self._text, self._at) or problem, self._text.count("\n", 0, self._at) + 1)

    def next(self) -> str:
        filler = _FILLER.match(self._text, self._at)
        self._at = filler.end() if filler else self._at
        return self._text[self._at : self._at + 1]

    def value(self, depth: int) -> Node:
        if depth > limits.JSON_DEPTH:
            self.fail(f"it is nested deeper than {limits.JSON_DEPTH} levels")
        opener, start = self.next(), self._at
        if opener not in ("{", "["):
            return Node(self._scalar(), start, self._at)
        self._at += 1
        closer, members = "}" if opener == "{" else "]", list[Node]()
        while self.next() != closer:
            if members and members[-1].comma is None:
                self.fail(f"a comma or {closer} is missing")
            members.append(self._member(depth, has_key=opener == "{"))
        self._at += 1
        value = {each.key: each.value for each in members} if opener == "{" else [each.value for each in members]
        return Node(value, start, self._at, members=members)

    def _member(self, depth: int, *, has_key: bool) -> Node:
        start, key = self._at, None
        if has_key:
            key = self._key()
            if self.next() != ":":
                self.fail("a colon is missing")
            self._at += 1
        member = self.value(depth + 1)
        member.start, member.key = start, key
        if self.next() == ",":
            member.comma = self._at
            self._at += 1
        return member

    def _key(self) -> str:
        first = self.next()
        if self._json5 and (name := _IDENTIFIER.match(self._text, self._at)):
            self._at = name.end()
            return name[0]
        if first != '"' and not (self._json5 and first == "'"):
            self.fail("a key in double quotes is missing")
        return str(self._scalar())

    def _scalar(self) -> Any:
        token = _SCALAR.match(self._text, self._at) or self.fail("a value is missing")
        try:
            value = json.loads(_as_json(token[0]) if self._json5 else token[0])
        except ValueError:
            self.fail("this is not a JSON value")
        self._at = token.end()
        return value
