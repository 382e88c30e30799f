"""Makes and reads the records that pin an MCP server."""

from datetime import datetime

from remit.authority.records import Pin, Pinned, Record, Revocation, new_id
from remit.authority.store import Authority
from remit.core import limits
from remit.core.errors import RemitError
from remit.gate.changes import AddPins
from remit.ledger.receipts import Receipt


def pins_of(authority: Authority, server: str, *kinds: Pinned) -> list[Pin]:
    return [each for each in authority.standing(Pin) if each.server == server and each.kind in kinds]


def pinned(authority: Authority, server: str, kind: Pinned) -> dict[str, list[str]]:
    """Return the digests that stand for each name, oldest first."""
    found: dict[str, list[str]] = {}
    for pin in pins_of(authority, server, kind):
        for name, digest in pin.digests.items():
            found.setdefault(name, []).append(digest)
    return found


def pin_records(authority: Authority, change: AddPins, now: datetime) -> list[tuple[Record, Receipt]]:
    """A tool keeps its earlier pins, since two clients may run two versions of a server. Anything else has one."""
    server, kind = change.server, change.kind
    known = pinned(authority, server, kind) if change.first_use else {}
    digests = {name: digest for name, digest in change.digests.items() if name not in known}
    if len(digests) > limits.MCP_TOOLS or any(len(name) > limits.MCP_TOOL_CHARS for name in (server, *digests)):
        raise RemitError("There are too many names to pin, or one is too long", "See `remit docs limits`.")
    if not digests:
        return []
    what = f"the tools of {server}: {', '.join(digests)}" if kind is Pinned.TOOL else f"the {kind} of {server}"
    event, verb = ("pin", "Pinned, on first use,") if change.first_use else ("pin-accepted", "Accepted")
    pin = Pin(id=new_id("m"), issued_at=now, server=server, kind=kind, digests=digests)
    records: list[tuple[Record, Receipt]] = [(pin, Receipt(kind="authority", event=event, reason=f"{verb} {what}"))]
    for earlier in () if kind is Pinned.TOOL else pins_of(authority, server, kind):
        revocation = Revocation(id=new_id("r"), issued_at=now, revokes=earlier.id)
        records.append((revocation, Receipt(kind="authority", event="revoke", reason=f"Revoked {earlier.id}")))
    return records
