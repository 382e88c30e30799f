"""`remit findings`."""

import os
from typing import get_args

import msgspec
from cyclopts import App
from msgspec.structs import replace

from remit.authority.records import Acceptance
from remit.cli import records, terminal
from remit.cli.terminal import Json, say
from remit.core import times
from remit.core.home import Home
from remit.discovery import inventory
from remit.discovery.assets import Asset, Search, Severity
from remit.gate.changes import AcceptFinding

app = App(name="findings", help="List and accept what discovery and scans have found.")

_STYLES = {"high": "bold red", "medium": "yellow", "low": "dim"}


@app.command(name="list")
def list_findings(*, json: Json = False) -> None:
    """Look again where `remit discover` last looked, except in a cluster, and list the findings."""
    home = Home.locate()
    assets = inventory.take(home, Search(replace(inventory.load(home).scope, kubernetes=False), os.environ)).assets
    found = [(asset, finding) for asset in assets for finding in asset.findings]
    if json:
        terminal.print_json(
            [
                msgspec.to_builtins(each) | {"asset": asset.id, "name": asset.name, "path": asset.path}
                for asset, each in found
            ]
        )
    elif all(each.accepted for _, each in found):
        say("There are no open findings.")
    else:
        show_findings(assets)


@app.command
def accept(name: records.Id, /, *, reason: str, expires: str = "90d", json: Json = False) -> None:
    """Let one finding stand. That ends when it expires, or when what it is about changes.

    Parameters
    ----------
    name
        Its id, from `remit skills scan` or `remit discover`.
    reason
        Why, for the record.
    expires
        For how long.
    """
    [record] = records.sign(AcceptFinding(name, reason, times.after(expires)))
    terminal.print_json(record) if json else say(
        f"Any finding with the id {name} is accepted until {records.expiry(record)}."
    )


@app.command
def revoke(name: records.Id, /, *, json: Json = False) -> None:
    """End an acceptance, by its own id or its finding's."""
    ids = [each.id for each in records.listed(Acceptance, everything=False) if each.finding == name.lower()]
    for each in ids or [name]:
        records.revoker("an acceptance", Acceptance)(each, json=json)


@app.command
def accepted(*, everything: records.All = False, json: Json = False) -> None:
    """List the acceptances."""
    listed = records.listed(Acceptance, everything=everything)
    records.show_list(listed, lambda each: f"{each.finding}: {each.reason}", "No finding has been accepted.", json=json)


def show_findings(assets: list[Asset], most: int | None = None) -> None:
    found = [(asset, each) for asset in assets for each in asset.findings if not each.accepted]
    found.sort(key=lambda pair: get_args(Severity).index(pair[1].severity))
    for asset, each in found[:most]:
        terminal.hanging(
            (f"{each.severity:<8}", _STYLES[each.severity]), f"{asset.name}: {each.reason}. {each.remedy} [{each.id}]"
        )
    if most and len(found) > most:
        say((f"And {len(found) - most:,} more: see `remit findings list`.", "dim"))
