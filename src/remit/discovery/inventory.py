"""Runs the connectors, and keeps what the last run found."""

import contextlib
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from remit.authority.store import Authority
from remit.core import limits, times
from remit.core.errors import RemitError
from remit.core.files import read_bytes, write_atomically
from remit.core.home import Home
from remit.discovery import assessing, tracking
from remit.discovery.assets import Asset, Scope, Search
from remit.discovery.connectors import cluster, folders, hosts, machine, mcp
from remit.gate import upkeep
from remit.hosts.mcp_configs import clients
from remit.skills import installed

_CONNECTORS: dict[str, Callable[[Search], None]] = {
    "hosts": hosts.collect,
    "mcp": mcp.collect,
    "folders": folders.collect,
    "processes": machine.processes,
    "systemd": machine.units,
    "containers": machine.containers,
    "openshell": machine.gateways,
    "kubernetes": cluster.collect,
}


class Inventory(Struct, kw_only=True):
    """`variables` are those that say where hosts keep their settings, so that a rescan looks in the same places."""

    format: Literal["remit-inventory/1"] = "remit-inventory/1"
    time: datetime | None = None
    scope: Scope = Scope()
    variables: dict[str, str] = {}
    assets: list[Asset] = []
    skills: dict[str, tracking.Tracked] = {}


def load(home: Home) -> Inventory:
    """One that is missing or damaged is made again by the next run."""
    try:
        return msgspec.json.decode(read_bytes(home.inventory, 4 * limits.DISCOVERY_OUTPUT_BYTES), type=Inventory)
    except (OSError, RemitError, ValueError):
        return Inventory()


def take(home: Home, search: Search, *, scans: bool = False, is_kept: bool = True) -> Inventory:
    """One that is not kept leaves the user's own, and where their rescans look, as they are."""
    for name, collect in _CONNECTORS.items():
        search.progress(name)
        with search.reading(name, f"{name}:"):
            collect(search)
    authority = Authority([])
    with search.reading("remit", home.authority):
        authority = upkeep.authority_or_empty(home)
    assessing.assess_hosts(search, home, authority)
    skills = tracking.track(search, authority, load(home).skills, scans=scans)
    assessing.assess_others(search)
    with search.reading("remit", home.ledger):
        if home.is_set_up:
            assessing.observe(search, home)
    accepted = installed.accepted_findings(authority)
    for asset in search.assets.values():
        if not asset.facts and asset.kind not in ("model", "project", "unreadable"):
            asset.note("unknown", "what it may do", "nothing declares it, and remit has found no sign of it")
        for finding in asset.findings:
            finding.accepted = finding.id in accepted
    assets = list(search.assets.values())
    inventory = Inventory(
        time=times.now(),
        scope=search.scope,
        variables=place_variables(search.environment),
        assets=assets,
        skills=skills,
    )
    if not is_kept:
        return inventory
    # A state folder that is full or read-only must not keep the user from the answer.
    with contextlib.suppress(OSError):
        home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(home.inventory, msgspec.json.encode(inventory))
    return inventory


def place_variables(environment: Mapping[str, str]) -> dict[str, str]:
    names = {"HOME", "PATH", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "OPENCLAW_HOME"}
    names.update(name for client in clients().values() for name in client.moved)
    return {name: environment[name].encode(errors="replace").decode() for name in names if name in environment}
