"""Finds clients' MCP configs, and reads the servers in them. Nothing here starts a server or writes a file."""

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from remit.core import limits
from remit.core.data import shipped
from remit.core.errors import FormatError, RemitError, UsageError
from remit.core.fields import at_keys
from remit.core.files import read_text
from remit.core.home import users_home
from remit.hosts.files import unreadable
from remit.hosts.mcp_formats import format_of

_TABLES = (("mcpServers",), ("mcp_servers",), ("servers",), ("mcp", "servers"))


class Client(Struct, frozen=True):
    title: str
    files: list[str]
    moved: dict[str, str] = {}


class Location(NamedTuple):
    """`project` is None for a file that applies in every project, and `client` for one of no known client."""

    path: Path
    client: str | None = None
    project: str | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    """One server, as a config describes it. `keys` lead to it from the top of the file."""

    location: Location
    keys: tuple[str, ...]
    fields: dict[str, Any]

    @property
    def name(self) -> str:
        return self.keys[-1]

    @property
    def project(self) -> str | None:
        return self.keys[1] if self.keys[0] == "projects" else self.location.project


@cache
def clients() -> dict[str, Client]:
    return shipped("remit.hosts", "mcp-clients.toml", dict[str, Client])


def locations(environment: Mapping[str, str], project: str | None, client: str | None = None) -> list[Location]:
    """Return the configs that exist, of one client or of all: the user's, and those of `project` if one is given."""
    if client is not None and client not in clients():
        raise UsageError(f"{client!r} is not a client", f"Use one of: {', '.join(clients())}. Or pass --config FILE.")
    found: dict[str, Location] = {}
    for name, each in clients().items():
        for pattern in each.files if client in (None, name) else ():
            is_users = pattern.startswith("~/")
            path = _users_path(pattern, each, environment) if is_users else Path(project or "", pattern)
            if (is_users or project) and os.path.lexists(path):
                found.setdefault(os.path.realpath(path), Location(path, name, None if is_users else project))
    return list(found.values())


def location_of(path: Path, environment: Mapping[str, str], project: str, client: str | None = None) -> Location:
    known = (
        each
        for each in locations(environment, project, client)
        if os.path.realpath(each.path) == os.path.realpath(path)
    )
    return next(known, Location(Path(os.path.abspath(path)), client))


class McpConfig:
    """Reading a file that does not parse is an error, so such a file is never written over."""

    def __init__(self, location: Location) -> None:
        self.location, self.path, self.format = location, location.path, format_of(location.path)
        self.original = self.read_again()
        # Edits are made with plain line ends and no byte-order mark, and `content` puts those back.
        self._mark = "\ufeff" * self.original.startswith("\ufeff")
        self._line_end = "\r\n" if 0 < self.original.count("\r\n") == self.original.count("\n") else "\n"
        self.text = self.original.removeprefix(self._mark).replace(self._line_end, "\n")
        self.value = self.parsed(self.text)

    @property
    def content(self) -> str:
        return self._mark + self.text.replace("\n", self._line_end)

    def entries(self) -> list[Entry]:
        projects = self.value.get("projects")
        tables = [
            *_TABLES,
            *(("projects", name, "mcpServers") for name in (projects if isinstance(projects, dict) else ())),
        ]
        return [entry for table in tables for entry in self._entries(table)]

    def parsed(self, text: str) -> dict[str, Any]:
        try:
            value = self.format.read(text)
        except FormatError as error:
            raise unreadable(self.path, error) from None
        if not isinstance(value, dict):
            raise unreadable(self.path, FormatError("the settings are not a table of names and values"))
        return value

    def read_again(self) -> str:
        try:
            return read_text(self.path, limits.MCP_CONFIG_BYTES, encoding="utf-8")
        except OSError as error:
            raise RemitError(f"{self.path} cannot be read: {error.strerror}", "Check the path.") from None

    def _entries(self, table: tuple[str, ...]) -> Iterator[Entry]:
        servers = at_keys(self.value, table)
        for name, fields in servers.items() if isinstance(servers, dict) else ():
            if isinstance(name, str) and isinstance(fields, dict):
                yield Entry(self.location, (*table, name), fields)


def _users_path(pattern: str, client: Client, environment: Mapping[str, str]) -> Path:
    home = users_home(environment)
    settings = environment.get("XDG_CONFIG_HOME") or f"{home}/.config"
    starts = {"~/$CONFIG": f"{home}/Library/Application Support" if sys.platform == "darwin" else settings}
    starts |= {start: environment[name] for name, start in client.moved.items() if environment.get(name)}
    start = next((start for start in starts if pattern.startswith(f"{start}/")), "~")
    return Path(starts.get(start, home) + pattern.removeprefix(start))
