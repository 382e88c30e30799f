"""A settings file in YAML. One name is added to a list or taken out, and every other byte stays as it was."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from ruamel.yaml.nodes import MappingNode, SequenceNode

from remit.core.errors import FormatError
from remit.core.yaml_text import yaml_nodes
from remit.hosts.files import ConfigFile, unreadable


class YamlFile(ConfigFile):
    """A container is named as in `JsonFile`."""

    def check(self) -> None:
        self._root()

    def items(self, keys: Sequence[str]) -> list[Any]:
        path = self._path(keys)
        listed = path[-1][1] if len(path) == len(keys) else None
        return [each.value for each in listed.value] if isinstance(listed, SequenceNode) else []

    def present(self, keys: Sequence[str]) -> list[str]:
        found = ["file"] * (self.original is not None)
        return found + [".".join(keys[: length + 1]) for length in range(len(self._path(keys)))]

    def add_item(self, keys: Sequence[str], item: str) -> None:
        if item in self.items(keys):
            return
        path = self._path(keys)
        key, node = path[-1] if path else (None, self._root())
        missing, wanted = keys[len(path) :], MappingNode if len(path) < len(keys) else SequenceNode
        if isinstance(node, wanted) and node.flow_style:
            at = self.text.index("{" if missing else "[", node.start_mark.index) + 1
            self._replace(at, at, _flow(missing, item)[1:-1] + (", " if node.value else ""))
        elif key is None:
            at, block = len(self.text.rstrip("\r\n")), self._block(missing, item, 0)
            self._replace(at, at, block if self.text.strip("\ufeff\r\n") else block.lstrip() + "\n" * (not self.text))
        elif isinstance(node, wanted) or (node.tag.endswith(":null") and not node.value):
            at = self._line_end(key.end_mark.index)
            below = re.compile(r"\n( *)[^\s#]").search(self.text, at) if node.value else None
            self._replace(at, at, self._block(missing, item, len(below[1]) if below else key.start_mark.column + 2))
        elif node.tag.endswith(":null"):
            self._replace(node.start_mark.index, node.end_mark.index, _flow(missing, item))
        if item not in self.items(keys):
            at = key.start_mark.index if key else 0
            raise self.error(at, f"`{'.'.join(keys)}` is not a list that remit can add to")

    def drop_item(self, keys: Sequence[str], item: str, keep: Collection[str]) -> None:
        """Take the name out, and whatever that leaves empty unless it is in `keep`."""
        while item in self.items(keys):
            path = self._path(keys)
            container = path[-1][1]
            first = last = next(each for each in container.value if each.value == item)
            while path and len(container.value) == 1 and ".".join(keys[: len(path)]) not in keep:
                first, value = path.pop()
                last = value if value.flow_style else last
                container = path[-1][1] if path else self._root()
            self._cut(first.start_mark.index, last.end_mark.index, is_flow=container.flow_style)

    def _cut(self, start: int, end: int, *, is_flow: bool) -> None:
        if is_flow:
            after, before = re.match(r"\s*, ?", self.text[end:]), re.search(r",\s*$", self.text[:start])
            self._replace(start if after or not before else before.start(), end + (after.end() if after else 0), "")
        elif (line := self.text.rfind("\n", 0, start)) >= 0:
            self._replace(line - self.text.endswith("\r", 0, line), self._line_end(end), "")
        else:
            self._replace(int(self.text.startswith("\ufeff")), self._line_end(end), "")
            self.text = (
                self.text.removeprefix(self.newline) if self.text.strip("\r\n") or self.text == "\n" else self.text
            )

    def _block(self, keys: Sequence[str], item: str, indent: int) -> str:
        lines = [*(f"{key}:" for key in keys), f"- {item}"]
        return "".join(f"{self.newline}{' ' * (indent + 2 * depth)}{line}" for depth, line in enumerate(lines))

    def _line_end(self, at: int) -> int:
        return at + len(re.split(r"\r?\n", self.text[at:], maxsplit=1)[0])

    def _replace(self, start: int, end: int, text: str) -> None:
        self.text = self.text[:start] + text + self.text[end:]

    def _path(self, keys: Sequence[str]) -> list[tuple[Any, Any]]:
        """Return the node of each key and of its value, for as far as there is one. The last of equal keys counts."""
        path: list[tuple[Any, Any]] = []
        node = self._root()
        for name in keys:
            pairs = [pair for pair in node.value if pair[0].value == name] if isinstance(node, MappingNode) else []
            if not pairs:
                break
            path.append(pairs[-1])
            node = pairs[-1][1]
        return path

    def _root(self) -> Any:
        try:
            root = yaml_nodes(self.text)
        except FormatError as error:
            raise unreadable(self.path, error) from None
        if root is not None and root.value and not isinstance(root, MappingNode):
            raise self.error(0, "the settings are not a YAML mapping")
        return root


def _flow(keys: Sequence[str], item: str) -> str:
    """The quotes keep a file that is also JSON so."""
    return f'{{"{keys[0]}": {_flow(keys[1:], item)}}}' if keys else f'["{item}"]'
