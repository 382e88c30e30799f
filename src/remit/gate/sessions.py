"""What the gate remembers about each session. It is kept apart from the ledger, encrypted, and expires."""

import hmac
import os
import sqlite3
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import Struct

from remit.core import database
from remit.core.errors import REPAIR, RemitError
from remit.core.files import read_secret
from remit.core.home import Home

_DAY = 86_400
_KEPT_SECONDS = 30 * _DAY
_IN_MEMORY = 512
_SCHEMA = "CREATE TABLE IF NOT EXISTS sessions (key BLOB PRIMARY KEY, expires REAL NOT NULL, state BLOB NOT NULL)"


class Hold(Struct, frozen=True):
    """A call that the host is asking its user about."""

    digest: str
    call_id: str | None
    receipt: int
    at: float


class Session(Struct, frozen=True):
    project: str
    downloads: tuple[str, ...] = ()
    new_remotes: tuple[str, ...] = ()
    approved_tools: tuple[str, ...] = ()
    holds: tuple[Hold, ...] = ()


class Sessions:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._connection: sqlite3.Connection | None = None
        self._recent: OrderedDict[tuple[str, str], tuple[Session, float]] = OrderedDict()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def get(self, agent: str, name: str) -> Session | None:
        session, expires = self._recent.get((agent, name)) or self._load(agent, name) or (None, 0.0)
        if session is None or expires < time.time():
            return None
        if expires < time.time() + _KEPT_SECONDS - _DAY:
            self.put(agent, name, session)
        else:
            self._remember(agent, name, session, expires)
        return session

    def put(self, agent: str, name: str, session: Session) -> None:
        expires, nonce = time.time() + _KEPT_SECONDS, os.urandom(12)
        with self._open() as connection:
            key = self._row_key(agent, name)
            sealed = nonce + AESGCM(self._secret).encrypt(nonce, msgspec.json.encode(session), key)
            connection.execute("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?)", (key, expires, sealed))
        self._remember(agent, name, session, expires)

    def _remember(self, agent: str, name: str, session: Session, expires: float) -> None:
        self._recent[agent, name] = session, expires
        self._recent.move_to_end((agent, name))
        if len(self._recent) > _IN_MEMORY:
            self._recent.popitem(last=False)

    def _load(self, agent: str, name: str) -> tuple[Session, float] | None:
        with self._open() as connection:
            key = self._row_key(agent, name)
            row = connection.execute("SELECT state, expires FROM sessions WHERE key = ?", (key,)).fetchone()
            if row is None:
                return None
            return msgspec.json.decode(AESGCM(self._secret).decrypt(row[0][:12], row[0][12:], key), type=Session), row[
                1
            ]

    def check(self) -> None:
        """Raise `RemitError` unless every session can be read."""
        with self._open() as connection:
            cipher = AESGCM(self._secret)
            for key, state in connection.execute("SELECT key, state FROM sessions"):
                cipher.decrypt(state[:12], state[12:], key)

    @cached_property
    def _secret(self) -> bytes:
        return read_secret(self._home.session_key)

    def _row_key(self, agent: str, name: str) -> bytes:
        naming_key = hmac.digest(self._secret, b"session names", "sha256")
        return hmac.digest(naming_key, f"{agent}\0{name}".encode(errors="surrogatepass"), "sha256")

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._connection is None:
                self._connection = database.connect(self._home.sessions / "sessions.db", _SCHEMA, version=1)
                self._connection.execute("DELETE FROM sessions WHERE expires < ?", (time.time(),))
            yield self._connection
        except (sqlite3.Error, OSError, InvalidTag, ValueError) as error:
            self.close()
            raise RemitError(f"The session store cannot be used: {error or 'it is damaged'}", REPAIR) from None
