"""The labels that go wherever a text goes: into memory, knowledge, and messages between agents."""

from enum import StrEnum

from msgspec import Struct


class Sensitivity(StrEnum):
    """From what any model may see, through what only a local one may, to what none may."""

    PUBLIC = "public"
    CONFIDENTIAL = "confidential"
    SECRET = "secret"

    @property
    def rank(self) -> int:
        return list(Sensitivity).index(self)


class Label(Struct, frozen=True):
    """`outsider` says where an outsider's text came in, if any did."""

    sensitivity: Sensitivity = Sensitivity.PUBLIC
    outsider: str | None = None

    def __or__(self, other: "Label") -> "Label":
        higher = max(self.sensitivity, other.sensitivity, key=lambda each: each.rank)
        return Label(higher, self.outsider or other.outsider)
