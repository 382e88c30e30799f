"""`remit status`."""

import contextlib
import os
from datetime import datetime
from pathlib import Path

from msgspec import Struct

import remit
from remit.authority.terms import parse_terms
from remit.cli import fleet_status, records, terminal
from remit.cli.terminal import Json, Piece, say
from remit.core import times
from remit.core.decisions import Mode
from remit.core.errors import REPAIR, RemitError
from remit.core.home import Home
from remit.core.text import counted
from remit.effects.repository import find_project
from remit.gate import projects, upkeep
from remit.gate.holds import State
from remit.hosts import mcp_configs, mcp_entries
from remit.hosts.protection import HostStatus, Protection
from remit.hosts.registry import HOSTS
from remit.service import client


class _GrantHere(Struct):
    agent: str
    id: str
    origin: str
    mode: Mode
    expires_at: datetime | None


class _Status(Struct):
    version: str
    home: str
    project: str
    hosts: list[HostStatus]
    service_pid: int | None = None
    grants: list[_GrantHere] = []
    paused_until: datetime | None = None
    receipts: int = 0
    pending: int = 0
    uncertain: int = 0
    untrusted: list[str] = []
    fleet: fleet_status.FleetStatus | None = None
    # Whether each is wrapped in every config that names it.
    mcp_servers: dict[str, bool] = {}
    problems: list[str] = []


def status(*, json: Json = False) -> None:
    """Show what is guarded, and how that is known. This starts and changes nothing."""
    home, project = Home.locate(), find_project(os.getcwd())
    hosts = [Protection(home, host, os.environ).status(Path(project)) for host in HOSTS.values()]
    report = _Status(remit.__version__, str(home.root), project, hosts, client.running_pid(home))
    if (fleet := fleet_status.read(home)).joined:
        report.fleet, report.problems = fleet, list(fleet.problems)
    report.mcp_servers = _mcp_servers(project)
    if home.is_set_up:
        try:
            _read_state(home, report)
        except RemitError as error:
            report.problems.append(str(error))
    if json:
        terminal.print_json(report)
    else:
        _show(report)


def _mcp_servers(project: str) -> dict[str, bool]:
    servers: dict[str, bool] = {}
    for location in mcp_configs.locations(os.environ, project, None):
        # `remit mcp list` says why a config cannot be read.
        with contextlib.suppress(RemitError, OSError):
            for entry in mcp_configs.McpConfig(location).entries():
                servers[entry.name] = servers.get(entry.name, True) and bool(mcp_entries.proxied(entry.fields))
    return servers


def _read_state(home: Home, report: _Status) -> None:
    if service := client.ask(home):
        report.problems += service.policy_problems
    elif report.service_pid:
        report.problems.append(f"The service does not answer. {REPAIR}")
    authority, now = upkeep.read_authority(home), times.now()
    report.paused_until = next((pause.expires_at for pause in authority.pauses(now)), None)
    for host in report.hosts:
        grant = authority.grant_for(host.name, report.project)
        if grant and not grant.has_expired(now):
            report.grants.append(
                _GrantHere(host.name, grant.id, grant.origin, parse_terms(grant.terms).mode, grant.expires_at)
            )
        elif host.configured:
            report.problems.append(
                f"No Grant is in force for {host.name} here, so its calls are denied. See `remit grant list`."
            )
    with records.open_gate() as gate, gate.vault.transaction(keep=False):
        report.receipts = next((receipt.id for receipt in gate.ledger.newest_first()), 0)
        report.pending, report.uncertain = (
            len(gate.holds.in_states([each])) for each in (State.PENDING, State.UNCERTAIN)
        )
    changed = projects.untrusted(authority, report.project, projects.own_files(report.project))
    report.untrusted = list(map(projects.from_project, changed))


def _show(report: _Status) -> None:
    def fact(value: bool | datetime | None, otherwise: str) -> Piece:
        shown = times.local(value)[5:-3] if isinstance(value, datetime) else "yes"
        return (shown, "green") if value else (otherwise, "dim")

    present = [host for host in report.hosts if host.found or host.configured or host.last_called]
    terminal.table(
        (
            [
                host.name,
                fact(host.found, "no"),
                fact(host.configured, "no"),
                fact(host.trusted, "unknown" if host.trusted is None else "no"),
                fact(host.last_called, "never"),
                fact(host.shown_to_block, "never"),
            ]
            for host in present or report.hosts
        ),
        ["HOST", "FOUND", "CONFIGURED", "TRUSTED", "LAST CALLED", "SHOWN TO BLOCK"],
    )
    if present and (absent := [host.name for host in report.hosts if host not in present]):
        say((f"Not found: {', '.join(absent)}", "dim"))
    say()
    rows: list[list[Piece]] = []
    grants = {grant.id: grant for grant in report.grants}
    for grant in grants.values():
        until = f", until {times.local(grant.expires_at)}" if grant.expires_at else ""
        agents = ", for " + ", ".join(each.agent for each in report.grants if each.id == grant.id)
        rows.append(["Grant", f"{grant.id} ({grant.origin}), in {grant.mode} mode{until}{agents * (len(grants) > 1)}"])
    if report.fleet:
        rows += [["Fleet", report.fleet.summary], *fleet_status.policy_rows(report.fleet)]
    if report.paused_until:
        rows.append(["Paused", (f"until {times.local(report.paused_until)}; `remit resume` ends it", "bold yellow")])
    for host in (host for host in report.hosts if host.configured):
        where = "asked in its own prompt" if host.approvals == "host" else "answered in the inbox"
        waits = f", and wait {host.wait} seconds" if host.wait else ""
        rows.append([host.name, f"Holds are {where}{waits}. It lets past: {'; '.join(host.lets_past)}."])
    if report.mcp_servers:
        wrapped = [name for name, is_wrapped in report.mcp_servers.items() if is_wrapped]
        count = f"{len(wrapped)} of {counted(len(report.mcp_servers), 'server')} behind the proxy"
        rows.append(["MCP", f"{count}{': ' * bool(wrapped)}{', '.join(wrapped)}; see `remit mcp list`"])
    if report.pending or report.uncertain:
        waiting = f"{report.pending} pending, {report.uncertain} uncertain; see `remit approvals list`"
        rows.append(["Inbox", (waiting, "bold yellow")])
    if report.untrusted:
        rows.append(
            ["Project", (f"not signed as they stand: {', '.join(report.untrusted)}; see `remit trust`", "yellow")]
        )
    pid = report.service_pid
    rows.append(["Service", f"running, process {pid}" if pid else "not running; a hook starts it when needed"])
    terminal.table([*rows, ["Ledger", counted(report.receipts, "receipt")], ["State", report.home]])
    for problem in (*(problem for host in report.hosts for problem in host.problems), *report.problems):
        say(("Problem: ", "bold red"), problem)
    if not any(host.configured for host in report.hosts) and not any(report.mcp_servers.values()):
        say("Nothing is protected yet. Run `remit protect`.")
