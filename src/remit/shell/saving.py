"""Shows changes to a project's files, and writes and signs them. Only what a person was shown is ever signed."""

import contextlib
import difflib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import read_text, write_atomically
from remit.core.home import Home
from remit.gate import projects, upkeep
from remit.gate.admin import Admin
from remit.gate.changes import TrustProject
from remit.gate.gate import Gate
from remit.shell.inbox import CHANNEL
from remit.shell.lines import BAR, Line, line

_STYLES = {"+": "green", "-": "red", " ": ""}


class Edit(NamedTuple):
    """`path` is from the project's root. A text is None where there is no file."""

    path: str
    before: str | None
    after: str | None


def text_at(root: Path, path: str) -> str | None:
    if os.path.realpath(root / path) != str(root / path):
        raise RemitError(f"{path} is reached through a link", "Change it in an editor.")
    return read_text(root / path, limits.DOCUMENT_BYTES) if (root / path).exists() else None


def diff_of(edits: Sequence[Edit]) -> list[Line]:
    """Each file is shown whole, since all of it is signed, and what was there may never have been read."""
    lines: list[Line] = []
    for path, before, after in edits:
        state = (
            "removed"
            if after is None
            else "new"
            if before is None
            else "as it stands"
            if before == after
            else "changed"
        )
        lines += [Line(), line((path, "bold"), lead=(f"{state} ", "cyan"))]
        old, new = (
            each.replace("\r\n", "\n").removesuffix("\n").split("\n") if each else [] for each in (before, after)
        )
        for kind, start, end, first, last in difflib.SequenceMatcher(None, old, new).get_opcodes():
            parts = [(" ", old[start:end])] if kind == "equal" else [("-", old[start:end]), ("+", new[first:last])]
            for mark, text in ((mark, text) for mark, texts in parts for text in texts):
                lines.append(line((text.expandtabs(4), _STYLES[mark]), lead=[(mark, _STYLES[mark]), (BAR, "dim")]))
    return lines[1:]


def save(home: Home, root: Path, edits: Sequence[Edit]) -> list[str]:
    """Write them. Sign them too, unless that would sign something else: then return what that is."""
    for each in (each for each in edits if text_at(root, each.path) != each.before):
        raise RemitError(f"{each.path} has changed since this was shown, so nothing was saved", "Ask for it again.")
    for path, before, after in edits:
        file = root / path
        if after is None:
            file.unlink()
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, after.encode(), 0o644 if before is None else file.stat().st_mode & 0o777)
    files, shown = projects.own_files(str(root)), {projects.BESIDE + each.path: each.after for each in edits}
    changed = projects.untrusted(upkeep.authority_or_empty(home), str(root), files)
    if others := [name for name in changed if name not in shown or shown[name] != files.get(name)]:
        return list(map(projects.from_project, others))
    sign(home, root, files)
    return []


def sign(home: Home, root: Path, files: Mapping[str, str]) -> None:
    with upkeep.first_use_lock(home), contextlib.closing(Gate(home)) as gate:
        Admin(gate, CHANNEL).apply(TrustProject(str(root), dict(files)))
