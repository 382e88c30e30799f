"""A settings file in JSON, edited so that every other byte stays as it was."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from remit.core.errors import FormatError
from remit.core.fields import at_keys
from remit.hosts import jsonc
from remit.hosts.files import ConfigFile, unreadable
from remit.hosts.jsonc import Node

Keys = Sequence[str]


class JsonFile(ConfigFile):
    """A container is named by its keys, joined with dots. `root` is the outermost, and `file` the file itself."""

    def __init__(self, path: Path, *, json5: bool = False) -> None:
        self._json5 = json5
        super().__init__(path)

    @property
    def value(self) -> dict[str, Any]:
        root = self._root()
        return root.value if root else {}

    def check(self) -> None:
        self._root()

    def at(self, *keys: str) -> Any:
        return at_keys(self.value, keys)

    def present(self, *paths: Keys) -> list[str]:
        """Name the containers that there are on these paths, so that they can be kept when remit's entries go."""
        found = ["file"] * (self.original is not None) + ["root"] * (self._root() is not None)
        prefixes = (keys[:length] for keys in paths for length in range(1, len(keys) + 1))
        return found + [".".join(keys) for keys in prefixes if self.at(*keys) is not None]

    def put(self, keys: Keys, value: Any) -> None:
        """Set a key, and make any objects that are missing above it."""
        if self.at(*keys) == value:
            return
        parent = self._root_made()
        for depth, key in enumerate(keys[:-1]):
            if not (child := self._child(parent, key, dict)):
                for inner in reversed(keys[depth + 1 :]):
                    value = {inner: value}
                self.text = jsonc.append(self.text, parent, value, key)
                return
            parent = child
        if old := parent.get(keys[-1]):
            self.text = jsonc.remove(self.text, parent, old)
            self.put(keys, value)
        else:
            self.text = jsonc.append(self.text, parent, value, keys[-1])

    def add_item(self, keys: Keys, item: Any) -> None:
        if self.at(*keys) is None:
            return self.put(keys, [item])
        items = self._child(self._nodes(keys[:-1])[-1], keys[-1], list)
        if items and item not in items.value:
            self.text = jsonc.append(self.text, items, item)
        return None

    def drop(self, keys: Keys, keep: Collection[str], item: Any = None) -> None:
        """Take out a key, or an item of its list, and whatever that leaves empty unless it is in `keep`."""
        nodes = self._nodes(keys)
        if len(nodes) <= len(keys):
            return
        nodes += [member for member in nodes[-1].members if member.value == item][:1] if item else []
        if item is None or len(nodes) > len(keys) + 1:
            names = ["root", *(".".join(keys[: length + 1]) for length in range(len(keys)))]
            self._prune(list(zip(nodes, nodes[1:], names, strict=False))[::-1], keep)

    def _prune(self, nesting: list[tuple[Node, Node, str]], keep: Collection[str]) -> None:
        """`nesting` is each container, its member and its name, from the inside out."""
        for container, member, name in nesting:
            around = self.text[container.start : member.start] + self.text[member.end : container.end]
            if len(container.members) > 1 or name in keep or name == "root" or "//" in around or "/*" in around:
                self.text = jsonc.remove(self.text, container, member)
                break
        if "root" not in keep and self.text.endswith("{}\n") and not self.value:
            self.text = self.text.removesuffix("{}\n")

    def _nodes(self, keys: Keys) -> list[Node]:
        """Return the root, and the node at each key for as far as there is one."""
        nodes = [root] if (root := self._root()) else []
        for key in keys:
            if not (nodes and (child := nodes[-1].get(key))):
                break
            nodes.append(child)
        return nodes

    def _root(self) -> Node | None:
        try:
            root = jsonc.parse(self.text, json5=self._json5)
        except FormatError as error:
            raise unreadable(self.path, error) from None
        if root and not isinstance(root.value, dict):
            raise self.error(0, "the settings are not a JSON object")
        return root

    def _root_made(self) -> Node:
        if root := self._root():
            return root
        self.text += "{}\n" if self.text.strip("\ufeff") == "" or self.text.endswith("\n") else "\n{}\n"
        return self._root_made()

    def _child(self, parent: Node, key: str, kind: type) -> Node | None:
        child = parent.get(key)
        if child and not isinstance(child.value, kind):
            raise self.error(child.start, f"`{key}` is not {'an object' if kind is dict else 'a list'}")
        return child
