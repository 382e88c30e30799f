"""Judges a connection out of a sandbox. What it carries cannot be seen, so its host must have been named."""

import re
from collections.abc import Iterable, Sequence

from remit.authority.judge import covers
from remit.core.decisions import Decision, Verdict
from remit.core.effects import Effect, Kind, Place

_THIS_MACHINE = frozenset({"localhost", "127.0.0.1", "::1"})


def judge_confinement(hosts: Sequence[str], address: str, effects: Iterable[Effect]) -> list[Decision]:
    """A host with no port is for the ports of the web. This machine needs its port, and no wildcard fits it."""
    port = address.rpartition(":")[2]
    denials = []
    for effect in (each for each in effects if each.kind is not Kind.TOOL):
        named = [found[1].strip("[]") for host in hosts if (found := re.fullmatch(rf"(.+):{port}", host))]
        if effect.place is Place.LOOPBACK:
            is_named = effect.target in _THIS_MACHINE and not _THIS_MACHINE.isdisjoint(named)
        else:
            is_named = any(covers(host, effect, "", "") for host in [*named, *(hosts if port in ("80", "443") else ())])
        if not is_named:
            reason = f"The sandbox was not granted this host on port {port}"
            denials.append(
                Decision(Verdict.DENY, "sandbox.host", reason, "Ask the user to grant it.", (effect,), firm=True)
            )
    return denials
