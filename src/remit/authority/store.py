"""The folder of signed authority, and what in it is in force."""

from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from remit.authority.records import Exemption, Grant, Pause, Record, Revocation
from remit.core import limits
from remit.core.errors import REPAIR, RemitError
from remit.core.files import read_bytes, stamp, write_atomically
from remit.core.signing import Domain, Signer, is_signed


class _Envelope(Struct, forbid_unknown_fields=True):
    format: Literal["remit-authority/1"]
    record: Raw
    signature: str


class Authority:
    """Every record, verified."""

    def __init__(self, records: list[Record]) -> None:
        self.records = sorted(records, key=lambda record: record.issued_at)
        self._revoked = {record.revokes for record in records if isinstance(record, Revocation)}
        self._replaced = {record.replaces for record in records if isinstance(record, Grant)}
        standing = [record for record in self.records if record.id not in self._revoked | self._replaced]
        self.grants = [record for record in standing if isinstance(record, Grant)]
        self._exemptions = [record for record in standing if isinstance(record, Exemption)]
        self._pauses = [record for record in standing if isinstance(record, Pause)]

    def state(self, record: Record, now: datetime) -> str:
        if record.id in self._revoked:
            return "revoked"
        return "replaced" if record.id in self._replaced else "expired" if record.has_expired(now) else "active"

    def find(self, name: str) -> Record:
        found = next((record for record in self.records if record.id == name.lower()), None)
        if found is None:
            raise RemitError(f"There is no Grant or exception {name}", "See `remit grant list --all`.")
        return found

    def grant_for(self, agent: str, project: str) -> Grant | None:
        """Return the narrowest Grant, even if it has expired: time passing must never widen what is allowed."""
        fitting = (grant for grant in self.grants if grant.agent in (None, agent) and grant.project in (None, project))
        return max(fitting, key=lambda grant: (bool(grant.project), bool(grant.agent), grant.issued_at), default=None)

    def grant_of_scope(self, agent: str | None, project: str | None) -> Grant | None:
        return next(
            (grant for grant in reversed(self.grants) if (grant.agent, grant.project) == (agent, project)), None
        )

    def exemptions_for(self, agent: str, project: str, session: str, now: datetime) -> list[Exemption]:
        return [
            each
            for each in self._exemptions
            if each.agent in (None, agent)
            and each.project in (None, project)
            and each.session in (None, session)
            and not each.has_expired(now)
        ]

    def pauses(self, now: datetime) -> list[Pause]:
        # A clock that was set back must not revive or stretch a pause.
        return [pause for pause in self._pauses if pause.issued_at <= now and not pause.has_expired(now)]


class AuthorityStore:
    def __init__(self, folder: Path, signer: Signer) -> None:
        self._folder = folder
        self._signer = signer
        self._loaded: tuple[object, Authority] | None = None
        self._watched: list[Path] = []

    def current(self) -> Authority:
        """Return what is stored now. One bad record is an error, since it might have been a revocation."""
        stamps = [stamp(path) for path in (self._folder, *self._watched)]
        if self._loaded is None or self._loaded[0] != stamps:
            if not self._folder.is_dir():
                raise RemitError(f"The folder {self._folder} is missing", REPAIR)
            authority = Authority([self._read(path) for path in self._folder.glob("*.json")])
            self._watched = [self._path(grant) for grant in authority.grants]
            self._loaded = [stamps[0], *map(stamp, self._watched)], authority
        return self._loaded[1]

    def add(self, record: Record) -> None:
        body = msgspec.json.encode(record)
        envelope = _Envelope("remit-authority/1", Raw(body), self._signer.sign(Domain.AUTHORITY, body))
        write_atomically(self._path(record), msgspec.json.encode(envelope) + b"\n", replace=False)
        self._loaded = None

    def damaged(self) -> list[Path]:
        found = []
        for path in self._folder.glob("*.json"):
            try:
                self._read(path)
            except RemitError:
                found.append(path)
        return found

    def _path(self, record: Record) -> Path:
        return self._folder / f"{record.id}.json"

    def _read(self, path: Path) -> Record:
        try:
            envelope = msgspec.json.decode(read_bytes(path, 8 * limits.GRANT_BYTES), type=_Envelope)
            if is_signed(self._signer.public_key, Domain.AUTHORITY, bytes(envelope.record), envelope.signature):
                record: Record = msgspec.json.decode(envelope.record, type=Record)
                return record
        except (msgspec.DecodeError, UnicodeDecodeError):
            pass
        raise RemitError(f"{path} was changed after it was signed", REPAIR)
