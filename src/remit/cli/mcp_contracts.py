"""Offers contracts for MCP servers' tools, so that a person answers once and not at every call."""

import contextlib
import os
import shlex
import sys
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from remit.authority.records import Contracts, Pinned
from remit.cli import records, terminal
from remit.cli.mcp_choice import Client, Config, Servers, choose
from remit.cli.terminal import Json, Yes, say
from remit.core import limits
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.core.redaction import redact
from remit.core.text import counted, visible
from remit.effects import drafting
from remit.effects.contracts import Contract, contracts_text, parse_contracts
from remit.effects.schemas import Tool
from remit.gate.changes import AcceptContracts
from remit.gate.pinning import pinned
from remit.gate.projects import known_in
from remit.hosts import mcp_configs, mcp_entries
from remit.hosts.mcp_configs import Entry, McpConfig
from remit.mcp import seen
from remit.mcp.known import recognise
from remit.mcp.messages import as_table
from remit.mcp.names import server_name, tool_name
from remit.mcp.pins import name_of
from remit.mcp.pipes import tell_user
from remit.mcp.targets import Target, list_tools

Outcome = Literal["shipped", "drafted", "covered", "declined", "not-asked", "failed"]

_DRAFTED = "# Drafted from names alone. Check each effect and steering argument.\n"


class Offer(Struct):
    """What came of offering contracts for one server. `terms` are those that were accepted."""

    server: str
    outcome: Outcome
    terms: str = ""
    problem: str = ""


class _Server(Struct):
    name: str
    project: str | None = None
    target: Target | None = None


def offer_for_hosts(home: Home, hosts: Iterable[str], *, yes: bool, quiet: bool) -> list[Offer]:
    """For `protect`: offer contracts for the servers in these hosts' user-wide configs. Call it after set-up.

    With `yes`, `quiet` or no terminal, only shipped contracts are accepted, and no server is started.
    """
    entries = []
    for host in sorted(set(hosts) & set(mcp_configs.clients())):
        for location in mcp_configs.locations(os.environ, None, host):
            # Protection does not depend on this file, and `remit mcp list` says what is wrong with it.
            with contextlib.suppress(RemitError):
                entries += McpConfig(location).entries()
    return offer(home, entries, yes=yes, quiet=quiet)


def offer(home: Home, entries: Iterable[Entry], *, yes: bool, quiet: bool) -> list[Offer]:
    """A server that has had contracts before, even revoked ones, is not offered any again."""
    can_ask, offers = not (yes or quiet) and sys.stdin.isatty(), []
    for server in _servers(entries):
        if _was_offered(server):
            offers.append(Offer(server.name, "covered"))
        else:
            offers.append(_offer(home, server, ask=can_ask, may_draft=can_ask, quiet=quiet))
    if not quiet and (left := [each.server for each in offers if each.outcome == "not-asked"]):
        say(f"The first use of each tool of {', '.join(left)} will be held. To answer once: remit mcp contracts")
    return offers


def contracts(
    client: Client = None, /, *, config: Config = None, server: Servers = None, yes: Yes = False, json: Json = False
) -> int:
    """Accept contracts for the tools that have none: shipped ones, or else drafts. This may start the servers."""
    home, choice = Home.locate(), choose(client, config, server, must_exist=False)
    servers = _servers(choice.entries())
    # A proxy that was set up by hand is in no config, but it has seen the tools.
    named = set(map(server_name, server)) if server else set() if client or config else set(seen.servers(home))
    for name in sorted(named - {each.name for each in servers}):
        if name not in seen.servers(home):
            raise RemitError(f"No config has a server named {name}, and no proxy has seen one", "See `remit mcp list`.")
        servers.append(_Server(name))
    offers = [_offer(home, each, ask=not yes, may_draft=True, quiet=json and yes) for each in servers]
    if json:
        terminal.print_json(offers)
    elif all(each.outcome == "covered" for each in offers):
        say("Every tool has a contract." if offers else "No MCP server was found.")
    return choice.status or int(any(each.outcome in ("failed", "declined") for each in offers))


def _servers(entries: Iterable[Entry]) -> list[_Server]:
    found: dict[tuple[str, str | None], list[Target]] = {}
    for entry in entries:
        proxy, target = mcp_entries.proxied(entry.fields), mcp_entries.target_of(entry, os.environ)
        name = next(iter(proxy.values("--name")), entry.name) if proxy else entry.name
        if (target.command or target.url) and 0 < len(name) <= limits.MCP_SERVER_CHARS:
            project = entry.project and os.path.realpath(entry.project)
            found.setdefault((server_name(name), project), []).append(target)
    # Contracts go by name, so an unknown server must not get the shipped ones of a namesake.
    return [_Server(*key, min(targets, key=_is_known)) for key, targets in found.items()]


def _is_known(target: Target) -> bool:
    return recognise(target.command, target.url) is not None


def _was_offered(server: _Server) -> bool:
    accepted = (each for each in records.authority().records if isinstance(each, Contracts))
    tools = (
        tool
        for each in accepted
        if each.project in (None, server.project)
        for tool in parse_contracts(each.terms, each.id)
    )
    return any(tool.startswith(tool_name(server.name, "")) for tool in tools)


def _offer(home: Home, server: _Server, *, ask: bool, may_draft: bool, quiet: bool) -> Offer:
    target, name = server.target, server.name
    known = target and recognise(target.command, target.url)
    if not (known or may_draft):
        return Offer(name, "not-asked")
    if known:
        heading, offered = f"# Shipped with remit, for the {known.kind} server.\n", known.contracts(name)
    else:
        definitions = _seen_tools(home, name)
        if not definitions and target:
            what = f"Reach {target.url}" if target.url else f"Run `{shlex.join(target.command)}`"
            if ask and not terminal.confirm(visible(f"{redact(what)} to read the tools of {name}?")):
                return Offer(name, "declined")
            try:
                definitions = list_tools(name, target)
            except RemitError as error:
                return _failed(name, error)
        heading, offered = _DRAFTED, _drafts(name, definitions)
    covered = known_in(records.authority(), server.project or "")
    if not (wanted := {tool: each for tool, each in offered.items() if covered.contract_for(tool) is None}):
        return Offer(name, "covered")
    terms, count = heading + contracts_text(wanted), counted(len(wanted), "tool")
    if not (known or quiet):
        terminal.print_document(terms)
    kind: Outcome = "shipped" if known else "drafted"
    if ask and not terminal.confirm(f"Accept the {kind} contracts for {count} of {name}?"):
        return Offer(name, "declined")
    try:
        [record] = records.sign(AcceptContracts(terms, server.project))
    except RemitError as error:
        return _failed(name, error)
    if not quiet:
        say(f"Accepted the {kind} contracts for {count} of {name}. To read them: remit contract show {record.id}")
    return Offer(name, kind, terms)


def _failed(server: str, error: RemitError) -> Offer:
    tell_user(f"remit: {server} has no contracts yet: {error}")
    return Offer(server, "failed", problem=str(error))


def _seen_tools(home: Home, server: str) -> list[dict[str, Any]]:
    """A tool that is withheld gets no draft."""
    offered, pins = seen.load(home, server), pinned(records.authority(), server, Pinned.TOOL)
    digests = (digest for name, digest in offered.tools.items() if digest in pins.get(name, ()))
    return [definition for digest in digests if (definition := offered.definition(digest))]


def _drafts(server: str, definitions: Iterable[Any]) -> dict[str, Contract]:
    """A name with a space or `__` in it gets no draft, since it could be read as that of another server's tool."""
    drafts = {}
    for each in definitions:
        if (name := name_of(each)) and name.split() == [name] and "__" not in name:
            tool = Tool(name, as_table(each.get("inputSchema")), as_table(each.get("annotations")))
            drafts[tool_name(server, name)] = drafting.draft(tool)
    return drafts
