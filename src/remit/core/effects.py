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
    TOOL = "tool.use"
    UNKNOWN = "unknown"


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

    `target` is a path, program, host or tool. A path is absolute, and `resolved` is where it
    leads if that differs. `note` says why an effect is unknown.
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
