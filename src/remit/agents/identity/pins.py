"""Pins each domain's key on first use, in a signed record."""

import contextlib

from remit.authority.records import Pin, Pinned
from remit.authority.store import Authority, AuthorityStore
from remit.core.home import Home
from remit.core.signing import Signer
from remit.gate.pinning import pins_of

# No MCP server's name has a colon in it.
_PREFIX = "agentpin:"


def pins_of_domain(authority: Authority, domain: str) -> list[Pin]:
    return pins_of(authority, _PREFIX + domain, Pinned.KEY)


class Pins:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._store: AuthorityStore | None = None

    def of(self, domain: str) -> str | None:
        """Return the fingerprint that is pinned, if one is."""
        if not self._home.is_set_up:
            return None
        self._store = self._store or AuthorityStore(self._home.authority, Signer.load(self._home.signing_key))
        standing = pins_of_domain(self._store.current(), domain)
        return standing[-1].digests[Pinned.KEY] if standing else None

    def add(self, domain: str, fingerprint: str) -> None:
        """Do nothing if the domain has a pin, as it may if another process got there first."""
        # These are slow to import, and a key is pinned once.
        from remit.gate import upkeep
        from remit.gate.admin import Admin
        from remit.gate.changes import AddPins
        from remit.gate.gate import Gate

        with upkeep.first_use_lock(self._home), contextlib.closing(Gate(self._home)) as gate:
            change = AddPins(_PREFIX + domain, Pinned.KEY, {Pinned.KEY: fingerprint}, first_use=True)
            Admin(gate, "agentpin").apply(change)
