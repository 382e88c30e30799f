"""The scope file: which hosts and networks an argument may name. What it does not list is out of scope."""

import ipaddress

from msgspec import Struct

from remit.tools import arguments
from remit.tools.arguments import RefusedValueError

_Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class Scope(Struct, frozen=True):
    targets: tuple[str, ...] = ()
    domains: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for entry in (*self.targets, *self.domains, *self.exclude):
            try:
                _spelt(entry)
            except RefusedValueError as error:
                raise ValueError(f"{entry!r} cannot be listed, because {error.problem}") from None

    def excludes(self, target: str) -> bool:
        """A network is excluded if any address in it is."""
        return any(_fits(target, entry, wholly=False) for entry in self.exclude)

    def check(self, target: str) -> None:
        if self.excludes(target):
            raise RefusedValueError("the scope file excludes it, or a part of it")
        if not any(_fits(target, entry, wholly=True) for entry in (*self.targets, *self.domains)):
            raise RefusedValueError("it is out of scope, since scope/scope.toml does not list it")


class ScopeFile(Struct, frozen=True):
    scope: Scope


def _spelt(entry: str) -> str:
    return arguments.target(entry.strip().removeprefix("*."))


def _network(text: str) -> _Network | None:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        return None


def _fits(target: str, entry: str, *, wholly: bool) -> bool:
    name = _spelt(entry)
    inner, outer = _network(target), _network(name)
    if inner is None or outer is None:
        return target == name or (inner is None and entry.strip().startswith("*.") and target.endswith(f".{name}"))
    if inner.version != outer.version:
        return False
    return inner.overlaps(outer) and (not wholly or inner.prefixlen >= outer.prefixlen)
