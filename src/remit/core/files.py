"""Reading files within a limit, and writing them so that a crash leaves the old content or the new."""

import fcntl
import hashlib
import os
import re
import secrets
import stat
import sys
import tempfile
from pathlib import Path

from remit.core import limits
from remit.core.errors import DamagedError, RemitError, explained
from remit.core.formats import refuse_newer

_AT_FDCWD = -100
# RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS.
_EXCHANGE = 2
# Enough for a commit to each database, and for SQLite's own files beside them.
_ROOM_BYTES = 256 * limits.KIB
_SECRET = re.compile(rb"remit-key/1 ([0-9a-f]{64})\s*")


def read_bytes(path: Path, limit: int) -> bytes:
    """Return a regular file's content. A pipe or device is refused, since reading it may never end."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise RemitError(f"{path} is not a regular file")
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise RemitError(f"{path} is larger than {limit:,} bytes")
    return data


def read_text(path: Path, limit: int, encoding: str = "utf-8-sig") -> str:
    """Return a file that a person saved, with its line endings as they are."""
    try:
        return read_bytes(path, limit).decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise RemitError(f"{path}:{line}: this is not UTF-8 text", "Save the file as UTF-8.") from None


def write_atomically(path: Path, data: bytes, mode: int = 0o600, *, replace: bool = True) -> None:
    """Write `path` durably. Without `replace`, raise `FileExistsError` if it is already there."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        (os.replace if replace else os.link)(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make a folder's new or changed names durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def require_room(folder: Path) -> None:
    """Raise `RemitError` unless a file can be written there now."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(os.urandom(_ROOM_BYTES))
    except OSError as error:
        raise explained(error, folder) from None


def exchange(first: Path, second: Path) -> None:
    """Swap two folders in one step, or raise `OSError`."""
    import ctypes  # It is slow to import, and few commands need it.

    library, old, new = ctypes.CDLL(None, use_errno=True), bytes(first), bytes(second)
    if sys.platform == "darwin":
        failed = library.renamex_np(old, new, _EXCHANGE)
    else:
        failed = library.renameat2(_AT_FDCWD, old, _AT_FDCWD, new, _EXCHANGE)
    if failed:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(second))


def lock_holder(path: Path) -> int | None:
    """Return the process that holds a lock and wrote its number there. A stale number is never returned."""
    try:
        with path.open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(lock.read())
    except (OSError, ValueError):
        pass
    return None


def create_secret(path: Path) -> None:
    """Write a new random key, raising `FileExistsError` rather than replace one."""
    # Looking first needs no room on the disk.
    if path.exists():
        raise FileExistsError(path)
    write_atomically(path, f"remit-key/1 {secrets.token_hex(32)}\n".encode(), replace=False)


def read_secret(path: Path, remedy: str = "Put a copy back, or move it away with what it encrypts.") -> bytes:
    if match := _SECRET.fullmatch(data := read_bytes(path, 1024)):
        return bytes.fromhex(match[1].decode())
    refuse_newer(data, path)
    raise DamagedError(f"The key {path} is damaged", remedy)


def stamp(path: str | Path) -> tuple[int, int, int] | None:
    """Return something that changes when the file does, or None if it is absent."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size


def file_digest(path: str | Path) -> str:
    """Return the digest of a regular file, in constant memory."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode) or status.st_size > limits.HASHED_BYTES:
        raise RemitError(f"{path} is not a regular file of at most {limits.HASHED_BYTES // limits.MIB} MiB")
    with open(path, "rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
