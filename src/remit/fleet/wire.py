"""What a device and its control plane say to each other. The device always speaks first, and both sides sign.

A `Request`, signed as `Domain.DEVICE`, is posted to `ROUTE`. The answer is a `Reply`, signed as `Domain.FLEET`. Or it
is an unsigned `{error, code}`, which loosens nothing on the device: 401 if the device is unknown or revoked or its
clock is out, 409 for an upload that will never be taken, and 429 or 5xx for later.
"""

from datetime import datetime
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from remit.core.calls import digest_of
from remit.core.errors import ForgedError
from remit.core.signing import Domain, Signer, is_signed
from remit.discovery.assets import Asset

T = TypeVar("T")

ROUTE = "/device/v1"
# A code ends in a dot and this much of the fleet's public key, so that a device knows whom it is joining.
KEY_IN_CODE = 24


class Signed(Struct, frozen=True):
    """`body` is the JSON text that `key` signed."""

    key: str
    body: str
    signature: str

    @classmethod
    def of(cls, value: object, signer: Signer, domain: Domain) -> "Signed":
        body = msgspec.json.encode(value)
        return cls(signer.public_key, body.decode(), signer.sign(domain, body))

    def opened(self, shape: type[T], domain: Domain) -> T:
        """It is for the caller to know whose `key` that is."""
        if not is_signed(self.key, domain, self.body.encode(), self.signature):
            raise ForgedError("The signature does not match")
        try:
            return msgspec.json.decode(self.body, type=shape)
        except (ValueError, RecursionError) as error:
            raise ForgedError(f"The message is not in form: {error}") from None


class Join(Struct, frozen=True, kw_only=True, tag="join"):
    """The key that signs it becomes the device's. A preview uses nothing up. The same key may send it again."""

    code: str
    name: str
    system: str
    version: str
    is_preview: bool = False


class HostReport(Struct, frozen=True):
    """`is_managed` if its hooks are in settings that only an administrator can change."""

    name: str
    is_guarded: bool
    is_managed: bool = False


class Probe(Struct, frozen=True):
    """A call sent to see one policy at work: through a host's real `hook`, or if none is guarded, the `gate`."""

    policy: str
    passed: bool
    through: Literal["hook", "gate"]
    detail: str = ""


class ReadBack(Struct, frozen=True):
    """The bundle that the gate would use now, read again from disk, and its probes. With none, `serial` is 0."""

    serial: int = 0
    digest: str = ""
    problem: str = ""
    probes: tuple[Probe, ...] = ()


class Checkpoint(Struct, frozen=True):
    """The ledger's head, and its hash as it was at the count last `witnessed`: None if that has been pruned."""

    chain: str
    receipts: int
    hash: str
    earlier_receipts: int = 0
    earlier_hash: str | None = None


class TeamHold(Struct, frozen=True):
    """A call that waits for the team. `arguments` is JSON text. One that is not `is_whole` can only be denied."""

    number: int
    digest: str
    agent: str
    tool: str
    arguments: str
    reasons: tuple[str, ...]
    expires_at: datetime
    is_whole: bool = True


class Heartbeat(Struct, frozen=True, kw_only=True, tag="heartbeat"):
    """`ledger` is None if it cannot be read. `confirmed` has the digest of each schedule that was confirmed here."""

    version: str
    hosts: tuple[HostReport, ...] = ()
    bundle: ReadBack = ReadBack()
    ledger: Checkpoint | None = None
    confirmed: tuple[str, ...] = ()
    holds: tuple[TeamHold, ...] = ()


class Upload(Struct, frozen=True, kw_only=True, tag="upload"):
    """All that one discovery found. `cause` is the id of its task or schedule. An `id` is taken once."""

    id: str
    cause: str
    taken_at: datetime
    assets: tuple[Asset, ...]


class Rotate(Struct, frozen=True, tag="rotate"):
    """`proof` is the new key's `Domain.DEVICE_KEY` signature of the device's id. If no reply comes, try both keys."""

    key: str
    proof: str


class Leave(Struct, frozen=True, tag="leave"):
    pass


class Request(Struct, frozen=True, kw_only=True):
    """`sent` is in milliseconds since 1970. It must be recent, and later than the device's last.

    `fleet_key` is the key, or from a code the start of it, that the reply is to be signed with.
    """

    format: Literal["remit-device/1"] = "remit-device/1"
    device: str
    sent: int
    fleet_key: str
    says: Join | Heartbeat | Upload | Rotate | Leave


class Task(Struct, frozen=True):
    """Run discovery once, with no folders added, and upload what it finds."""

    id: str
    expires_at: datetime


class Schedule(Struct, frozen=True):
    """Discovery that repeats. It is only an offer until someone confirms its digest on the device."""

    id: str
    device: str
    every_seconds: int
    folders: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        return digest_of(msgspec.json.encode(self))


class HoldAnswer(Struct, frozen=True):
    number: int
    digest: str
    is_approved: bool


class Reply(Struct, frozen=True, kw_only=True):
    """`to` is the signature of the request. `fleet_key` is the key to ask for from now on.

    The rest answers a heartbeat. `schedules` is every one that stands. `bundle` is signed as `Domain.BUNDLE`, and
    comes only while the read-back differs from it. With `rotate`, the device is to change its key.
    """

    format: Literal["remit-fleet/1"] = "remit-fleet/1"
    to: str
    fleet_key: str
    device: str
    tenant: str
    environment: str
    heartbeat_seconds: float = 30
    witnessed: int = 0
    bundle: Signed | None = None
    tasks: tuple[Task, ...] = ()
    schedules: tuple[Schedule, ...] = ()
    answers: tuple[HoldAnswer, ...] = ()
    rotate: bool = False
