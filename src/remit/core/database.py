"""Opening a private SQLite file, and telling why one cannot be used."""

import os
import sqlite3
from pathlib import Path

from remit.core.errors import MAKE_ROOM, REPAIR, UPGRADE, DamagedError, RemitError, explained
from remit.core.files import require_room

# What a query can raise. SQLite quotes a damaged schema in its message, which may then not be text.
FAILURES = (sqlite3.Error, OSError, UnicodeDecodeError)
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)


def connect(path: Path, schema: str, version: int) -> sqlite3.Connection:
    """Open `path` for durable commits, and give it `schema` if it is new. Locking is the caller's."""
    path.touch(mode=0o600)
    connection = sqlite3.connect(path, isolation_level=None, timeout=10, check_same_thread=False)
    try:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        found = connection.execute("PRAGMA user_version").fetchone()[0]
        if found == 0:
            connection.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {version}; COMMIT")
        elif found != version:
            raise RemitError(f"{path} was written by a newer remit", UPGRADE)
    except BaseException:
        connection.close()
        raise
    return connection


def identity(path: Path) -> tuple[int, bool, int] | None:
    """Return what changes if an open database or its log is deleted, swapped or emptied. It would swallow writes."""
    try:
        status = os.stat(path)
        return status.st_ino, status.st_size > 0, os.stat(f"{path}-wal").st_ino
    except OSError:
        return None


def check(connection: sqlite3.Connection) -> None:
    """Read every page, including those that no query would."""
    if connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
        raise sqlite3.DatabaseError("some of its pages are malformed")


def failure(title: str, path: Path, error: Exception, repair: str = REPAIR) -> RemitError:
    """Return a `DamagedError` only if the file is at fault, since a repair sets such a file aside."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    if isinstance(error, OSError):
        refusal = explained(error)
        return RemitError(f"{title} cannot be used: {refusal.problem}", refusal.remedy or repair)
    if code in _DAMAGE:
        return DamagedError(f"{title} is damaged: {error}", repair)
    # A full disk often shows as a plain I/O error.
    try:
        require_room(path.parent)
    except RemitError as refusal:
        return RemitError(f"{title} cannot be used: {refusal.problem}", refusal.remedy)
    remedies = {sqlite3.SQLITE_FULL: MAKE_ROOM, sqlite3.SQLITE_READONLY: f"Check the permissions of {path}."}
    return RemitError(f"{title} cannot be used: {error}", remedies.get(code, f"Try again. If it lasts: {repair}"))
