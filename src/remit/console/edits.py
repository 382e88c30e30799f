"""Shows a held edit as a difference. The arguments are always shown as well, so this only has to help."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from remit.core import limits
from remit.core.effects import Kind
from remit.core.errors import RemitError
from remit.core.files import read_text
from remit.core.text import diff_lines, shared_start
from remit.ledger.receipts import Receipt

# The names that hosts and MCP servers give these arguments.
_PATH = ("file_path", "filePath", "path", "notebook_path")
_OLD = ("old_string", "oldText", "old_text", "old_str")
_NEW = ("new_string", "newText", "new_text", "new_str")
_WHOLE = ("content", "text", "file_text")
_PATCH = ("command", "patch", "input", "diff")


class Edit(NamedTuple):
    title: str
    lines: list[str]


def edits_in(arguments: dict[str, Any], cwd: str, receipt: Receipt) -> Iterator[Edit]:
    written = {effect.target for effect in receipt.effects if effect.kind in (Kind.WRITE, Kind.DELETE)}
    if not written:
        return
    patch, path = _first(arguments, _PATCH) or "", _first(arguments, _PATH)
    if patch.lstrip().startswith(("*** Begin Patch", "--- ", "diff --git")):
        yield Edit("The patch", _bounded(patch.split("\n")))
    if path is None:
        return
    several = arguments.get("edits")
    for each in several[: limits.RECORDED_EFFECTS] if isinstance(several, list) else [arguments]:
        if isinstance(each, dict) and (old := _first(each, _OLD)) is not None:
            everywhere = ", wherever it occurs" * bool(each.get("replace_all") or each.get("allow_multiple"))
            yield Edit(path + everywhere, _difference(old, _first(each, _NEW) or ""))
    if (content := _first(arguments, _WHOLE)) is not None:
        file = Path(cwd, os.path.expanduser(path))
        try:
            before = read_text(file, limits.DOCUMENT_BYTES, "utf-8") if os.path.lexists(file) else None
        except (RemitError, OSError, ValueError):
            yield Edit(f"{path}, in place of a file that cannot be shown", _difference("", content))
        else:
            yield Edit(path + ", a new file" * (before is None), _difference(before or "", content))


def _first(arguments: dict[str, Any], names: tuple[str, ...]) -> str | None:
    return next((arguments[name] for name in names if isinstance(arguments.get(name), str)), None)


def _difference(before: str, after: str) -> list[str]:
    """Comparing can take the square of the number of lines, so past the limit only what differs at all is compared."""
    old, new = before.split("\n"), after.split("\n")
    if max(len(old), len(new)) <= limits.CONSOLE_DIFF_LINES:
        return _bounded(diff_lines(before, after, "")[2:])
    start = shared_start(old, new)
    end = shared_start(old[start:][::-1], new[start:][::-1])
    gone, come = old[start : len(old) - end], new[start : len(new) - end]
    return _bounded([f"@@ from line {start + 1} @@", *(f"-{line}" for line in gone), *(f"+{line}" for line in come)])


def _bounded(lines: list[str]) -> list[str]:
    more = len(lines) - limits.CONSOLE_DIFF_LINES
    return [*lines[:-more], f"@@ {more:,} more lines: read the whole request below @@"] if more > 0 else lines
