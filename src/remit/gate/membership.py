"""What a device keeps of its fleet, and the bundle that the gate may therefore use."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from remit.authority.bundles import Bundle, Quarantined
from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import read_bytes, stamp, write_atomically
from remit.core.formats import refuse_newer
from remit.core.home import Home
from remit.core.signing import Domain, is_signed
from remit.gate.team_judge import TeamJudge

_SYNC = "Run `remit fleet sync` in a terminal, which fetches it again."


class BundleError(RemitError):
    """The team's policy cannot be used, so no call can be judged."""


class Membership(Struct, frozen=True, kw_only=True):
    """`serial` is the highest that was ever accepted, and `bundle_key` the fleet's key at that time.

    `variables` are those of the terminal that joined which the background needs: where hosts are, and any proxy.
    """

    format: Literal["remit-membership/1"] = "remit-membership/1"
    url: str
    device: str
    name: str
    tenant: str
    environment: str
    fleet_key: str
    serial: int = 0
    bundle_key: str = ""
    variables: dict[str, str] = {}

    def save(self, home: Home) -> None:
        write_atomically(home.membership, msgspec.json.encode(self))


class _Stored(Struct):
    key: str
    body: str
    signature: str


@dataclass(frozen=True, slots=True, eq=False)
class Team:
    """A bundle, verified and parsed. With none, `digest` is None."""

    serial: int = 0
    digest: str | None = None
    judges: tuple[TeamJudge, ...] = ()
    quarantined: tuple[Quarantined, ...] = ()

    def covering(self, *agents: str) -> list[TeamJudge]:
        return [each for each in self.judges if each.covers(agents)]

    def enforcing(self, *agents: str) -> list[TeamJudge]:
        return [each for each in self.covering(*agents) if each.is_enforced]

    def grants(self, *agents: str) -> list[str]:
        """Return the terms of each Grant that a sandbox of these agents must keep to."""
        return [each.policy.grant for each in self.enforcing(*agents) if each.terms]


NO_TEAM = Team()


def has_joined(home: Home) -> bool:
    """The key counts as well, so that losing one file does not set a device free."""
    return bool(stamp(home.membership) or stamp(home.device_key))


def read_membership(home: Home) -> Membership:
    if not has_joined(home):
        raise RemitError("This device has not joined a fleet", "Get a code from your team: remit fleet join URL CODE")
    return _read_membership(home.membership)


def team_of(home: Home) -> Team:
    """Raise `BundleError` if the device should have a bundle, and has no sound one."""
    if not has_joined(home):
        return NO_TEAM
    return _team_in(home.membership, home.bundle, (stamp(home.membership), stamp(home.bundle)))


def opened_bundle(data: bytes, membership: Membership) -> Team:
    try:
        stored = msgspec.json.decode(data, type=_Stored)
        is_fleets = stored.key in (membership.fleet_key, membership.bundle_key)
        if not (is_fleets and is_signed(stored.key, Domain.BUNDLE, stored.body.encode(), stored.signature)):
            raise BundleError("The team's policy is not as the fleet signed it", _SYNC)
        refuse_newer(stored.body.encode(), "The team's policy", BundleError)
        bundle = msgspec.json.decode(stored.body, type=Bundle)
    except (ValueError, RecursionError):
        raise BundleError("The team's policy is damaged", _SYNC) from None
    if bundle.device != membership.device:
        raise BundleError("The team's policy is another device's", _SYNC)
    if bundle.serial < membership.serial:
        raise BundleError(f"The team's policy is number {bundle.serial}, and {membership.serial} was accepted", _SYNC)
    try:
        return Team(bundle.serial, bundle.digest, tuple(map(TeamJudge.of, bundle.policies)), bundle.quarantined)
    except RemitError as error:
        raise BundleError(
            f"This remit cannot read the team's policy: {error.problem}", "Run `remit upgrade`."
        ) from None


@lru_cache(maxsize=4)
def _team_in(record: Path, bundle: Path, _stamps: object) -> Team:
    # In this order, since a sync writes the bundle before it raises the serial.
    membership = _read_membership(record)
    try:
        data = read_bytes(bundle, limits.FLEET_REPLY_BYTES)
    except (OSError, RemitError):
        if membership.serial == 0:
            return NO_TEAM
        raise BundleError("The team's policy is missing", _SYNC) from None
    return opened_bundle(data, membership)


def _read_membership(path: Path) -> Membership:
    data = b""
    try:
        return msgspec.json.decode(data := read_bytes(path, limits.DOCUMENT_BYTES), type=Membership)
    except (OSError, RemitError, ValueError):
        refuse_newer(data, "This device's record of its fleet", BundleError)
        remedy = "Run `remit fleet leave` in a terminal, and join again with a new code."
        raise BundleError("This device's record of its fleet is missing or damaged", remedy) from None
