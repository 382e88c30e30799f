"""What can be asked of the admin side."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from remit.authority.records import Installed, Origin, Pinned, Record
from remit.ledger.receipts import Receipt

Scope = Literal["session", "project", "always"]


class Issue(Struct, tag="issue"):
    """Sign a Grant. `skill` is the folder of the Skill that it is for.

    With a `skill_digest` it is for content that may not be there yet, and replaces no other Grant.
    """

    terms: str
    origin: str
    agent: str | None = None
    project: str | None = None
    expires_at: datetime | None = None
    skill: str | None = None
    skill_digest: str | None = None
    installed: Installed | None = None


class Revoke(Struct, tag="revoke"):
    id: str


class Allow(Struct, tag="allow"):
    """`held` is the receipt of a hold, from the ledger or from a dry run."""

    held: Receipt
    scope: Scope
    expires_at: datetime | None = None


class Suspend(Struct, tag="pause"):
    """Pause for a while, or resume if `duration` is None."""

    duration: timedelta | None


class IssueIntent(Struct, tag="intent"):
    terms: str
    project: str
    expires_at: datetime


class Bind(Struct, tag="bind"):
    agent: str
    session: str
    intent: str
    grant: str | None = None


class SignContext(Struct, tag="context"):
    agent: str
    session: str
    workspace: str
    expires_at: datetime
    digest: str | None = None


class RunAsSkill(Struct, tag="skill"):
    agent: str
    session: str
    grant: str
    expires_at: datetime


class SignSource(Struct, tag="source"):
    agent: str
    session: str
    origin: Origin
    digest: str
    expires_at: datetime
    intent: str | None = None


class AcceptContracts(Struct, tag="contracts"):
    terms: str
    project: str | None = None


class AddAddress(Struct, tag="address"):
    kind: str
    value: str
    project: str | None = None


class TrustProject(Struct, tag="trust"):
    """`files` holds the text that the person was shown, so that a later edit is not signed in its place."""

    project: str
    files: dict[str, str]


class AddPins(Struct, tag="pins"):
    """With `first_use`, a name that already has a pin is left as it is."""

    server: str
    kind: Pinned
    digests: dict[str, str]
    first_use: bool = False


class AcceptFinding(Struct, tag="acceptance"):
    finding: str
    reason: str
    expires_at: datetime | None = None


class KeepRaw(Struct, tag="raw-store"):
    """Turn the raw-content store on, or with no `keep`, turn it off and delete what it holds."""

    keep: timedelta | None


class PermitRaw(Struct, tag="raw-permit"):
    """Any earlier permit ends. With no `task`, none takes its place."""

    task: str | None
    duration: timedelta = timedelta(hours=1)


class Retain(Struct, tag="retention"):
    """With no `keep`, receipts are kept for ever."""

    keep: timedelta | None


class Approve(Struct, tag="approve"):
    """With a `scope`, the held effects also become a standing exception."""

    id: int
    digest: str
    scope: Scope | None = None
    expires_at: datetime | None = None


class Refuse(Struct, tag="refuse"):
    id: int


class Settle(Struct, tag="settle"):
    id: int
    happened: bool


OfSession = IssueIntent | Bind | SignContext | RunAsSkill | SignSource
OfStorage = KeepRaw | PermitRaw | Retain
OfHold = Approve | Refuse | Settle
Change = (
    Issue | Revoke | Allow | Suspend | AcceptContracts | AddAddress | TrustProject | AddPins | AcceptFinding
    | OfSession | OfStorage | OfHold
)  # fmt: skip


Sign = Callable[[Change], list[Record]]
