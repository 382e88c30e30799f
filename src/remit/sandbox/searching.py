"""Walks a folder for the few things in it that a sandbox must hide or keep from being written."""

import os
import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

from remit.core import limits
from remit.core.files import stamp
from remit.effects.paths import is_credential, is_listed
from remit.sandbox.known import known
from remit.sandbox.tier import SandboxError


class Notable(NamedTuple):
    kind: Literal["credential", "guarded", "git"]
    path: str


# For each folder: its stamp, what is notable in it, and the folders to go on to.
_listings: dict[str, tuple[object, list[Notable], list[str]]] = {}


def search(root: str, depth: int = 64) -> Iterator[Notable]:
    """Only a folder that has changed is listed again, so a second search costs one `stat` for each."""
    stack, count = [(root, 0)], 0
    while stack:
        folder, level = stack.pop()
        if (count := count + 1) > limits.SANDBOX_FOLDERS:
            raise SandboxError(
                f"{root} has more than {limits.SANDBOX_FOLDERS:,} folders", "Run it in a smaller project."
            )
        now, listing = stamp(folder), _listings.get(folder)
        if listing is None or listing[0] != now:
            # A change within the clock's last tick would leave the stamp as it is.
            is_settled = now is not None and time.time_ns() - now[1] > 50_000_000
            listing = (now if is_settled else object(), *_list(folder))
            if len(_listings) > limits.SANDBOX_FOLDERS:
                _listings.clear()
            _listings[folder] = listing
        yield from listing[1]
        stack += [(inner, level + 1) for inner in listing[2] if level < depth]


def _list(folder: str) -> tuple[list[Notable], list[str]]:
    notable, folders = list[Notable](), list[str]()
    try:
        with os.scandir(folder) as found:
            entries = list(found)
    except OSError:
        return [], []
    planted = tuple(f"/{name}" for name in known().planted)
    for entry in entries:
        is_folder = entry.is_dir(follow_symlinks=False)
        if entry.name.lower() == ".git":
            notable.append(Notable("git", entry.path))
        elif is_listed("tamper", entry.path) or entry.path.lower().endswith(planted) or _stands_for_settings(entry):
            notable.append(Notable("guarded", entry.path))
        elif is_credential(entry.path) and not entry.is_symlink() and not os.path.exists(f"{entry.path}/pyvenv.cfg"):
            notable.append(Notable("credential", entry.path))
        elif is_folder and entry.name not in known().unsearched:
            folders.append(entry.path)
    return notable, folders


def _stands_for_settings(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() and (is_listed("settings_folders", entry.path) or entry.name == ".vscode")
