"""Reads the host out of an address, and says what kind of host it is."""

import ipaddress
import re
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from remit.core import limits
from remit.core.data import shipped
from remit.effects import marks

_AUTHORITY = re.compile(r"(?:[a-zA-Z][\w+.-]{0,30}://)?([^/?#]*)")
_HOST = re.compile(r"(?:\[([^\]]*)\]|([^:]*))(?::(\d{1,5})$)?")
_KEY_NAME = re.compile(r"(?:API|ACCESS|PRIVATE|SIGNING|MASTER|ENCRYPTION|SSH|DEPLOY)_KEY$")


class _Secrets(Struct):
    words: frozenset[str]
    harmless_before: frozenset[str]
    harmless_after: frozenset[str]
    key_holders: frozenset[str]


class _Hosts(Struct):
    secrets: _Secrets
    metadata: frozenset[str]
    own_credentials: dict[str, str]


@cache
def _hosts() -> _Hosts:
    return shipped("remit.effects", "network.toml", _Hosts)


class Endpoint(NamedTuple):
    host: str
    port: int | None

    @property
    def is_loopback(self) -> bool:
        if self.host == "localhost" or self.host.endswith(".localhost"):
            return True
        try:
            address = ipaddress.ip_address(self.host)
        except ValueError:
            return False
        return address.is_loopback or address.is_unspecified

    @property
    def serves_credentials(self) -> bool:
        return self.host in _hosts().metadata

    def owns(self, variable: str) -> bool:
        """Whether the secret in `variable` is this host's own."""
        return self.own_secret() == secret_mark(variable) != marks.SECRET

    def own_secret(self) -> str:
        """Return the marks that stand for this host's own secret, if it has one."""
        return next((mark for domain, mark in _owners().items() if f".{self.host}".endswith(f".{domain}")), "")


@cache
def _owners() -> dict[str, str]:
    domains = sorted(set(_hosts().own_credentials.values()))
    return {domain: marks.SECRET + marks.OWNERS[at] for at, domain in enumerate(domains)}


def secret_mark(variable: str) -> str:
    """Return the marks that stand for the secret in `variable`."""
    domains = map(_hosts().own_credentials.get, variable.upper().split("_"))
    return next((_owners()[domain] for domain in domains if domain), marks.SECRET)


def endpoint(address: str) -> Endpoint:
    """Read a URL, `host:port` or `user@host:path`."""
    authority = _AUTHORITY.match(marks.show(address))
    where = authority[1] if authority else ""
    # Clients disagree about a backslash here, so such an address is never taken for a known host.
    found = None if "\\" in where else _HOST.match(where.rpartition("@")[2])
    if not found:
        return Endpoint(where, None)
    return Endpoint((found[1] or found[2] or "").lower().rstrip("."), int(found[3]) if found[3] else None)


def is_secret_name(variable: str) -> bool:
    name, secrets = variable[-limits.NAME_CHARS :].upper(), _hosts().secrets
    words, holders = name.split("_"), secrets.key_holders.union(_hosts().own_credentials)
    if _KEY_NAME.search(name):
        return True
    if words[-1] == "KEY" and secrets.harmless_before.isdisjoint(words) and holders.intersection(words):
        return True
    return any(
        word in secrets.words and before not in secrets.harmless_before and after not in secrets.harmless_after
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False)
    )
