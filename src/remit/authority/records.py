"""Signed authority, as it is stored. Records are only ever added: a revocation is one more."""

import secrets
from datetime import datetime

from msgspec import Struct

from remit.core.effects import Effect


class _Record(Struct, frozen=True, kw_only=True, tag_field="type", omit_defaults=True):
    id: str
    issued_at: datetime
    expires_at: datetime | None = None

    def has_expired(self, now: datetime) -> bool:
        return self.expires_at is not None and now >= self.expires_at


class Grant(_Record, frozen=True, kw_only=True, tag="grant"):
    """Standing permission. Without an `agent` or a `project`, it is for all of them."""

    terms: str
    origin: str
    agent: str | None = None
    project: str | None = None
    replaces: str | None = None


class Exemption(_Record, frozen=True, kw_only=True, tag="exception"):
    """A standing exception: these exact effects are no longer held by these rules. The name avoids Python's own."""

    held: tuple[tuple[str, Effect], ...]
    agent: str | None = None
    project: str | None = None
    session: str | None = None


class Pause(_Record, frozen=True, kw_only=True, tag="pause"):
    pass


class Revocation(_Record, frozen=True, kw_only=True, tag="revocation"):
    revokes: str


Record = Grant | Exemption | Pause | Revocation


def new_id(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(4)}"
