"""What a fleet has a device enforce. Each policy is one more judge, so nothing on the device can loosen it."""

from typing import Literal

import msgspec
from msgspec import Struct

from remit.core.calls import digest_of
from remit.core.decisions import Mode


class TeamPolicy(Struct, frozen=True, kw_only=True):
    """Its texts are in the forms of the files of those names, and an empty one abstains. `mode` overrides the Grant's.

    With no `agents` it is for all of them. `approvals` says who answers what it holds. `probe` is a shell command that
    it stops, which is judged and never run.
    """

    id: str
    name: str
    change: str
    mode: Mode
    agents: tuple[str, ...] = ()
    grant: str = ""
    cedar: str = ""
    contracts: str = ""
    address_book: str = ""
    approvals: Literal["device", "team"] = "device"
    probe: str = ""


class Quarantined(Struct, frozen=True):
    """An asset, as discovery named it, whose calls are denied."""

    kind: str
    name: str
    path: str


class Bundle(Struct, frozen=True, kw_only=True):
    """It is for one device. `serial` only ever rises, even when a change is rolled back."""

    format: Literal["remit-bundle/1"] = "remit-bundle/1"
    device: str
    serial: int
    policies: tuple[TeamPolicy, ...] = ()
    quarantined: tuple[Quarantined, ...] = ()

    @property
    def digest(self) -> str:
        return digest_of(msgspec.json.encode(self))
