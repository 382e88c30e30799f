"""The part of a call that is carried to someone else."""

from collections.abc import Iterator
from typing import Any

from remit.core.calls import Call
from remit.core.effects import OUTBOUND_KINDS, Effect, Kind
from remit.core.fields import Field, escape
from remit.effects.contracts import COMMAND_ROLES, Contract
from remit.effects.tools import Findings


def outbound_effect(contract: Contract | None, findings: Findings) -> Effect | None:
    """Return the effect by which the tool hands on its arguments, if it does. A command's are not a message."""
    if contract is None:
        return next(effect for effect in findings.effects if effect.kind is Kind.UNKNOWN)
    if not COMMAND_ROLES.isdisjoint(contract.arguments.values()):
        return None
    return next((effect for effect in findings.effects if effect.kind in OUTBOUND_KINDS), None)


def content_of(call: Call, findings: Findings) -> Iterator[Field]:
    """Yield every argument that is not an address. So one that a contract forgot, such as `bcc`, is still read."""
    addresses = {value.pointer for value in findings.values if value.type != "words"}
    return (field for field in leaves(call.arguments) if field.pointer not in addresses)


def leaves(value: Any, pointer: str = "") -> Iterator[Field]:
    match value:
        case dict():
            for key, item in value.items():
                yield Field(f"{pointer}/~key", key, {})
                yield from leaves(item, f"{pointer}/{escape(key)}")
        case list():
            for position, item in enumerate(value):
                yield from leaves(item, f"{pointer}/{position}")
        case str() | int() | float() if not isinstance(value, bool):
            yield Field(pointer, value, {})
