"""The folder of signed authority, and what in it is in force."""

from collections import defaultdict
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Raw, Struct

from remit.authority.records import (
    ANY_AGENT,
    Binding,
    Context,
    Exemption,
    Grant,
    Pause,
    Record,
    Revocation,
    SkillContext,
    Trust,
)
from remit.core import limits
from remit.core.errors import REPAIR, RemitError
from remit.core.files import read_bytes, stamp, write_atomically
from remit.core.formats import refuse_newer
from remit.core.signing import Domain, Signer, is_signed

R = TypeVar("R", bound=Record)


class _Envelope(Struct, forbid_unknown_fields=True):
    format: Literal["remit-authority/1"]
    record: Raw
    signature: str


class Authority:
    """Every record, verified."""

    def __init__(self, records: list[Record]) -> None:
        self.records = sorted(records, key=lambda record: record.issued_at)
        self._revoked = {record.revokes for record in records if isinstance(record, Revocation)}
        self._replaced = {record.replaces for record in records if isinstance(record, Grant | Trust)}
        self.by_id = {record.id: record for record in records}
        self._standing: dict[type, list[Any]] = defaultdict(list)
        self._of_session: dict[str, list[Binding | Context | SkillContext]] = defaultdict(list)
        # Every Grant that each Skill's folder has had.
        self.skills: dict[str, list[Grant]] = {}
        for record in self.records:
            if isinstance(record, Grant) and record.skill:
                self.skills.setdefault(record.skill, []).append(record)
            if record.id not in self._revoked and record.id not in self._replaced:
                self._standing[type(record)].append(record)
            if isinstance(record, Binding | Context | SkillContext):
                self._of_session[record.session].append(record)
        self.grants = self.standing(Grant)
        self.agents_grants = [grant for grant in self.grants if not grant.skill]

    def standing(self, kind: type[R]) -> list[R]:
        """Return the records of one kind that were neither revoked nor replaced, oldest first."""
        return self._standing[kind]

    def latest(self, kind: type[R], now: datetime) -> R | None:
        """For a kind of which only one is in force at a time."""
        return next((each for each in self._standing[kind][-1:] if not each.has_expired(now)), None)

    def of_session(self, kind: type[R], agent: str, session: str) -> list[R]:
        """Revoked records are included: ending one must never set a session free of it."""
        found = (
            each
            for each in self._of_session.get(session, ())
            if ANY_AGENT in (agent, each.agent) or agent == each.agent
        )
        return [record for record in found if isinstance(record, kind)]

    def state(self, record: Record, now: datetime) -> str:
        if record.id in self._revoked:
            return "revoked"
        return "replaced" if record.id in self._replaced else "expired" if record.has_expired(now) else "active"

    def find(self, name: str) -> Record:
        found = self.by_id.get(name.lower())
        if found is None:
            raise RemitError(f"Nothing has the id {name}", "The `list` of each command shows ids, with `--all`.")
        return found

    def grant_for(self, agent: str, project: str) -> Grant | None:
        """Return the narrowest Grant, even if it has expired: time passing must never widen what is allowed."""
        fitting = (
            each for each in self.agents_grants if each.agent in (None, agent) and each.project in (None, project)
        )
        return max(fitting, key=lambda grant: (bool(grant.project), bool(grant.agent), grant.issued_at), default=None)

    def has_ever_covered(self, agent: str, project: str, *, is_host: bool = False) -> bool:
        """A Grant that has ended counts, or revoking it would only bring a new one. The stock one is for hosts."""
        grants = (each for each in self.records if isinstance(each, Grant) and not each.skill)
        fitting = (each for each in grants if each.agent in (None, agent) and each.project in (None, project))
        return any(is_host or each.agent or each.project or each.origin != "coding" for each in fitting)

    def grant_of_scope(self, agent: str | None, project: str | None, skill: str | None = None) -> Grant | None:
        scope = agent, project, skill
        return next((each for each in reversed(self.grants) if (each.agent, each.project, each.skill) == scope), None)

    def skill_grants(self, folder: str, now: datetime) -> list[Grant]:
        return [grant for grant in self.skills.get(folder, ()) if self.state(grant, now) == "active"]

    def skill_grant(self, folder: str, digest: str | None, now: datetime) -> Grant | None:
        return next((each for each in reversed(self.skill_grants(folder, now)) if each.skill_digest == digest), None)

    def exemptions_for(self, agent: str, project: str, session: str, now: datetime) -> list[Exemption]:
        return [
            each
            for each in self.standing(Exemption)
            if each.agent in (None, agent)
            and each.project in (None, project)
            and each.session in (None, session)
            and not each.has_expired(now)
        ]

    def pauses(self, now: datetime) -> list[Pause]:
        # A clock that was set back must not revive or stretch a pause.
        return [pause for pause in self.standing(Pause) if pause.issued_at <= now and not pause.has_expired(now)]


class AuthorityStore:
    def __init__(self, folder: Path, signer: Signer) -> None:
        self._folder = folder
        self._signer = signer
        self._loaded: tuple[object, Authority] | None = None
        self._inode = 0
        self._watched: list[Path] = []
        self._verified: dict[tuple[Path, object], Record] = {}

    def current(self) -> Authority:
        """Return what is stored now. One bad record is an error, since it might have been a revocation."""
        stamps = [stamp(path) for path in (self._folder, *self._watched)]
        if self._loaded is None or self._loaded[0] != stamps:
            if not self._folder.is_dir():
                raise RemitError(f"The folder {self._folder} is missing", REPAIR)
            files = [(path, stamp(path)) for path in self._folder.glob("*.json")]
            if gone := {path for path, _ in self._verified} - {path for path, _ in files}:
                self._refuse_loss(min(gone))
            self._inode = self._folder.stat().st_ino
            self._verified = {file: self._verified.get(file) or self._read(file[0]) for file in files}
            authority = Authority(list(self._verified.values()))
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

    def _refuse_loss(self, path: Path) -> None:
        """Records are only ever added, unless a repair or a restore has put a new folder in place."""
        if self._folder.stat().st_ino == self._inode:
            raise RemitError(f"{path} has been deleted", REPAIR)

    def _path(self, record: Record) -> Path:
        return self._folder / f"{record.id}.json"

    def _read(self, path: Path) -> Record:
        refuse_newer(data := read_bytes(path, 8 * limits.DOCUMENT_BYTES), path)
        try:
            envelope = msgspec.json.decode(data, type=_Envelope)
            if is_signed(self._signer.public_key, Domain.AUTHORITY, bytes(envelope.record), envelope.signature):
                record: Record = msgspec.json.decode(envelope.record, type=Record)
                return record
        except (msgspec.DecodeError, UnicodeDecodeError):
            pass
        raise RemitError(f"{path} was changed after it was signed", REPAIR)
