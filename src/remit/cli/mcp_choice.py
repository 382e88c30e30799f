"""Which configs, and which servers in them, a command is about."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from remit.cli import records
from remit.core.errors import RemitError
from remit.hosts import mcp_configs
from remit.hosts.mcp_configs import Entry, McpConfig
from remit.mcp.pipes import tell_user

Client = Annotated[
    str | None, Parameter(help=f"One of {', '.join(mcp_configs.clients())}. Leave it out for all that are found.")
]
Config = Annotated[Path | None, Parameter(help="This JSON, TOML or YAML file, and not a client's usual ones.")]
Servers = Annotated[list[str] | None, Parameter(help="Only this server. Repeat it for more.")]


@dataclass(slots=True)
class Choice:
    files: list[tuple[McpConfig, list[Entry]]] = field(default_factory=list)
    status: int = 0

    def entries(self) -> list[Entry]:
        return [entry for _, entries in self.files for entry in entries]


def choose(client: str | None, config: Path | None, names: list[str] | None, *, must_exist: bool = True) -> Choice:
    """Of several files, one that cannot be read is reported, and does not hold up the rest."""
    project, client, choice = records.project_of(), client and client.lower(), Choice()
    if config:
        found = [mcp_configs.location_of(config, os.environ, project, client)]
    else:
        found = mcp_configs.locations(os.environ, project, client)
    for location in found:
        try:
            file = McpConfig(location)
        except RemitError as error:
            if len(found) == 1:
                raise
            tell_user(f"remit: {error}")
            choice.status = 1
            continue
        if entries := [entry for entry in file.entries() if not names or entry.name in names]:
            choice.files.append((file, entries))
    if must_exist and (missing := sorted(set(names or ()) - {entry.name for entry in choice.entries()})):
        raise RemitError(f"No config has a server named {missing[0]}", "See `remit mcp list`.")
    return choice
