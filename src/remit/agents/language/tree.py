"""The syntax tree."""

from collections.abc import Iterator

from msgspec import Struct


class Node(Struct, frozen=True, gc=False):
    """`text` is a name, an operator or a literal as written. `start` and `end` are offsets in the file.

    A run of operators, suffixes or `else if`s is one node, so a long one makes the tree wide and never deep.
    """

    kind: str
    text: str
    start: int
    end: int
    children: tuple["Node", ...] = ()

    def all(self, *kinds: str) -> list["Node"]:
        return [child for child in self.children if child.kind in kinds]

    def walk(self) -> Iterator[tuple[int, "Node"]]:
        """Yield this node and all below it in the file's order, each with its depth."""
        waiting = [(0, self)]
        while waiting:
            depth, node = waiting.pop()
            yield depth, node
            waiting += [(depth + 1, child) for child in reversed(node.children)]
