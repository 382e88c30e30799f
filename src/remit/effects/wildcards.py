"""Finds the files that a path with wildcards may stand for."""

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from remit.core import limits
from remit.core.globs import match_name
from remit.effects import marks

_BULKY = frozenset([".git", ".venv", "venv", "node_modules", "target", "vendor", "__pycache__", "dist", "build"])


def fixed_folder(pattern: str) -> str:
    """Return the folder above the first wildcard."""
    return os.path.dirname(marks.WILDCARD.split(pattern, maxsplit=1)[0])


def gaps_as_names(path: str) -> str | None:
    """Turn `/logs/run-GAP.txt` into a glob. Each gap must be only part of a name, and not from a suspect source."""
    if not path.startswith("/") or marks.gaps(path).strip(marks.UNKNOWN + marks.LOCAL):
        return None
    names = list(itertools.dropwhile(lambda name: not marks.GAP.search(name), path.split("/")))
    if ".." in names or any(marks.GAP.search(name) and not marks.MARK.sub("", name).strip(".") for name in names):
        return None
    return marks.GAP.sub(marks.NAME, path)


def could_match(pattern: str, path: str) -> bool:
    """Whether `pattern` covers `path`. Hidden names need a written dot, except in a search of all that is below."""
    names = path.split("/")
    reached, searching = {0}, False
    for piece in pattern.split("/"):
        if piece == marks.BELOW:
            reached, searching = set(range(min(reached), len(names) + 1)), True
        else:
            reached = {at + 1 for at in reached if at < len(names) and _fits(piece, names[at], searching)}
        if not reached:
            return False
    return len(names) in reached


def existing(pattern: str, step: Callable[[int], None]) -> list[str]:
    """Return what a glob matches now, from a bounded look. Searches of all that is below are not expanded."""
    if marks.BELOW in pattern or marks.PLAIN in pattern:
        return []
    found = [""]
    for piece in pattern.split("/")[1:]:
        if marks.WILDCARD.search(piece):
            entries = _listed(found, limits.GLOB_ENTRIES, step)
            found = [entry.path for entry in entries if _fits(piece, entry.name, searching=False)]
        else:
            step(len(found) // 16)
            found = [f"{path}/{piece}" for path in found]
    return [path for path in found if os.path.lexists(path)]


def shallow_files(folder: str, step: Callable[[int], None], depth: int = 3) -> Iterator[str]:
    """Yield the files near the top of `folder`, nearest first, from a bounded look."""
    level, left = [folder], limits.GLOB_ENTRIES
    for _ in range(depth):
        entries = _listed(level, left, step)
        left -= len(entries)
        level = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False) and entry.name not in _BULKY]
        yield from (entry.path for entry in entries if not entry.is_dir(follow_symlinks=False))


def _fits(piece: str, name: str, searching: bool) -> bool:
    if name.startswith(".") and not piece.startswith(".") and not searching:
        return False
    return match_name(piece, name, marks.NAME, marks.ONE)


def _listed(folders: list[str], most: int, step: Callable[[int], None]) -> list[os.DirEntry[str]]:
    found: list[os.DirEntry[str]] = []
    for folder in folders:
        if len(found) >= most:
            break
        step(2)
        with suppress(OSError), os.scandir(folder or "/") as entries:
            found += itertools.islice(entries, most - len(found))
    step(len(found) // 4)
    return found
