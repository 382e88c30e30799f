"""Wildcard matching in time proportional to pattern times text, whoever wrote either."""

import re
from functools import lru_cache


def match_name(pattern: str, name: str, star: str = "*", one: str = "?") -> bool:
    """Whether `name` matches, where `star` is any run of characters and `one` is any character."""
    if star not in pattern and one not in pattern:
        return pattern == name
    return _compile(pattern, star, one).fullmatch(name) is not None


@lru_cache(maxsize=2048)
def _compile(pattern: str, star: str, one: str) -> re.Pattern[str]:
    first, *rest = (".".join(map(re.escape, piece.split(one))) for piece in pattern.split(star))
    # Atomic groups take the earliest match of each middle piece and never backtrack into it.
    middle = "".join(f"(?>.*?{piece})" for piece in rest[:-1] if piece)
    return re.compile(first + middle + (f".*{rest[-1]}" if rest else ""), re.DOTALL)


def match_path(pattern: str, path: str) -> bool:
    """Whether `path` matches, where `*` and `?` stay within one name and a `**` name is any number of names."""
    names = path.split("/")
    reached = {0}
    for piece in pattern.split("/"):
        if piece == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and match_name(piece, names[at])}
        if not reached:
            return False
    return len(names) in reached
