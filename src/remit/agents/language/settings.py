"""Reads the keys and values of a block."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import timedelta
from difflib import get_close_matches
from typing import Any

from remit.agents.language.errors import NEWLINE, Document, SourceError, either, quoted
from remit.agents.language.expressions import BOOLEANS
from remit.agents.language.tree import Node

_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]')
_DURATION = re.compile(r"([0-9][0-9_]{0,19})(?:[. ]?([a-z]+))?")
_DAY = 86_400
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": _DAY, "w": 7 * _DAY, "months": 30 * _DAY, "y": 365 * _DAY}
_UNITS |= {"seconds": 1, "minutes": 60, "hours": 3600}
_LONGEST = 1000 * _UNITS["y"]
_DIGITS = 100
_CLOSE = 0.85


def unquote(text: str) -> str:
    """Return a string's value, or a name as it is. An escape that JSON lacks keeps its backslash."""
    if not text.startswith('"'):
        return text
    return _ESCAPES.sub(lambda found: str(json.loads(f'"{found[0]}"')), NEWLINE.sub("\n", text[1:-1]))


def value_of(document: Document, node: Node) -> Any:
    """Return a value that JSON can hold. A duration, a name or an expression is its text."""
    match node:
        case Node(kind="string"):
            return unquote(node.text)
        case Node(kind="boolean"):
            return node.text == "true"
        case Node(kind="name") if node.text.lower() in BOOLEANS:
            problem = f"`{node.text}` is in the wrong letter case: keywords are lower case"
            raise document.error(node.start, problem, f"Write `{node.text.lower()}`.")
        case Node(kind="number"):
            if len(node.text) > _DIGITS:
                raise document.error(node.start, f"this number has over {_DIGITS} digits", "Put it in quotes.")
            return float(node.text) if "." in node.text else int(node.text)
        case Node(kind="prefix", text="-", children=(Node(kind="number") as number,)):
            return -value_of(document, number)
        case Node(kind="array"):
            return [value_of(document, child) for child in node.children]
        case Node(kind="record"):
            return Settings(document, [node]).values
    return NEWLINE.sub("\n", document.text[node.start : node.end])


class Settings:
    """The settings of one or more blocks. Keys outside `known` are kept and not checked."""

    def __init__(self, document: Document, blocks: Iterable[Node], known: Sequence[str] = ()) -> None:
        self._document = document
        self._nodes: dict[str, Node] = {}
        self.values: dict[str, Any] = {}
        for entry in (entry for block in blocks for entry in block.all("setting", "field")):
            key, value = unquote(entry.text), value_of(document, entry.children[0])
            # Ignoring `Sandbox` as an unknown key would drop what its writer relies on.
            if key not in known and key.lower() in known:
                problem = f"`{key}` is in the wrong letter case: this key is lower case"
                raise document.error(entry.start, problem, f"Write `{key.lower()}`.")
            if self.values.setdefault(key, value) != value:
                problem = f"{quoted(key)} has another value on line {document.line(self._nodes[key].start)}"
                raise document.error(entry.start, problem, "Keep one of them.")
            self._nodes[key] = entry.children[0]

    def refuse_misspelt(self, known: Sequence[str]) -> None:
        """Where a key restricts something, ignoring one with a letter wrong would lift that in silence."""
        for key in self.values:
            if close := _meant(key, known):
                problem = f"there is no key {quoted(key)}"
                raise self._document.error(self._nodes[key].start, problem, f"Write `{close}`.")

    def word(self, key: str, usual: Sequence[str]) -> str | None:
        """Any text will do, but a misspelling of a usual one."""
        if (value := self.text(key)) and (close := _meant(value, usual)):
            raise self.wrong(key, either(usual), f"Write `{close}`.")
        return value

    def wrong(self, key: str, wanted: str, remedy: str) -> SourceError:
        node = self._nodes[key]
        found = quoted(self._document.text[node.start : node.end])
        return self._document.error(node.start, f"{quoted(key)} must be {wanted}, not {found}", remedy)

    def text(self, key: str) -> str | None:
        value = self.values.get(key)
        if value is None or (isinstance(value, str) and value):
            return value
        raise self.wrong(key, "some text", "Write it in double quotes.")

    def texts(self, key: str) -> tuple[str, ...]:
        value = self.values.get(key, [])
        if isinstance(value, list) and all(isinstance(each, str) for each in value):
            return tuple(value)
        raise self.wrong(key, "a list of strings", 'Write it like ["one", "two"].')

    def choice(self, key: str, choices: Sequence[str]) -> str | None:
        value = self.values.get(key)
        if value is None or (isinstance(value, str) and value.lower() in choices):
            return value and value.lower()
        raise self.wrong(key, either(choices), "Choose one of those.")

    def flag(self, key: str) -> bool:
        if isinstance(value := self.values.get(key, False), bool):
            return value
        return self.choice(key, BOOLEANS) == "true"

    def weight(self, key: str, default: float) -> float:
        value = self.values.get(key, default)
        if type(value) in (int, float) and 0 <= value <= 1:
            return float(value)
        raise self.wrong(key, "a number from 0 to 1", f"Write it like {default}.")

    def duration(self, key: str, *, bare_seconds: bool = False) -> timedelta | None:
        if key not in self.values:
            return None
        if found := _DURATION.fullmatch(str(self.values[key]).strip()):
            unit = _UNITS.get(found[2], 0) if found[2] else int(bare_seconds)
            if 0 < (seconds := int(found[1].replace("_", "")) * unit) <= _LONGEST:
                return timedelta(seconds=seconds)
        raise self.wrong(key, "a duration from a second to 1,000 years", "Write it like 30s, 15m, 8h or 90d.")


def _meant(word: str, known: Sequence[str]) -> str | None:
    return None if word.lower() in known else next(iter(get_close_matches(word.lower(), known, 1, _CLOSE)), None)
