"""Changes single keys in JSON, TOML and YAML, and leaves the rest of the text as it was."""

import json
import re
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any, Protocol

from remit.core.documents import parse_toml
from remit.core.errors import FormatError
from remit.core.yaml_text import yaml_nodes, yaml_value
from remit.hosts import jsonc

Keys = Sequence[str]


class Format(Protocol):
    """`table` names the mapping that holds `key`. None of these checks its result, so the caller must."""

    def read(self, text: str) -> Any: ...

    def put(self, text: str, table: Keys, key: str, value: Any) -> str: ...

    def remove(self, text: str, table: Keys, key: str) -> str: ...

    def splice(self, text: str, table: Keys, key: str, dropped: int, added: list[str]) -> str:
        """Replace the first items of a list. At least one stays, with its comments."""


def format_of(path: Path) -> Format:
    suffix = path.suffix.lower()
    is_json5 = suffix == ".json5" or path.name == "openclaw.json"
    return _Toml() if suffix == ".toml" else _Yaml() if suffix in (".yaml", ".yml") else _Json(json5=is_json5)


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _line_start(text: str, at: int) -> int:
    return text.rfind("\n", 0, at) + 1


def _splice_inline(text: str, starts: list[int], dropped: int, added: list[str]) -> str:
    lead = text[_line_start(text, starts[0]) : starts[0]]
    gap = " " if lead.strip() else "\n" + lead
    return text[: starts[0]] + "".join(f"{_literal(each)},{gap}" for each in added) + text[starts[dropped] :]


class _Json:
    def __init__(self, *, json5: bool) -> None:
        self._json5 = json5

    def read(self, text: str) -> Any:
        root = jsonc.parse(text, json5=self._json5)
        return root.value if root else {}

    def put(self, text: str, table: Keys, key: str, value: Any) -> str:
        container = self._node(text, table)
        if member := container.get(key):
            return f"{text[: member.start]}{_literal(key)}: {_literal(value)}{text[member.end :]}"
        return jsonc.append(text, container, value, key)

    def remove(self, text: str, table: Keys, key: str) -> str:
        return jsonc.remove(text, self._node(text, table), self._node(text, (*table, key)))

    def splice(self, text: str, table: Keys, key: str, dropped: int, added: list[str]) -> str:
        return _splice_inline(text, [each.start for each in self._node(text, (*table, key)).members], dropped, added)

    def _node(self, text: str, keys: Keys) -> jsonc.Node:
        node = jsonc.parse(text, json5=self._json5)
        for key in keys:
            node = node and node.get(key)
        if node is None:
            raise FormatError(f"`{'.'.join(keys)}` is missing")
        return node


class _Toml:
    def read(self, text: str) -> Any:
        return parse_toml(text)

    def put(self, text: str, table: Keys, key: str, value: Any) -> str:
        import tomlkit

        document, entry = self._open(text, table)
        if isinstance(value, dict):
            if isinstance(entry.get(key), dict):
                for name in [name for name in entry[key] if name not in value]:
                    del entry[key][name]
                entry[key].update({name: item for name, item in value.items() if entry[key].get(name) != item})
                return str(document.as_string())
            items, value = value, tomlkit.inline_table()
            value.update(items)
        entry[key] = value
        return str(document.as_string())

    def remove(self, text: str, table: Keys, key: str) -> str:
        document, entry = self._open(text, table)
        del entry[key]
        return str(document.as_string())

    def splice(self, text: str, table: Keys, key: str, dropped: int, added: list[str]) -> str:
        document, entry = self._open(text, table)
        for _ in range(dropped):
            del entry[key][0]
        for position, item in enumerate(added):
            entry[key].insert(position, item)
        return str(document.as_string())

    def _open(self, text: str, table: Keys) -> tuple[Any, Any]:
        import tomlkit  # Reading needs only the standard library.

        document: Any = tomlkit.parse(text)
        return document, reduce(lambda parent, key: parent[key], table, document)


class _Yaml:
    """ruamel.yaml would indent the whole file anew, so it is asked only where things are. JSON is valid YAML."""

    def read(self, text: str) -> Any:
        return yaml_value(text) or {}

    def put(self, text: str, table: Keys, key: str, value: Any) -> str:
        mapping = self._node(text, table)
        if pair := self._pair(mapping, key):
            return f"{text[: pair[0].end_mark.index]}: {_literal(value)}{text[self._end(pair[1]) :]}"
        last = mapping.value[-1]
        if mapping.flow_style:
            return f"{text[: (at := self._end(last[1]))]}, {key}: {_literal(value)}{text[at:]}"
        at = self._line_end(text, self._end(last[1]))
        return f"{text[:at]}\n{' ' * last[0].start_mark.column}{key}: {_literal(value)}{text[at:]}"

    def remove(self, text: str, table: Keys, key: str) -> str:
        mapping = self._node(text, table)
        name, value = self._node(text, table, key)
        start, end = name.start_mark.index, self._end(value)
        if not mapping.flow_style:
            return text[: _line_start(text, start) - 1] + text[self._line_end(text, end) :]
        if comma := re.match(r"\s*,\s*", text[end:]):
            return text[:start] + text[end + comma.end() :]
        return text[:start].rstrip().removesuffix(",") + text[end:]

    def splice(self, text: str, table: Keys, key: str, dropped: int, added: list[str]) -> str:
        items = self._node(text, (*table, key))
        starts = [each.start_mark.index for each in items.value]
        if items.flow_style:
            return _splice_inline(text, starts, dropped, added)
        first = _line_start(text, starts[0])
        lines = "".join(f"{text[first : starts[0]]}{_literal(each)}\n" for each in added)
        return text[:first] + lines + text[_line_start(text, starts[dropped]) :]

    def _node(self, text: str, keys: Keys, pair_of: str | None = None) -> Any:
        node = yaml_nodes(text)
        for key in (*keys, *filter(None, [pair_of])):
            if not (pair := self._pair(node, key)):
                raise FormatError(f"`{key}` comes from an anchor")
            node = pair[1]
        return pair if pair_of else node

    def _pair(self, mapping: Any, key: str) -> Any:
        return next((pair for pair in mapping.value if pair[0].value == key), None)

    def _end(self, node: Any) -> int:
        """A block's own end lies past the comments that follow it."""
        while isinstance(node.value, list) and not node.flow_style:
            node = node.value[-1][1] if isinstance(node.value[-1], tuple) else node.value[-1]
        return int(node.end_mark.index)

    def _line_end(self, text: str, at: int) -> int:
        return at - 1 if text[at - 1] == "\n" else (text + "\n").index("\n", at)
