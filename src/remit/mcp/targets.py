"""A server as a user describes it: a command to start, or an address to reach."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from remit.core.errors import UsageError
from remit.mcp import headers
from remit.mcp.child import Child
from remit.mcp.messages import Id, Message
from remit.mcp.upstream import Opener, Upstream

# Long enough for a runner to install the server first.
_SECONDS_TO_LIST = 60


@dataclass(frozen=True, slots=True)
class Target:
    """`environment` is added to remit's own."""

    command: Sequence[str] = ()
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    folder: str | None = None

    def opener(self, *, quiet: bool = False) -> Opener:
        if self.url is None:
            environment = {**os.environ, **self.environment}
            return partial(Child, self.command, environment=environment, folder=self.folder, quiet=quiet)
        from remit.mcp.remote import Remote  # A stdio proxy starts sooner without an HTTP client.

        _check_address(self.url, self.headers)
        return partial(Remote, self.url, self.headers)


def read_headers(lines: Sequence[str], variables: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    """Read `Name: value` lines, and `Name=VARIABLE` pairs."""
    found = {}
    for line in lines:
        name, colon, value = line.partition(":")
        if not colon:
            raise UsageError("A header has no colon", "Write --header 'Name: value'.")
        found[name.strip()] = value.strip()
    for name, _, variable in (each.partition("=") for each in variables):
        if variable not in environment:
            raise UsageError(f"The variable for the header {name} is not set", "Write --header-from Name=VARIABLE.")
        found[name] = environment[variable].strip()
    return found


def list_tools(name: str, target: Target) -> list[Any]:
    """Start or reach the server, and return the definitions of its tools."""
    return asyncio.run(_list_tools(name, target.opener(quiet=True)))


async def _list_tools(name: str, opener: Opener) -> list[Any]:
    def decline(message: Message, _about: Id | None) -> None:
        upstream.decline(message, "only the list of tools is wanted")

    upstream = Upstream(name, opener, _SECONDS_TO_LIST, decline, lambda _: None)
    try:
        return await upstream.list_tools(await upstream.greet())
    finally:
        await upstream.close()


def _check_address(url: str, given: Mapping[str, str]) -> None:
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
        (parts.hostname or "").encode("idna")
    except ValueError:
        is_sound = False
    if not is_sound:
        raise UsageError("The server's address is not an http or https URL", "Write one like https://example.com/mcp.")
    for name, value in given.items():
        if not (headers.TOKEN.fullmatch(name) and value.isascii() and value.isprintable()):
            raise UsageError(f"The header {name!r} holds characters that HTTP does not allow")
