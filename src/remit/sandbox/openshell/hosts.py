"""What a Grant says about all the hosts that fit a pattern, and whether OpenShell can name them."""

import ipaddress
import re
from typing import NamedTuple

from remit.authority.judge import covers
from remit.authority.terms import Terms
from remit.core.effects import Effect, Kind, Place
from remit.core.globs import match_name
from remit.effects.network import endpoint

_WEB_PORTS = (80, 443)
_LABEL = r"[a-z0-9_-]{1,63}"
_NAME = re.compile(rf"(?:{_LABEL}\.)*(?=[a-z]){_LABEL}")
# The gateway takes no wildcard for a whole top-level domain.
_WILDCARD = re.compile(rf"[a-z0-9_*-]{{1,63}}(?:\.{_LABEL})+\.(?=[a-z]){_LABEL}")


class Hosts(NamedTuple):
    """`pattern` is as a Grant has it, where a star spans dots."""

    pattern: str
    ports: tuple[int, ...]

    @property
    def selector(self) -> str:
        """In OpenShell a star stays in its label, and only a label of two stars spans dots."""
        return f"*{self.pattern}" if self.pattern.startswith("*.") else self.pattern


class Obstacle(NamedTuple):
    """The rule that stops some of the hosts, or all of them."""

    rule: str
    verdict: str
    is_whole: bool


def parse(target: str) -> Hosts:
    """Raise `ValueError`, saying what to change, if OpenShell cannot name these hosts."""
    pattern, ports = re.sub(r"\*+", "*", target.lower()), _WEB_PORTS
    if found := re.fullmatch(r"([^:]+):([0-9]{1,5})", pattern):
        if not 0 < int(found[2]) < 65536:
            raise ValueError("has a port that is not from 1 to 65535")
        return Hosts(_checked(found[1]), (int(found[2]),))
    return Hosts(_checked(pattern), ports)


def _checked(pattern: str) -> str:
    if "/" in pattern:
        raise ValueError("is not one host, and OpenShell would open a network to any name in it: list the hosts")
    if "*" in pattern or "?" in pattern:
        if not _WILDCARD.fullmatch(pattern):
            raise ValueError("has a wildcard that OpenShell does not take: write it like *.example.com")
    elif not _NAME.fullmatch(pattern):
        try:
            address = ipaddress.IPv4Address(pattern)
        except ValueError:
            raise ValueError("is not a host name or an IPv4 address: write it like example.com") from None
        if address.is_link_local or address.is_unspecified:
            raise ValueError("is an address that OpenShell never connects to: take it out")
    if len(pattern) > 253:
        raise ValueError("is too long for a host name")
    where = endpoint(f"https://{pattern.replace('*', 'x')}/")
    if where.is_loopback or where.serves_credentials:
        raise ValueError("is this machine or a metadata service, which OpenShell never connects to: take it out")
    return pattern


def obstacle(terms: Terms, kind: Kind, pattern: str) -> Obstacle | None:
    """Return None only if the Grant allows this effect for every host that fits."""
    for rule in terms.about(Effect(kind, pattern, Place.INTERNET)):
        is_whole = rule.targets is None or any(_contains(each, kind, pattern) for each in rule.targets)
        if rule.verdict == "allow":
            if is_whole:
                return None
        elif is_whole or ("*" in pattern and any(overlap(each.lower(), pattern) for each in rule.targets or ())):
            return Obstacle(rule.id, rule.verdict, is_whole)
    return None if terms.default == "allow" else Obstacle("default", terms.default, is_whole=True)


def _contains(target: str, kind: Kind, pattern: str) -> bool:
    if "*" not in pattern:
        return covers(target, Effect(kind, pattern), "", "")
    # Only a star matches a star here, and it matches whatever that one could stand for.
    return "?" not in target and match_name(target.lower(), pattern)


def overlap(first: str, second: str) -> bool:
    """Whether any text fits both patterns."""
    pending, seen = [(0, 0)], set()
    while pending:
        if (at := pending.pop()) in seen:
            continue
        seen.add(at)
        one, other = first[at[0] : at[0] + 1], second[at[1] : at[1] + 1]
        if "*" in (one, other):
            # The star ends, or takes what the other pattern has next.
            pending += [(at[0] + bool(one), at[1]), (at[0], at[1] + bool(other))]
        elif one and other and (one == other or "?" in (one, other)):
            pending.append((at[0] + 1, at[1] + 1))
    return (len(first), len(second)) in seen
