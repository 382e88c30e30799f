"""Gives a state folder a fleet's bundle, as a sync would."""

import msgspec

from remit.authority.bundles import Bundle, TeamPolicy
from remit.core.decisions import Mode
from remit.core.files import write_atomically
from remit.core.signing import Domain, Signer
from remit.fleet.wire import Signed
from remit.gate.membership import Membership

FLEET = Signer(bytes(32))


def forbidding(program, annotation=""):
    scope = 'principal, action == Action::"process.exec", resource'
    return f'{annotation} forbid ({scope}) when {{ context.target like "{program}*" }};'


def policy(name="team", mode="block", **parts):
    return TeamPolicy(id=f"id-{name}", name=name, change="change", mode=Mode(mode), **parts)


def signed(bundle, signer=FLEET):
    return msgspec.json.encode(Signed.of(bundle, signer, Domain.BUNDLE))


def give(state, *policies, serial=1, quarantined=()):
    bundle = Bundle(device="device", serial=serial, policies=policies, quarantined=quarantined)
    state.fleet.mkdir(exist_ok=True)
    write_atomically(state.bundle, signed(bundle))
    names = dict.fromkeys(("device", "name", "tenant", "environment"), "device")
    # Nothing can be sent to this address.
    Membership(url="unreachable:", fleet_key=FLEET.public_key, serial=serial, **names).save(state)
    return bundle
