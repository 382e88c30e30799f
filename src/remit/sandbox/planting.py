"""Sets aside whatever a command left that something outside would run by itself, such as a git hook.

What is there already is mounted read-only. What is not cannot be, without a placeholder in the user's project.
"""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from remit.core.text import visible
from remit.sandbox import git
from remit.sandbox.searching import search
from remit.sandbox.tier import SandboxError

# For each path, where it leads if it is a link. Paths are bytes, since a name need not be text.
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
    return {os.fsencode(path): _target(path) for path in guarded_paths(root)}


def sweep(root: str, before: Found, aside: Path, *, quickly: bool = False) -> list[str]:
    """Return a note for each thing that was moved to `aside`. A quick sweep looks only at the top of the project."""
    notes = []
    try:
        for path in guarded_paths(root, 1 if quickly else 64):
            is_new = before.get(os.fsencode(path)) != _target(path)
            # While the command runs, git may be halfway through making a repository.
            is_unfinished = quickly and os.path.basename(path) in ("config", "gitdir") and not os.path.getsize(path)
            if is_new and not is_unfinished and not ("/.git" in path and git.is_harmless(path)):
                notes.append(_set_aside(path, aside))
    except SandboxError as error:
        notes += [] if quickly else [f"It could not be searched for planted code: {error.problem}."]
    except OSError:
        pass
    return notes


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
        return visible(f"{path} could run outside the sandbox, and may not have been moved ({error}). Check it.")
    return visible(f"{path} could run outside the sandbox, so it was moved to {kept}.")


def _target(path: str) -> bytes:
    return os.fsencode(os.readlink(path)) if os.path.islink(path) else b""
