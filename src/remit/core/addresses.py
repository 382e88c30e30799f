"""Tells an address on the internet from one on this machine or a private network."""

import ipaddress

# The last 32 bits of an address in these are an IPv4 address, which may be a private one.
_CARRYING = tuple(map(ipaddress.ip_network, ("64:ff9b::/96", "::/96")))


def is_loopback(host: str | None) -> bool:
    """Only as an address or `localhost`, since a credential may then go there unencrypted."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def with_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address):
        carried = (
            ipaddress.IPv4Address(int(address) & 0xFFFFFFFF) if any(address in each for each in _CARRYING) else None
        )
        address = address.ipv4_mapped or address.sixtofour or carried or address
    return address.is_global and not address.is_multicast
