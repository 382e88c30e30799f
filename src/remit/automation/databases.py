"""One way to use SQLite and PostgreSQL."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from remit.core import database
from remit.core.errors import RemitError, UsageError

Tx = sa.Connection

# The number of the PostgreSQL lock under which tables are made.
_SETTING_UP = 0x72656D6974


class UnavailableError(RemitError):
    """The database cannot be used just now."""


class Database:
    """Any thread may use it. `place` is a PostgreSQL URL, or the path of a SQLite file."""

    def __init__(self, place: str | Path) -> None:
        self.is_shared = isinstance(place, str)
        self._file = None if isinstance(place, str) else place
        self.engine = _postgresql(place) if isinstance(place, str) else _sqlite(place)
        # SQLite's own way of waiting for a writer is to sleep.
        self._turn = contextlib.nullcontext() if self.is_shared else threading.Lock()

    def close(self) -> None:
        self.engine.dispose()

    @contextlib.contextmanager
    def writing(self) -> Iterator[Tx]:
        with failures(self._file), self._turn, self.engine.begin() as tx:
            if not self.is_shared:
                tx.exec_driver_sql("BEGIN IMMEDIATE")
            yield tx

    @contextlib.contextmanager
    def reading(self) -> Iterator[Tx]:
        with failures(self._file), self.engine.connect() as tx:
            yield tx

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        return postgresql.insert(table) if self.is_shared else sqlite.insert(table)

    @contextlib.contextmanager
    def setting_up(self) -> Iterator[Tx]:
        with self.writing() as tx:
            if self.is_shared:
                tx.execute(sa.select(sa.func.pg_advisory_xact_lock(_SETTING_UP)))
            yield tx


def _sqlite(path: Path) -> sa.Engine:
    path.touch(mode=0o600)
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": 30, "isolation_level": "IMMEDIATE"},
        pool_size=16,
        max_overflow=-1,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: Any, _: object) -> None:
        try:
            for setting in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
                connection.execute(f"PRAGMA {setting}")
        except UnicodeDecodeError:
            # SQLite quotes a damaged schema in its message, which may then not be text.
            raise sqlite3.DatabaseError("its schema is malformed") from None

    return engine


def _postgresql(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text.strip())
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise UsageError("That is not a PostgreSQL URL", "Write it like postgresql://USER:PASSWORD@HOST/DATABASE.")
    return sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={"connect_timeout": 10},
        pool_size=8,
        max_overflow=12,
        pool_pre_ping=True,
        hide_parameters=True,
    )


@contextlib.contextmanager
def failures(file: Path | None = None) -> Iterator[None]:
    try:
        yield
    except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
        if file and isinstance(error, sa.exc.DBAPIError) and isinstance(error.orig, sqlite3.Error):
            start_again = f"Stop remit's server, and put a copy of {file} back or move its folder away."
            found = database.failure("The database", file, error.orig, start_again)
            raise UnavailableError(found.problem, found.remedy) from None
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        raise UnavailableError(f"The database cannot be used: {cause}") from None
