"""The hosts that remit can guard."""

from remit.core.errors import UsageError
from remit.hosts.claude_code import ClaudeCode
from remit.hosts.host import Host

HOSTS: dict[str, Host] = {host.name: host for host in (ClaudeCode(),)}


def host_named(name: str) -> Host:
    if name.lower() not in HOSTS:
        raise UsageError(f"remit cannot guard {name!r}", f"The hosts it knows are: {', '.join(HOSTS)}.")
    return HOSTS[name.lower()]
