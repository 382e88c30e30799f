"""`remit mcp proxy`."""

import asyncio
import contextlib
import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from remit.cli.terminal import Port
from remit.core import limits
from remit.core.errors import UsageError
from remit.core.home import Home
from remit.hosts.protection import Protection
from remit.hosts.registry import HOSTS
from remit.mcp.folders import Folders
from remit.mcp.guard import Guard, open_gate
from remit.mcp.known import recognise
from remit.mcp.names import server_name
from remit.mcp.pins import Pins
from remit.mcp.relay import Proxy
from remit.mcp.schemapin import Checking, Signing
from remit.mcp.stdio import serve_stdio
from remit.mcp.targets import Target, read_headers
from remit.service.notifications import Notifier

SECONDS = Parameter(validator=validators.Number(gte=0, lte=limits.WAIT_SECONDS))

# Just short of the minute after which the official clients give up, so that they are told why.
_TIMEOUT = 55


def proxy(
    *command: str,
    name: str,
    url: str | None = None,
    header: list[str] | None = None,
    header_from: list[str] | None = None,
    listen: Port | None = None,
    wait: Annotated[int, SECONDS] = 0,
    timeout: Annotated[int, SECONDS] = _TIMEOUT,
    schemapin: Checking = Checking.TOFU,
    schemapin_key: str | None = None,
    host: str | None = None,
    session: str | None = None,
    state: Path | None = None,
) -> int:
    """Stand between a client and one server: remit mcp proxy --name NAME -- COMMAND…

    Parameters
    ----------
    command
        What starts the server, after `--`.
    name
        The server's name. The gate knows its tools as `mcp__NAME__TOOL`.
    url
        In place of a command: the address of a Streamable HTTP server.
    header
        A header to send there, as 'Name: value'.
    header_from
        A header whose value is in a variable, as Name=VARIABLE. Use this for a token.
    listen
        Serve Streamable HTTP on this loopback port, and not stdio. With 0, any free port is used.
    wait
        How many seconds a held call waits in the inbox before it is refused.
    timeout
        How many seconds a request may go with no answer and no progress, or 0 for ever.
    schemapin
        With `strict`, every tool needs a valid signature. With `tofu`, one that was never signed needs none.
    schemapin_key
        The publisher's key: a file, an HTTPS address, or a domain.
    host
        The client that starts this. Its proxies share a session, and what its hook has decided is not decided again.
    session
        The session's name, to continue one or to use one that is bound to an Intent.
    state
        The state folder, for a client that does not pass on REMIT_HOME.
    """
    server = server_name(name)
    if bool(command) == bool(url):
        raise UsageError("Name one server", "Put its command after `--`, or pass --url.")
    if (header or header_from) and not url:
        raise UsageError("Headers go with --url")
    if not all(each is None or (0 < len(each) <= 128 and each.isprintable()) for each in (host, session)):
        raise UsageError("The name of a host or a session is 1 to 128 printable characters")
    check_signing(schemapin, schemapin_key)
    opener = Target(command, url, read_headers(header or (), header_from or (), os.environ)).opener()
    known = recognise(command, url)
    folders = known.arguments if known and known.kind == "filesystem" else None
    home = Home(state.absolute()) if state else Home.locate()
    with contextlib.closing(open_gate(home)) as gate:
        guard = Guard(
            gate,
            server,
            known.contracts(server) if known else {},
            folder=next(iter(Folders(folders or ()).allowed), None),
            host=host,
            is_hooked=host in HOSTS and bool(Protection(home, HOSTS[host], os.environ).installed_in),
            session=session,
            wait=wait,
            on_hold=Notifier(),
        )
        made = Proxy(
            server, opener, guard, Pins(gate, server, Signing.load(schemapin, schemapin_key)), timeout, folders
        )
        if listen is None:
            return asyncio.run(serve_stdio(made))
        from remit.mcp.listener import serve_http  # A stdio proxy starts sooner without a web server.

        return asyncio.run(serve_http(made, listen))


def check_signing(mode: Checking | None, key: str | None) -> None:
    if mode is Checking.STRICT and not key:
        raise UsageError("Strict checking needs the publisher's key", "Pass --schemapin-key FILE, URL or DOMAIN.")
