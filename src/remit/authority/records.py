"""Signed authority, as it is stored. Records are only ever added: a revocation is one more."""

import secrets
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from remit.core.effects import Effect

# How far a clock may be corrected backwards without ending what has just been issued.
_CLOCK_STEP = timedelta(minutes=5)


class _Record(Struct, frozen=True, kw_only=True, tag_field="type", omit_defaults=True):
    id: str
    issued_at: datetime
    expires_at: datetime | None = None

    def has_expired(self, now: datetime) -> bool:
        """A clock that was set back, or was ahead when this was issued, must not revive or stretch it."""
        return self.expires_at is not None and not self.issued_at - _CLOCK_STEP <= now < self.expires_at


class SkillSource(Struct, frozen=True, omit_defaults=True):
    """Where a Skill is fetched from. `skill` picks one of several, and `is_private` lets the host be a private one."""

    kind: Literal["folder", "zip", "git"]
    location: str
    ref: str | None = None
    skill: str | None = None
    is_private: bool = False


class Installed(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A Skill as it was when a person approved it. `draft` is the digest of the terms that remit proposed."""

    name: str
    host: str | None
    source: SkillSource
    commit: str | None = None
    permissions: tuple[str, ...]
    files: dict[str, str]
    draft: str
    # Where its author's key is published, and the key's fingerprint.
    signer: tuple[str, str] | None = None


class Grant(_Record, frozen=True, kw_only=True, tag="grant"):
    """Standing permission. Without an `agent` or a `project`, it is for all of them."""

    terms: str
    origin: str
    agent: str | None = None
    project: str | None = None
    replaces: str | None = None
    # A Skill's Grant is for one digest of its folder, and applies only to a session that uses the Skill.
    skill: str | None = None
    skill_digest: str | None = None
    installed: Installed | None = None


class Exemption(_Record, frozen=True, kw_only=True, tag="exception"):
    """A standing exception: these exact effects are no longer held by these rules. The name avoids Python's own."""

    held: tuple[tuple[str, Effect], ...]
    agent: str | None = None
    project: str | None = None
    session: str | None = None


class Intent(_Record, frozen=True, kw_only=True, tag="intent"):
    """Authority for one task. Relative paths in its terms are in `project`."""

    terms: str
    project: str


# In place of the agent of a session that has not begun: whichever agent uses that id.
ANY_AGENT = "*"


class _OfSession(_Record, frozen=True, kw_only=True):
    agent: str
    session: str


class Binding(_OfSession, frozen=True, kw_only=True, tag="binding"):
    """Ties a session to an Intent for good. `baseline` is what each required file held beforehand."""

    intent: str
    grant: str | None = None
    baseline: dict[str, str] = {}


class Context(_OfSession, frozen=True, kw_only=True, tag="context"):
    """Says where a session works, in place of what its host reports: for every call, or the one with `digest`."""

    workspace: str
    digest: str | None = None


class SkillContext(_OfSession, frozen=True, kw_only=True, tag="skill-context"):
    """Says that a session runs as the Skill that `grant` is for, whatever its host announces."""

    grant: str


class Origin(StrEnum):
    """Where a value came from."""

    USER = "user"
    SYSTEM = "system"
    DIRECTORY = "directory"
    TOOL = "tool"
    MCP = "mcp"
    WEB = "web"
    MEMORY = "memory"
    AGENT = "agent"


TRUSTED_ORIGINS = frozenset({Origin.USER, Origin.SYSTEM, Origin.DIRECTORY})


class Source(_OfSession, frozen=True, kw_only=True, tag="source"):
    """Says where the value with `digest` came from. One that an agent reports is kept with its session, unsigned."""

    origin: Origin
    digest: str
    intent: str | None = None


class Contracts(_Record, frozen=True, kw_only=True, tag="contracts"):
    """Contracts that a person accepted, as TOML."""

    terms: str
    project: str | None = None


class Address(_Record, frozen=True, kw_only=True, tag="address"):
    """An entry of the address book."""

    kind: str
    value: str
    project: str | None = None


class Trust(_Record, frozen=True, kw_only=True, tag="trust"):
    """The digest of each of a project's own files, as a person signed them."""

    project: str
    files: dict[str, str]
    replaces: str | None = None


class Pinned(StrEnum):
    """What a pin is the digest of."""

    TOOL = "tool"
    KEY = "key"
    CONFIG = "config"


class Pin(_Record, frozen=True, kw_only=True, tag="pin"):
    """Digests, by name, of an MCP server's tool definitions, its signing key, or its entry in a client's config."""

    server: str
    kind: Pinned
    digests: dict[str, str]


class Acceptance(_Record, frozen=True, kw_only=True, tag="acceptance"):
    """Says that a person has weighed one finding, and lets it stand."""

    finding: str
    reason: str


class RawStore(_Record, frozen=True, kw_only=True, tag="raw-store"):
    """Turns on the raw-content store, in which each piece lasts for `keep`."""

    keep: timedelta


class RawPermit(_Record, frozen=True, kw_only=True, tag="raw-permit"):
    """Lets the arguments and results of one task's calls into the raw-content store."""

    task: str


class Retention(_Record, frozen=True, kw_only=True, tag="retention"):
    """Receipts that are older than `keep` are pruned."""

    keep: timedelta


class Pause(_Record, frozen=True, kw_only=True, tag="pause"):
    pass


class Revocation(_Record, frozen=True, kw_only=True, tag="revocation"):
    revokes: str


SessionRecord = Binding | Context | SkillContext | Source
StorageRecord = RawStore | RawPermit | Retention
Record = (
    Grant | Exemption | Intent | SessionRecord | Contracts | Address | Trust | Pin | Acceptance | Pause | Revocation
    | StorageRecord
)  # fmt: skip


def new_id(prefix: str, size: int = 4) -> str:
    return f"{prefix}-{secrets.token_hex(size)}"
