"""A file of a host's that remit changes."""

import errno
import os
import stat
from pathlib import Path

from remit.core import limits, times
from remit.core.errors import FormatError, RemitError
from remit.core.files import read_text, write_atomically

UNTOUCHED = "remit has not changed the file. Correct it, and try again."


def unreadable(path: Path, error: FormatError) -> RemitError:
    return RemitError(f"{path}:{error.line}: {error}", UNTOUCHED)


def overwrite(path: Path, original: str, text: str | None) -> Path:
    """Write through any links, keeping the file's mode, or with no `text` delete it. Return a backup of `original`."""
    real, backup = (
        Path(os.path.realpath(path)),
        path.with_name(f"{path.name}.remit-backup-{times.now():%Y%m%dT%H%M%S.%f}"),
    )
    write_atomically(backup, original.encode())
    if text is None:
        real.unlink()
    else:
        write_atomically(real, text.encode(), stat.S_IMODE(real.stat().st_mode))
    return backup


class ConfigFile:
    """`original` is the file as it is, or None if there is none, and `text` is what `save` will write."""

    # A file that remit made for itself is neither shown nor backed up.
    is_remits = False
    # Whether the file goes if nothing is left in it.
    may_delete = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.original = self._read()
        self.text = self.original or ""
        self.check()

    @property
    def differs(self) -> bool:
        return self.text != (self.original or "")

    @property
    def newline(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    def check(self) -> None:
        """Raise `RemitError` if the text does not parse. So such a file is never written, or written over."""

    def error(self, offset: int, problem: str) -> RemitError:
        return unreadable(self.path, FormatError(problem, self.text.count("\n", 0, offset) + 1))

    def save(self) -> Path | None:
        """Return the backup, if one was made."""
        self.check()
        if self._read() != self.original:
            raise RemitError(f"{self.path} changed while remit was working on it", "Try again.")
        is_deleted, real = self.may_delete and not self.text, Path(os.path.realpath(self.path))
        if self.original is not None and not self.is_remits:
            try:
                return overwrite(self.path, self.original, None if is_deleted else self.text)
            except OSError as error:
                is_shorter = len(self.text.encode()) < len(self.original.encode())
                if not (is_shorter and error.errno in (errno.ENOSPC, errno.EDQUOT)):
                    raise
            # Taking remit out must work on a full disk, where only the room that the file already has can be used.
            with real.open("r+b") as file:
                file.truncate(file.write(self.text.encode()))
            if is_deleted:
                real.unlink()
        elif is_deleted:
            real.unlink(missing_ok=True)
        else:
            real.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(real, self.text.encode())
        return None

    def _read(self) -> str | None:
        try:
            # As plain UTF-8, a byte-order mark stays in the text and is written back.
            return read_text(self.path, limits.SETTINGS_BYTES, encoding="utf-8")
        except FileNotFoundError:
            return None
        except OSError as error:
            is_loop = error.errno == errno.ELOOP
            problem = "is a link that leads back to itself" if is_loop else f"cannot be read: {error.strerror}"
            raise RemitError(f"{self.path} {problem}", UNTOUCHED) from None


class OwnFile(ConfigFile):
    is_remits = may_delete = True

    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path)
        self.text = text
