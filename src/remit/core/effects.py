"""Effects: the things that a call would do."""

from enum import StrEnum

from msgspec import Struct


class Kind(StrEnum):
    """What is done. The values are also the names of Cedar actions."""

    READ = "file.read"
    WRITE = "file.write"
    DELETE = "file.delete"
    EXEC = "process.exec"
    REQUEST = "network.request"
    SEND = "network.send"
    MESSAGE = "message.send"
    SPEND = "money.spend"
    DATA_READ = "data.read"
    DATA_WRITE = "data.write"
    DATA_DELETE = "data.delete"
    TOOL = "tool.use"
    UNKNOWN = "unknown"


FILE_KINDS = frozenset({Kind.READ, Kind.WRITE, Kind.DELETE})
NETWORK_KINDS = frozenset({Kind.REQUEST, Kind.SEND})
# These hand a call's arguments to someone else, or change what someone else keeps.
OUTBOUND_KINDS = frozenset({Kind.SEND, Kind.MESSAGE, Kind.SPEND, Kind.DATA_WRITE, Kind.DATA_DELETE})


class Place(StrEnum):
    """Where it is done."""

    PROJECT = "project"
    SCRATCH = "scratch"
    HOST = "host"
    OUTSIDE = "outside"
    LOOPBACK = "loopback"
    REMOTE = "remote"
    INTERNET = "internet"


class Risk(StrEnum):
    """What makes an effect more than ordinary work."""

    TAMPER = "tamper"
    SIGN_IN = "sign-in"
    CREDENTIAL = "credential"
    PERSISTENCE = "persistence"
    DOWNLOADED_CODE = "downloaded-code"
    LOST_WORK = "lost-work"
    REMOTE_HISTORY = "remote-history"
    PUBLISH = "publish"
    PRIVILEGE = "privilege"
    DESTROY = "destroy"
    SYSTEM = "system"
    NO_CONTRACT = "no-contract"


class Effect(Struct, frozen=True, omit_defaults=True):
    """One thing that a call would do.

    `target` is a path, program, host, tool, or typed value such as `email:a@example.com`. A path is absolute, and
    `resolved` is where it leads if that differs. `note` says why an effect is unknown, or what it carries.
    """

    kind: Kind
    target: str
    place: Place | None = None
    risk: Risk | None = None
    resolved: str | None = None
    note: str | None = None

    def __str__(self) -> str:
        arrow = f" -> {self.resolved}" if self.resolved else ""
        note = f" ({self.note})" if self.note else ""
        return f"{self.kind} {self.target}{arrow}{note}"


class Outcome(Struct, frozen=True, omit_defaults=True):
    """An effect with the digest of its content: one that a task requires, or that an observer saw."""

    kind: Kind
    target: str
    digest: str | None = None


class Steering(Struct, frozen=True, omit_defaults=True):
    """A value that steers a call, and who vouches for it, if anyone."""

    type: str
    value: str
    voucher: str | None = None
