"""Opening a private SQLite file."""

import sqlite3
from pathlib import Path

from remit.core.errors import RemitError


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
            raise RemitError(f"{path} was written by a newer remit", "Upgrade remit.")
    except BaseException:
        connection.close()
        raise
    return connection
