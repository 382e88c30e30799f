"""The database of one instance: SQLite in the state folder, or a PostgreSQL that several machines share."""

import contextlib
import json
import os
import uuid
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from remit.automation import tables
from remit.automation.databases import Database
from remit.automation.databases import Tx as Tx
from remit.automation.databases import UnavailableError as UnavailableError
from remit.core.calls import digest_of
from remit.core.errors import UPGRADE, RemitError
from remit.core.files import create_secret, read_secret
from remit.core.formats import refuse_newer
from remit.core.home import Home
from remit.core.signing import Signer
from remit.gate import upkeep
from remit.secrets import keys

T = TypeVar("T")

_NAMES = uuid.UUID("6f1d0c2e-5a54-4a0b-9d53-0b6a3e1c7d19")


class NotFoundError(RemitError):
    pass


class ConflictError(RemitError):
    """What was asked does not fit the state that the thing is in."""


class BusyError(RemitError):
    """A limit has been reached, and the same request may succeed later."""


def id_of(*parts: object) -> str:
    """Return a UUID that is the same on every machine."""
    return str(uuid.uuid5(_NAMES, ascii(parts)))


class Store(Database):
    """`machine` names this state folder, and `signer` has the key of the whole instance."""

    def __init__(self, home: Home, project: Path, url: str | None = None) -> None:
        with upkeep.first_use_lock(home):
            self.home, self.machine = home, Signer.load(home.signing_key).public_key[:16]
        self.folder = home.served / digest_of(str(project))[7:23]
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        super().__init__(url or self.folder / "jobs.db")
        self._set_up()

    def put(self, tx: Tx, table: sa.Table, name: str, **values: Any) -> None:
        tx.execute(
            self.insert(table).values(id=name, **values).on_conflict_do_update(index_elements=["id"], set_=values)
        )

    def seal(self, place: str, value: object) -> bytes:
        """It opens only as `place`, so it cannot be moved to another row. The standard encoder spells surrogates."""
        nonce, text = os.urandom(12), json.dumps(msgspec.to_builtins(value), separators=(",", ":"))
        return nonce + self._cipher.encrypt(nonce, text.encode(), place.encode())

    def unseal(self, place: str, sealed: bytes, shape: type[T]) -> T:
        try:
            data = self._cipher.decrypt(sealed[:12], sealed[12:], place.encode())
            refuse_newer(data, f"The database's {place}")
            return msgspec.convert(json.loads(data), shape)
        except (InvalidTag, ValueError):
            raise RemitError(f"The database's {place} is damaged, or was not written by remit") from None

    def _set_up(self) -> None:
        with self.setting_up() as tx:
            tables.facts.create(tx, checkfirst=True)
            facts = {row.id: row.value for row in tx.execute(sa.select(tables.facts))}
            if facts.setdefault("format", tables.FORMAT) != tables.FORMAT:
                raise RemitError("The database of jobs was written by a newer remit", UPGRADE)
            self._cipher = self._cipher_for(facts.setdefault("salt", os.urandom(16).hex()))
            if "identity" not in facts:
                tables.metadata.create_all(tx)
                facts["identity"] = self.seal("identity", os.urandom(32)).hex()
                tx.execute(sa.insert(tables.facts), [{"id": name, "value": value} for name, value in facts.items()])
        try:
            seed = self.unseal("identity", bytes.fromhex(facts["identity"]), bytes)
        except RemitError:
            shared = "Give every machine the same REMIT_MASTER_KEY, and each project a database of its own."
            remedy = shared if self.is_shared else f"Put {self.home.jobs_key} back, or move {self.folder} away."
            raise RemitError("The database of jobs was made with another key", remedy) from None
        self.signer, self.salt = Signer(seed), digest_of(b"salt" + seed)

    def _cipher_for(self, salt: str) -> AESGCM:
        if not self.is_shared:
            with contextlib.suppress(FileExistsError):
                create_secret(self.home.jobs_key)
            return AESGCM(read_secret(self.home.jobs_key))
        if not (given := keys.master_keys()):
            raise RemitError("What goes into PostgreSQL is encrypted, and there is no key", keys.SET_MASTER_KEY)
        return keys.derive(given[0], bytes.fromhex(salt))
