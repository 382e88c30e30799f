"""The MCP servers in clients' configs. Of each, only names are kept: of its program, its host and its variables."""

import os
import re

from remit.core.redaction import recordable
from remit.discovery import settings
from remit.discovery.assets import Asset, Search, origin
from remit.hosts import mcp_configs, mcp_entries
from remit.hosts.mcp_configs import Location
from remit.hosts.registry import HOSTS

_RUNNERS = frozenset({"npx", "bunx", "uvx", "pipx", "pnpx"})


def collect(search: Search) -> None:
    owners = {each.path: each for each in search.of_kind("project")} | {
        each.name: each for each in search.of_kind("host")
    }
    projects = dict.fromkeys([search.scope.project, *(each.path for each in search.of_kind("project"))])
    found = [each for project in projects for each in mcp_configs.locations(search.environment, project)]
    for location in {os.path.realpath(each.path): each for each in reversed(found)}.values():
        servers_in(search, location, [owners.get(location.client or ""), owners.get(location.project or "")])
    for profile in search.of_kind("profile"):
        host = profile.details["host"]
        moved = {HOSTS[host].folder_variable: profile.path} if host != "codex" else None
        for location in mcp_configs.locations(moved, None, host) if moved else ():
            servers_in(search, location, [profile])


def _program(command: str) -> str | None:
    """Some people write a whole command line here, with variables before it."""
    word = "".join(command.split()[:1])
    return None if "=" in word else os.path.basename(word)


def servers_in(search: Search, location: Location, owners: list[Asset | None]) -> None:
    with search.reading(location.client or "mcp", location.path):
        for entry in mcp_configs.McpConfig(location).entries():
            target = mcp_entries.target_of(entry, {})
            program = _program(target.command[0]) if target.command else None
            operand = next((each for each in target.command[1:3] if not each.startswith("-")), "")
            server = search.add(
                "mcp-server",
                entry.name,
                location.path,
                key=entry.project or "",
                client=location.client,
                project=entry.project,
                program=program,
                package=operand if program in _RUNNERS and re.fullmatch(r"[@\w][\w@/.=-]*", operand) else None,
                address=origin(target.url),
                variables=sorted(map(recordable, target.environment)),
            )
            server.used_by += [each.id for each in owners if each and each.id not in server.used_by]
            server.guarded = mcp_entries.proxied(entry.fields) is not None
            what = (
                f"run {program or '(a command line)'}"
                if target.command
                else f"send {origin(target.url) or '(any host)'}"
            )
            server.facts = []
            server.note("declared", what, str(location.path))
            settings.flag_tokens(server, entry.fields, location.path)
