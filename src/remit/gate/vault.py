"""Where sessions and held calls are kept: apart from the ledger, encrypted, and expiring.

A row is found by a keyed hash of its name, and sealed under that hash. A note is only a keyed hash, so it can be
looked up and never read. Several processes may share the file: a transaction shuts the others out.
"""

import hashlib
import hmac
import os
import sqlite3
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from remit.core import database, limits
from remit.core.errors import REPAIR, DamagedError
from remit.core.files import read_secret
from remit.core.formats import refuse_newer
from remit.core.home import Home

T = TypeVar("T")
Name = tuple[str, ...]

DAY = 86_400
MONTH = 30 * DAY

_IN_MEMORY = 256
_LARGEST_IN_MEMORY = 256 * limits.KIB
_SECONDS_BETWEEN_SWEEPS = 3600
_SCHEMA = """
CREATE TABLE IF NOT EXISTS rows (key BLOB PRIMARY KEY, shelf TEXT, expires REAL NOT NULL, sealed BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS shelves ON rows (shelf);
CREATE TABLE IF NOT EXISTS notes (owner BLOB, note BLOB, PRIMARY KEY (owner, note)) WITHOUT ROWID
"""


class Vault:
    def __init__(self, path: Path, key: Path, title: str, repair: str = REPAIR) -> None:
        self._path, self._key_path, self._title, self._repair = path, key, title, repair
        self._connection: sqlite3.Connection | None = None
        self._identity: object = None
        self._recent: OrderedDict[Name, tuple[Any, float]] = OrderedDict()
        self._version = self._swept_at = 0.0

    @classmethod
    def of_sessions(cls, home: Home) -> "Vault":
        return cls(home.sessions / "sessions.db", home.session_key, "The session store")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
        self._recent.clear()
        # A repair may give the store a new key.
        for name in ("_cipher", "_naming_key"):
            vars(self).pop(name, None)

    @contextmanager
    def transaction(self, *, keep: bool = True) -> Iterator[None]:
        """Whatever is put inside is on disk when the block ends, or else none of it is."""
        with self._begun("BEGIN IMMEDIATE", keep=keep):
            if abs(time.time() - self._swept_at) > _SECONDS_BETWEEN_SWEEPS:
                self.sweep()
            yield

    def reading(self) -> AbstractContextManager[None]:
        """Look without shutting anyone out."""
        return self._begun("BEGIN", keep=True)

    @contextmanager
    def _begun(self, how: str, *, keep: bool) -> Iterator[None]:
        try:
            if self._connection and database.identity(self._path) != self._identity:
                self.close()
            self._run(how)
            if (version := self._run("PRAGMA data_version")[0][0]) != self._version:
                self._version = version
                self._recent.clear()
            yield
            self._run("COMMIT") if keep else self.close()
        except BaseException:
            self.close()
            raise

    def get(self, name: Name, shape: type[T]) -> T | None:
        found: tuple[T | None, float] | None = self._recent.get(name)
        if found is None:
            key = self._key(name)
            rows = self._run("SELECT sealed, expires FROM rows WHERE key = ?", key)
            if not rows:
                return None
            found = self._unseal(key, rows[0][0], shape), rows[0][1]
            self._remember(name, found, len(rows[0][0]))
        return found[0] if found[1] > time.time() else None

    def put(self, name: Name, value: object, seconds: float, shelf: str = "") -> None:
        """Rows on the same `shelf` can be listed."""
        key, nonce, expires = self._key(name), os.urandom(12), time.time() + seconds
        sealed = nonce + self._cipher.encrypt(nonce, msgspec.json.encode(value), key)
        self._run("INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?)", key, shelf, expires, sealed)
        self._remember(name, (value, expires), len(sealed))

    def on_shelf(self, shelf: str, shape: type[T]) -> list[T]:
        rows = self._run("SELECT key, sealed FROM rows WHERE shelf = ? AND expires > ?", shelf, time.time())
        return [self._unseal(key, sealed, shape) for key, sealed in rows]

    def count(self, shelf: str) -> int:
        return int(self._run("SELECT count(*) FROM rows WHERE shelf = ?", shelf)[0][0])

    def clear_shelf(self, shelf: str) -> None:
        self._run("DELETE FROM rows WHERE shelf = ?", shelf)
        self._recent.clear()

    def has_note(self, owner: Name, note: Name) -> bool:
        return bool(self._run("SELECT 1 FROM notes WHERE owner = ? AND note = ?", self._key(owner), self._key(note)))

    def add_notes(self, owner: Name, notes: Iterable[Name]) -> int:
        """Keep notes for as long as the row `owner` lasts, and return how many were new."""
        key = self._key(owner)
        query = "INSERT OR IGNORE INTO notes VALUES (?, ?) RETURNING 1"
        return sum(len(self._run(query, key, self._key(note))) for note in notes)

    def clear(self) -> None:
        self._run("DELETE FROM notes")
        self._run("DELETE FROM rows")
        self._recent.clear()

    def check(self) -> None:
        """Raise `RemitError` unless every row can be read."""
        if self._run("PRAGMA integrity_check(1)") != [("ok",)]:
            raise DamagedError(f"{self._title} is damaged: some of its pages are malformed", self._repair)
        for (key,) in self._run("SELECT key FROM rows"):
            for (sealed,) in self._run("SELECT sealed FROM rows WHERE key = ?", key):
                self._unseal(key, sealed, msgspec.Raw)

    def sweep(self) -> None:
        self._swept_at = now = time.time()
        self._run("DELETE FROM notes WHERE owner IN (SELECT key FROM rows WHERE expires < ?)", now)
        self._run("DELETE FROM rows WHERE expires < ?", now)

    def _remember(self, name: Name, found: tuple[Any, float], size: int) -> None:
        self._recent.pop(name, None)
        if size <= _LARGEST_IN_MEMORY:
            self._recent[name] = found
        if len(self._recent) > _IN_MEMORY:
            self._recent.popitem(last=False)

    @cached_property
    def _cipher(self) -> AESGCM:
        return AESGCM(self._secret())

    @cached_property
    def _naming_key(self) -> bytes:
        return hmac.digest(self._secret(), b"session names", "sha256")

    def _secret(self) -> bytes:
        try:
            return read_secret(self._key_path, self._repair)
        except OSError as error:
            raise database.failure(self._title, self._path, error, self._repair) from None

    def _key(self, name: Name) -> bytes:
        text = "".join([f"{len(part)}:{part}" for part in name])
        return hashlib.blake2b(text.encode(errors="surrogatepass"), key=self._naming_key, digest_size=16).digest()

    def _unseal(self, key: bytes, sealed: bytes, shape: type[T]) -> T:
        try:
            refuse_newer(data := self._cipher.decrypt(sealed[:12], sealed[12:], key), f"A row of {self._path}")
            return msgspec.json.decode(data, type=shape)
        except (InvalidTag, ValueError, TypeError):
            raise DamagedError(f"{self._title} is damaged: a row cannot be decrypted", self._repair) from None

    def _run(self, query: str, *values: object) -> list[Any]:
        try:
            if self._connection is None:
                self._connection = database.connect(self._path, _SCHEMA, version=1)
                self._connection.execute("PRAGMA secure_delete = ON")
                self._identity = database.identity(self._path)
            return self._connection.execute(query, values).fetchall()
        except database.FAILURES as error:
            raise database.failure(self._title, self._path, error, self._repair) from None
