"""Digests of the files in a folder, by which authority is tied to content."""

import os
from functools import lru_cache
from pathlib import Path

from remit.core import limits
from remit.core.calls import digest_of, digest_of_value
from remit.core.errors import RemitError
from remit.core.files import file_digest, stamp


def current_digest(path: str) -> str | None:
    """Return the digest of a file, or None if it is not there. It is hashed again only once it has changed."""
    found = stamp(path)
    return found and _digest(path, found)


def skill_digest(folder: str) -> str:
    """Return one digest for all that is in a Skill's folder. A link counts as where it points and what is there."""
    if not os.path.isdir(folder):
        raise RemitError(f"{folder} is not a folder")
    entries = {}
    for parent, folders, files in os.walk(folder):
        # Running a Skill's scripts writes these.
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (Path(parent, name) for name in (*folders, *files)):
            link = digest_of(os.readlink(path)) if path.is_symlink() else ""
            entries[str(path.relative_to(folder))] = [link, current_digest(str(path)) if path.is_file() else ""]
            if len(entries) > limits.SKILL_FILES:
                raise RemitError(f"{folder} has more than {limits.SKILL_FILES:,} files")
    return digest_of_value(entries)


@lru_cache(maxsize=2 * limits.SKILL_FILES)
def _digest(path: str, _stamp: object) -> str:
    return file_digest(path)
