"""`remit mcp wrap`, `unwrap` and `list`."""

import contextlib
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from msgspec import Struct

from remit.cli import mcp_contracts, terminal
from remit.cli.mcp_choice import Client, Config, Servers, choose
from remit.cli.mcp_proxy import SECONDS, check_signing
from remit.cli.terminal import Json, Yes, say
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.core.redaction import MASK, redact
from remit.core.text import diff_lines
from remit.gate import upkeep
from remit.hosts import launcher, mcp_entries
from remit.hosts.mcp_configs import Entry
from remit.hosts.mcp_wrapping import Wrapping
from remit.mcp.known import recognise
from remit.mcp.schemapin import Checking

_SHORTEST_SECRET = 8


class _Report(Struct):
    client: str | None
    path: str
    servers: list[str] = []
    # The reason for each server that is left as it is.
    skipped: dict[str, str] = {}
    changed: bool = False
    diff: list[str] = []
    backup: str | None = None


def wrap(
    client: Client = None,
    /,
    *,
    config: Config = None,
    server: Servers = None,
    wait: Annotated[int | None, SECONDS] = None,
    timeout: Annotated[int | None, SECONDS] = None,
    schemapin: Checking | None = None,
    schemapin_key: str | None = None,
    yes: Yes = False,
    json: Json = False,
) -> int:
    """Put the proxy in front of the servers in a client's config. What is not given stays as it was.

    Parameters
    ----------
    wait
        How many seconds a held call waits in the inbox before it is refused.
    timeout
        How many seconds a request may go with no answer and no progress. The default is 600.
    schemapin
        How signatures are checked. See `remit mcp proxy --help`.
    schemapin_key
        The key of the server's publisher: a file, an HTTPS address, or a domain.
    """
    check_signing(schemapin, schemapin_key)
    if schemapin_key and not server:
        raise UsageError("A key is for one publisher's servers", "Name them with --server.")
    launcher.refuse_throwaway_environment()
    key = os.path.abspath(schemapin_key) if schemapin_key and os.path.exists(schemapin_key) else schemapin_key
    given = {"--wait": wait, "--timeout": timeout, "--schemapin": schemapin, "--schemapin-key": key}
    options = [(name, str(value)) for name, value in given.items() if value is not None]
    home, wrapped = Home.locate(), list[Entry]()

    def edit(wrapping: Wrapping, entry: Entry) -> str | None:
        if obstacle := mcp_entries.obstacle(entry, is_named=bool(server)):
            return obstacle
        wrapping.wrap(entry, options)
        wrapped.append(entry)
        return None

    reports, status = _edit_all("wrap", edit, client, config, server, yes=yes, json=json)
    if reports is None:
        return 1
    offers = mcp_contracts.offer(home, wrapped, yes=yes, quiet=json)
    if json:
        terminal.print_json({"files": reports, "contracts": offers})
    elif any(each.changed for each in reports):
        say("Restart the client. Held calls wait in the inbox: answer them with `remit approvals watch`.")
    return status


def unwrap(
    client: Client = None, /, *, config: Config = None, server: Servers = None, yes: Yes = False, json: Json = False
) -> int:
    """Take the proxy out of a client's config. Pins, contracts and receipts are kept."""
    reports, status = _edit_all("unwrap", Wrapping.unwrap, client, config, server, yes=yes, json=json)
    if json and reports is not None:
        terminal.print_json({"files": reports})
    return status


def list_servers(client: Client = None, /, *, config: Config = None, json: Json = False) -> int:
    """List the servers in clients' configs, and whether each is wrapped."""
    choice, rows = choose(client, config, None), list[dict[str, Any]]()
    for entry in choice.entries():
        target = mcp_entries.target_of(entry, {})
        known = recognise(target.command, target.url)
        where = {"name": entry.name, "client": entry.location.client, "path": str(entry.location.path)}
        what = {"runs": redact(target.url or shlex.join(target.command)), "known_as": known and known.kind}
        rows.append(where | what | {"project": entry.project, "wrapped": bool(mcp_entries.proxied(entry.fields))})
    if json:
        terminal.print_json(rows)
    elif rows:
        cells = (
            [each["name"], each["client"] or "", "yes" if each["wrapped"] else "no", each["runs"]] for each in rows
        )
        terminal.table(cells, ["SERVER", "CLIENT", "WRAPPED", "RUNS"])
    else:
        say("No MCP server was found.")
    return choice.status


def _edit_all(
    verb: str,
    edit: Callable[[Wrapping, Entry], str | None],
    client: str | None,
    config: Path | None,
    names: list[str] | None,
    *,
    yes: bool,
    json: bool,
) -> tuple[list[_Report] | None, int]:
    """Return a report on each file, or None if the person declined, and the exit status."""
    home, choice, plans = Home.locate(), choose(client, config, names), list[tuple[Wrapping, _Report]]()
    if verb == "wrap" and not choice.entries():
        raise RemitError("No MCP server was found", "Name a client's config with --config FILE.")
    for file, entries in choice.files:
        wrapping, report = Wrapping(home, file), _Report(file.location.client, str(file.path))
        for entry in entries:
            before = file.text
            try:
                if reason := edit(wrapping, entry):
                    report.skipped[entry.name] = reason
            except RemitError as error:
                report.skipped[entry.name], choice.status = str(error).rstrip("."), 1
            report.servers += [entry.name] * (file.text != before)
        report.changed, report.diff = wrapping.has_changed, _diff(wrapping, entries)
        plans.append((wrapping, report))
    changed = [(wrapping, report) for wrapping, report in plans if report.changed]
    for _, report in () if json and (yes or not changed) else plans:
        terminal.show_diff(report.diff)
        for name, reason in report.skipped.items():
            say((f"{name} is left as it is: ", "yellow"), f"{reason}.")
    if changed and not terminal.agrees("Make this change?", yes=yes):
        return None, 1
    if changed and verb == "wrap":
        upkeep.set_up(home)
    for wrapping, report in changed:
        _save(home, verb, wrapping, report, quiet=json)
    if not (changed or json):
        say("Nothing needed changing.")
    return [report for _, report in plans], choice.status


def _save(home: Home, verb: str, wrapping: Wrapping, report: _Report, *, quiet: bool) -> None:
    report.backup = str(backup := wrapping.save())
    done = f"{verb.capitalize()}ped {', '.join(report.servers)} in {report.path}"
    # The way out must work even when the ledger does not.
    with contextlib.suppress(RemitError, OSError):
        upkeep.record_notice(home, verb, report.client or "mcp", done)
    if not quiet:
        say(f"{done}. The old file is kept as {backup.name}.")
        if verb == "wrap" and wrapping.config.location.project:
            say("It now names paths on this machine, so do not commit it.")


def _diff(wrapping: Wrapping, entries: list[Entry]) -> list[str]:
    """A variable or a header may hold a secret under any name."""
    config, targets = wrapping.config, [mcp_entries.target_of(entry, {}) for entry in entries]
    values = {value for each in targets for value in (*each.environment.values(), *each.headers.values())}
    secrets = sorted((each for each in values if len(each) >= _SHORTEST_SECRET), key=len, reverse=True)
    lines = diff_lines(config.original, config.content, str(config.path))
    for secret in secrets:
        lines = lines[:2] + [line.replace(secret, MASK) for line in lines[2:]]
    return list(map(redact, lines))
