"""Facts about a git repository, read from its files so that none of its hooks or settings can run."""

import os
import re
from itertools import islice
from pathlib import Path

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import read_bytes
from remit.core.globs import match_name


def find_project(folder: str) -> str:
    """Return the git root of `folder`, or else `folder` itself."""
    return _git_root(folder) or folder


def _git_root(folder: str) -> str | None:
    while not os.path.exists(f"{folder}/.git"):
        parent = os.path.dirname(folder)
        if parent == folder:
            return None
        folder = parent
    return folder


def worktrees(root: str) -> list[str]:
    """Return the other worktrees of the repository. Each must point back, or one file could widen the project."""
    common = _common_folder(root)
    try:
        entries = [f"{common}/worktrees/{name}" for name in os.listdir(f"{common}/worktrees")]
    except OSError:
        return []
    linked = [
        folder
        for entry in entries
        if _git_folder(folder := os.path.dirname(_pointer(entry, "gitdir"))) == os.path.realpath(entry)
    ]
    is_linked = os.path.realpath(root) in map(os.path.realpath, linked)
    return [*linked, os.path.dirname(common)] if is_linked and common.endswith("/.git") else linked


def remote_urls(root: str) -> dict[str, list[str]]:
    urls: dict[str, list[str]] = {}
    current: list[str] = []
    for line in _text(f"{_common_folder(root)}/config").splitlines():
        if section := re.match(r'\s*\[(?:remote "(.*)"|.*)\]', line):
            current = urls.setdefault(section[1], []) if section[1] else []
        elif url := re.match(r"\s*(?:push)?url\s*=\s*(\S+)", line):
            current.append(url[1].strip('"'))
    return urls


def has_branch(root: str, name: str) -> bool:
    """Whether a local branch has this name. git then prefers it to a file of the same name."""
    common = _common_folder(root)
    if ".." in name or not re.fullmatch(r"\w[\w./-]{0,200}", name, re.ASCII):
        return False
    return os.path.isfile(f"{common}/refs/heads/{name}") or f" refs/heads/{name}\n" in _text(f"{common}/packed-refs")


def is_ignored(path: str) -> bool:
    """Whether the repository's top `.gitignore`, or the one beside the file, lists the file's name."""
    folder, name = os.path.split(path)
    lines = (line for place in {folder, _git_root(folder) or folder} for line in _text(f"{place}/.gitignore").split())
    # Each line costs a compiled pattern. A file that is listed only further down counts as searched.
    patterns = (line.removeprefix("**/").lstrip("/") for line in islice(lines, 2000) if len(line) < 100)
    return any(match_name(pattern, name) for pattern in patterns)


def git_folders(root: str) -> tuple[str, str]:
    """Return the worktree's own git folder, and the one that all worktrees share."""
    return _git_folder(root), _common_folder(root)


def _git_folder(root: str) -> str:
    return f"{root}/.git" if os.path.isdir(f"{root}/.git") else os.path.realpath(_pointer(root, ".git"))


def _common_folder(root: str) -> str:
    own = _git_folder(root)
    return own if own.endswith("/.git") else os.path.realpath(_pointer(own, "commondir"))


def _pointer(folder: str, name: str) -> str:
    target = _text(f"{folder}/{name}").removeprefix("gitdir:").strip().replace("\0", "")
    return os.path.normpath(os.path.join(folder, target))


def _text(path: str) -> str:
    try:
        return os.fsdecode(read_bytes(Path(path), limits.MIB))
    except (OSError, RemitError):
        return ""
