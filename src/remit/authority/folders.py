"""Digests of the files in a folder, by which authority is tied to content."""

import os
from collections.abc import Iterator
from functools import lru_cache

from remit.core import limits
from remit.core.calls import digest_of, digest_of_value
from remit.core.errors import RemitError
from remit.core.files import file_digest, stamp

# Git, Finder and Python write these beside a Skill's own files.
_NOT_THE_SKILLS = frozenset({".git", ".DS_Store"})
_CACHE = "__pycache__"


def current_digest(path: str) -> str | None:
    """Return the digest of a file, or None if it is not there. It is hashed again only once it has changed."""
    found = stamp(path)
    return found and _digest(path, found)


def skill_entries(folder: str, *, with_caches: bool = False) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield all that is in a Skill's folder, by relative path, each folder before its content. No link is followed."""
    if not os.path.isdir(folder):
        raise RemitError(f"{folder} is not a folder")
    due, count = [""], 0
    while due:
        parent = due.pop()
        if parent.count("/") > limits.SKILL_DEPTH:
            raise RemitError(f"{folder} has folders more than {limits.SKILL_DEPTH} deep")
        with os.scandir(os.path.join(folder, parent)) as entries:
            for entry in entries:
                if entry.name in _NOT_THE_SKILLS or (entry.name == _CACHE and not with_caches):
                    continue
                if (count := count + 1) > limits.SKILL_FILES:
                    raise RemitError(f"{folder} has more than {limits.SKILL_FILES:,} files and folders")
                if entry.is_dir(follow_symlinks=False):
                    due.append(f"{parent}{entry.name}/")
                yield parent + entry.name, entry


def skill_contents(folder: str) -> dict[str, list[str]]:
    """Return the digests of where each entry links to and of what it holds, and whether it can be run."""
    return {
        name: [
            digest_of(os.readlink(entry)) if entry.is_symlink() else "",
            (current_digest(entry.path) or "") if entry.is_file() else "",
            "executable" if entry.is_file() and entry.stat().st_mode & 0o100 else "",
        ]
        for name, entry in skill_entries(folder)
    }


def skill_digest(folder: str) -> str:
    return digest_of_value(skill_contents(folder))


def present_digest(folder: str) -> str | None:
    """Return a Skill's digest, or None if it is gone or cannot be read."""
    try:
        return skill_digest(folder)
    except (RemitError, OSError):
        return None


@lru_cache(maxsize=2 * limits.SKILL_FILES)
def _digest(path: str, _stamp: object) -> str:
    return file_digest(path)
