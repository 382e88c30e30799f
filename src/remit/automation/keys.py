"""API keys. Only the digest of each is kept."""

import hmac
import re
import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from remit.automation.shelves import Shelf
from remit.automation.store import ConflictError, NotFoundError, Store
from remit.core import limits, times
from remit.core.calls import digest_of
from remit.core.errors import RemitError, UsageError
from remit.gate import upkeep

Role = Literal["admin", "operator", "approver", "viewer", "sender"]
Right = Literal["read", "send", "run", "approve", "manage"]

_RIGHTS: dict[Role, tuple[Right, ...]] = {
    "admin": ("read", "send", "run", "approve", "manage"),
    "operator": ("read", "send", "run"),
    "approver": ("read", "approve"),
    "viewer": ("read",),
    "sender": ("send",),
}
_TOKEN = re.compile(r"remit_([0-9a-f]{8})_[\w-]{43}", re.ASCII)


class Key(Struct, frozen=True):
    """With no `agents`, it is for all of them."""

    id: str
    name: str
    role: Role
    agents: tuple[str, ...] = ()
    created_at: datetime | None = None
    expires_at: datetime | None = None
    digest: str = ""

    def may(self, right: Right) -> bool:
        # An agent or a channel that it made could reach any other agent.
        return right in _RIGHTS[self.role] and not (right == "manage" and self.agents)

    def covers(self, agent: str) -> bool:
        return not self.agents or agent in self.agents

    def opens_with(self, token: str) -> bool:
        has_expired = self.expires_at is not None and self.expires_at <= times.now()
        return hmac.compare_digest(self.digest, digest_of(token)) and not has_expired


def given_key(token: str, name: str, role: Role) -> Key:
    """Return a key that a variable or a flag gives, and that is stored nowhere."""
    if len(token) < limits.TOKEN_CHARS or not (token.isascii() and token.isprintable()):
        remedy = "Make one with `openssl rand -hex 32`."
        raise RemitError(f"{name} needs at least {limits.TOKEN_CHARS} printable ASCII characters", remedy)
    return Key(name, name, role, digest=digest_of(token))


class Keys:
    def __init__(self, store: Store, given: Sequence[Key] = ()) -> None:
        self._store, self._shelf, self._given = store, Shelf(store, "keys", Key), given

    def create(self, name: str, role: Role, agents: Sequence[str], expires_at: datetime | None) -> tuple[Key, str]:
        if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
            raise UsageError("A key's name is up to 64 letters, digits, dots, hyphens and underscores")
        number = secrets.token_hex(4)
        token = f"remit_{number}_{secrets.token_urlsafe(32)}"
        key = Key(number, name, role, tuple(agents), times.now(), expires_at, digest_of(token))
        with self._store.writing() as tx:
            others = self._shelf.newest(tx)
            if any(each.name == name for each in others):
                raise ConflictError(f"There is already a key {name}", "Choose another name, or revoke that one.")
            if len(others) >= limits.API_KEYS:
                raise ConflictError(f"There are {limits.API_KEYS:,} keys already", "Revoke some.")
            whose = f", for {', '.join(agents)}" * bool(agents)
            upkeep.record_notice(self._store.home, "key", key.id, f"Made the API key {name}, as {role}{whose}")
            self._shelf.put(tx, key.id, key)
        return key, token

    def revoke(self, name: str) -> Key:
        with self._store.writing() as tx:
            for key in (each for each in self._shelf.newest(tx) if name in (each.id, each.name)):
                upkeep.record_notice(self._store.home, "key", key.id, f"Revoked the API key {key.name}")
                self._shelf.remove(tx, key.id)
                return key
        raise NotFoundError(f"There is no key {name}", "See `remit keys list`.")

    def stored(self) -> list[Key]:
        with self._store.reading() as tx:
            return self._shelf.newest(tx)[::-1]

    def opened_by(self, token: str) -> Key | None:
        known = list(self._given)
        if found := _TOKEN.fullmatch(token):
            with self._store.reading() as tx:
                known += filter(None, [self._shelf.get(tx, found[1])])
        return next((each for each in known if each.opens_with(token)), None)
