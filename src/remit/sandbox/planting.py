"""Sets aside whatever a command left that something outside would run by itself, such as a git hook.

What is there already is mounted read-only. What is not cannot be, without a placeholder in the user's project.
"""

import contextlib
import math
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.files import read_bytes
from remit.core.text import visible
from remit.sandbox import git
from remit.sandbox.searching import search
from remit.sandbox.tier import SandboxError

# The mark of each path. Paths are bytes, since a name need not be text.
Found = dict[bytes, bytes]


def guarded_paths(root: str, depth: int = 64) -> Iterator[str]:
    """`root` is a project, or the git folder that it shares."""
    if os.path.isfile(f"{root}/HEAD") and os.path.isdir(f"{root}/objects") and "/.git" in root:
        yield from git.steering_files(root)
        return
    for kind, path in search(root, depth):
        if kind == "git":
            yield from git.steering_files(path)
        elif kind == "guarded" or os.path.basename(path) == ".envrc":
            yield path


def look(root: str) -> Found:
    return {os.fsencode(path): _mark(path) for path in guarded_paths(root)}


def sweep(root: str, before: Found, aside: Path, *, quickly: bool = False, until: float = math.inf) -> list[str]:
    """Return a note for each thing that was found. A quick sweep looks only at the top of the project.

    Whatever was changed after `until` is the user's own.
    """
    notes = []
    try:
        for path in list(guarded_paths(root, 1 if quickly else 64)):
            with contextlib.suppress(OSError):
                earlier, now = before.get(os.fsencode(path)), _mark(path)
                if earlier != now and os.lstat(path).st_ctime <= until:
                    notes += _deal_with(path, earlier, aside)
                    before |= {os.fsencode(path): _mark(path)} if earlier is not None and os.path.lexists(path) else {}
    except SandboxError as error:
        notes += [] if quickly else [f"It could not be searched for planted code: {error.problem}."]
    return [visible(note) for note in notes]


def _deal_with(path: str, earlier: bytes | None, aside: Path) -> list[str]:
    if earlier is None or os.path.islink(path) or earlier.startswith(b"->"):
        return [] if "/.git" in path and git.is_harmless(path) else [_set_aside(path, aside)]
    # Replacing a file from outside, as git and editors do, ends the mount that kept it from being written.
    if not _is_git_config(path):
        return [f"{path} was changed while the sandbox ran, and could have been changed from inside. Check it."]
    known, lines = os.fsdecode(earlier).split("\n"), git.config_lines(os.fsdecode(Path(path).read_bytes()))
    if all(setting in ("", *known) for _, setting in lines):
        return []
    note = _set_aside(path, aside)
    Path(path).write_bytes(os.fsencode("\n".join(line for line, setting in lines if setting in ("", *known))))
    return [f"{note} It is back, without the new settings that could run a program."]


def _is_git_config(path: str) -> bool:
    return "/.git/" in path and path.endswith("/config")


def _mark(path: str) -> bytes:
    """Return what must not change: where a link leads, what in git's config could run a program, or a file's digest."""
    if os.path.islink(path):
        return b"->" + os.fsencode(os.readlink(path))
    with contextlib.suppress(OSError, RemitError):
        content = read_bytes(Path(path), limits.SETTINGS_BYTES)
        if _is_git_config(path):
            return os.fsencode("\n".join(filter(None, (each for _, each in git.config_lines(os.fsdecode(content))))))
        return digest_of(content).encode()
    return b""


def _set_aside(path: str, aside: Path) -> str:
    aside.mkdir(mode=0o700, parents=True, exist_ok=True)
    kept = aside / f"{secrets.token_hex(3)}-{os.path.basename(path)}"
    with contextlib.suppress(OSError):
        os.chmod(os.path.dirname(path), os.stat(os.path.dirname(path)).st_mode | 0o700)
    try:
        # It is renamed where it is first, which cannot fail for want of space.
        renamed = shutil.move(path, os.path.join(os.path.dirname(path), f"set-aside-{kept.name[:6]}"))
        shutil.move(renamed, kept)
    except OSError as error:
        return f"{path} could run outside the sandbox, and may not have been moved ({error}). Check it."
    return f"{path} could run outside the sandbox, so it was moved to {kept}."
