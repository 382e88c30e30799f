"""Finds a long list among policies: many that each begin by comparing one part of the context with a text.

If that part is some other text, Cedar would find each of them false, and with no error. So they need not be asked.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from remit.core.fields import at_keys

_SHORTEST = 16

_Path = tuple[str, ...]


class Listing(NamedTuple):
    """`others` are the positions of the policies that are not in the list."""

    path: _Path
    texts: frozenset[str]
    others: list[int]

    def misses(self, context: dict[str, Any]) -> bool:
        return isinstance(value := at_keys(context, self.path), str) and value not in self.texts


def longest_listing(trees: Sequence[dict[str, Any]]) -> Listing | None:
    compared = list(map(_first_comparison, trees))
    for path, count in Counter(each[0] for each in compared if each).most_common(1):
        if count >= _SHORTEST:
            texts = {position: each[1] for position, each in enumerate(compared) if each and each[0] == path}
            return Listing(path, frozenset(texts.values()), [each for each in range(len(trees)) if each not in texts])
    return None


def _first_comparison(tree: dict[str, Any]) -> tuple[_Path, str] | None:
    """Only `has` may come before it, on the way to the same part. That is then true, and anything else could fail."""
    if not tree["conditions"] or tree["conditions"][0]["kind"] != "when":
        return None
    guards = list[_Path | None]()
    for test in _conjuncts(tree["conditions"][0]["body"]):
        match test:
            case {"has": step}:
                guards.append(_path({".": step}))
            case {"==": {"left": side, "right": {"Value": str(text)}} | {"left": {"Value": str(text)}, "right": side}}:
                path = _path(side)
                return (path, text) if path and all(each and each == path[: len(each)] for each in guards) else None
            case _:
                break
    return None


def _conjuncts(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if both := node.get("&&"):
        yield from _conjuncts(both["left"])
        yield from _conjuncts(both["right"])
    else:
        yield node


def _path(node: dict[str, Any]) -> _Path | None:
    match node:
        case {"Var": "context"}:
            return ()
        # A decimal is written as a table with such a key, and Cedar sees no table there.
        case {".": {"left": left, "attr": str(name)}} if not name.startswith("__"):
            return None if (path := _path(left)) is None else (*path, name)
    return None
