"""What is said over the admin socket."""

from msgspec import Struct

from remit.authority.records import Record
from remit.gate.changes import Change


class Ask(Struct, tag="status"):
    pass


Request = Change | Ask


class Reply(Struct):
    pid: int
    records: list[Record] = []
    policy_problems: list[str] = []
    problem: str = ""
    remedy: str = ""
