"""Finds the files under a path that may be added, and says why the others may not."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import read_bytes
from remit.core.home import Home
from remit.effects.paths import is_credential
from remit.knowledge.cleaning import plain

_INSTALLED = ("node_modules", "__pycache__")
_WIDE_MARKS = (b"\xff\xfe", b"\xfe\xff")


class Skipped(Struct, frozen=True):
    source: str
    reason: str


class UnreadableError(Exception):
    """Says why a file is skipped."""


def find(home: Home, path: Path) -> tuple[list[Path], list[Skipped]]:
    """Return real paths. A link is followed, and a hidden file taken, only if it is `path` itself."""
    real, state = path.resolve(strict=True), home.root.resolve()
    if reason := _barred(path.absolute(), state) or _barred(real, state):
        return [], [Skipped(os.fsencode(real).decode(errors="replace"), reason)]
    files, skipped = [], []
    for found in _walk(real, state) if real.is_dir() else [real]:
        if isinstance(found, Skipped):
            skipped.append(found)
        else:
            files.append(found)
        if len(files) + len(skipped) > limits.KNOWLEDGE_FILES:
            raise RemitError(f"{path} has more than {limits.KNOWLEDGE_FILES:,} files", "Add a part of it at a time.")
    return sorted(files), sorted(skipped, key=lambda each: each.source)


def read(path: Path) -> str:
    try:
        if not path.is_file():
            raise UnreadableError("not a regular file")
        data = read_bytes(path, limits.KNOWLEDGE_FILE_BYTES)
        text = data.decode("utf-16" if data.startswith(_WIDE_MARKS) else "utf-8")
    except OSError as error:
        raise UnreadableError(str(error.strerror).lower()) from None
    except RemitError:
        raise UnreadableError(f"larger than {limits.KNOWLEDGE_FILE_BYTES // limits.MIB} MiB") from None
    except UnicodeDecodeError:
        raise UnreadableError("binary" if b"\0" in data else "not UTF-8 text") from None
    if "\0" in text or text.startswith("%PDF-"):
        raise UnreadableError("binary")
    return plain(text)


def _walk(top: Path, state: Path) -> Iterator[Path | Skipped]:
    folders = [top]
    while folders:
        folder = folders.pop()
        try:
            paths = list(folder.iterdir())
        except OSError as error:
            yield Skipped(str(folder), str(error.strerror).lower())
            continue
        for path in paths:
            if reason := _barred(path, state) or _passed_over(path):
                yield Skipped(os.fsencode(path).decode(errors="replace"), reason)
            elif os.path.isdir(path):
                folders.append(path)
            else:
                yield path


def _barred(path: Path, state: Path) -> str | None:
    if is_credential(str(path)):
        return "credentials"
    if path.is_relative_to(state):
        return "remit's own state"
    return "its name is not UTF-8" if os.fsencode(path).decode(errors="replace") != str(path) else None


def _passed_over(path: Path) -> str | None:
    if path.name.startswith("."):
        return "hidden"
    if path.name in _INSTALLED:
        return "installed or generated"
    return "a link" if os.path.islink(path) else None
