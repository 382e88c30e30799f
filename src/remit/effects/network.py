"""Reads the host out of an address, and says what kind of host it is."""

import ipaddress
import re
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from remit.core.data import shipped
from remit.effects import marks

_AUTHORITY = re.compile(r"(?:[a-zA-Z][\w+.-]{0,30}://)?([^/?#]*)")
_HOST = re.compile(r"(?:\[([^\]]*)\]|([^:]*))(?::(\d{1,5})$)?")
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:SECRETS?|TOKEN|PASSWORD|PASSWD|PASS|PAT|CREDENTIALS?|APIKEY)(?:_(?!NAME|URL|PATH|DIR|FILE|LIMIT)|$)"
    r"|(?:API|ACCESS|PRIVATE|SIGNING|MASTER|ENCRYPTION|SSH|DEPLOY)_KEY$|^PGPASSWORD$"
)


class _Hosts(Struct):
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
        domains = (_hosts().own_credentials.get(word) for word in variable.upper().split("_"))
        return any(domain and f".{self.host}".endswith(f".{domain}") for domain in domains)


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
    return _SECRET_NAME.search(variable.upper()) is not None
