"""`remit discover`."""

import os
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from remit.cli import terminal
from remit.cli.findings import show_findings
from remit.cli.terminal import Flag, Json, Piece, say
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.discovery import inventory
from remit.discovery.assets import Asset, Scope, Search
from remit.effects.repository import find_project

_SHOWN = 8


def discover(
    *folders: Annotated[Path, Parameter(name="DIR")],
    scan: Flag = False,
    show: str | None = None,
    everything: Annotated[bool, Parameter(name="--all", show_default=False)] = False,
    kubernetes: Flag = False,
    context: str | None = None,
    json: Json = False,
) -> None:
    """List your agents, Skills and MCP servers, and which are guarded. Nothing that is found is started or contacted.

    Parameters
    ----------
    folders
        More folders to look in.
    scan
        Also scan each Skill that is new or has changed.
    show
        Give the permission facts of what has this name or id.
    everything
        List every one, however many.
    kubernetes
        Also list the agents in the current cluster.
    context
        Another context of your kubeconfig.
    """
    scope = Scope(
        find_project(os.getcwd()), tuple(map(os.path.realpath, folders)), kubernetes or bool(context), context
    )
    progress = _Progress()
    try:
        assets = inventory.take(Home.locate(), Search(scope, os.environ, progress), scans=scan).assets
    finally:
        progress.end()
    chosen = [each for each in assets if show is None or show.lower() in (each.name.lower(), each.id)]
    if show and not chosen:
        raise RemitError(f"Nothing called {show} was found", "See `remit discover --all`.")
    if json:
        terminal.print_json(chosen)
    elif show:
        for asset in chosen:
            _show_one(asset, {each.id: each for each in assets})
    else:
        _show_all(assets, None if everything else _SHOWN)


class _Progress:
    """At a terminal it is one line that changes. Elsewhere it is a line for each 500 things."""

    def __init__(self) -> None:
        self._counts, self._due, self._is_terminal = Counter[str](), 0.0, sys.stderr.isatty()

    def __call__(self, what: str) -> None:
        self._counts[what] += 1
        count = self._counts[what]
        if self._is_terminal and time.monotonic() > self._due:
            self._due = time.monotonic() + 0.05
            print(f"\r\x1b[KLooking: {f'{count:,} ' * (count > 1)}{what}", end="", file=sys.stderr, flush=True)
        elif not self._is_terminal and count % 500 == 0:
            print(f"Looking: {count:,} {what}", file=sys.stderr, flush=True)

    def end(self) -> None:
        print("\r\x1b[K" * self._is_terminal, end="", file=sys.stderr, flush=True)


def _show_all(assets: list[Asset], most: int | None) -> None:
    children: dict[str, list[Asset]] = {}
    for asset in (each for each in assets if each.kind != "unreadable"):
        for owner in asset.used_by or [""]:
            children.setdefault(owner, []).append(asset)

    def rows(owner: str, depth: int) -> list[list[Piece]]:
        found: list[list[Piece]] = []
        counts, indent = Counter[str](), "  " * depth
        for each in children.get(owner, ()):
            counts[each.kind] += 1
            if most is None or counts[each.kind] <= most:
                name = (indent + each.name[:48], "bold" if not depth else "")
                found += [[name, (each.kind, "dim"), _guarded(each), (_where(each), "dim")], *rows(each.id, depth + 1)]
        more = ((kind, count - most) for kind, count in counts.items() if most and count > most)
        return found + [
            [(f"{indent}and {count:,} more", "dim"), (kind, "dim"), "", ("see --all", "dim")] for kind, count in more
        ]

    if children:
        terminal.table(rows("", 0), ["NAME", "KIND", "GUARDED", "WHERE"])
    else:
        say("No agents, Skills or MCP servers were found. To look in a folder: remit discover DIR")
    for asset in (each for each in assets if each.kind == "unreadable"):
        terminal.hanging(("Not read: ", "bold yellow"), f"{asset.details['problem']}.")
    if any(not finding.accepted for asset in assets for finding in asset.findings):
        say()
        show_findings(assets, most=most and 2 * most)
    if children:
        say(("For what one of them may do: remit discover --show NAME", "dim"))


def _show_one(asset: Asset, by_id: dict[str, Asset]) -> None:
    say((asset.name, "bold"), f"  {asset.kind}  ", (asset.id, "dim"))
    rows: list[list[Piece]] = [[("path", "dim"), asset.path], [("guarded", "dim"), _guarded(asset)]]
    rows += [[("used by", "dim"), f"{by_id[each].name} ({by_id[each].kind})"] for each in asset.used_by]
    rows += [
        [(key.replace("_", " "), "dim"), ", ".join(each) if isinstance(each, list) else str(each)]
        for key, each in asset.details.items()
        if each
    ]
    terminal.table(rows)
    say()
    for fact in asset.facts:
        terminal.hanging((f"{fact.state:<11}", "bold"), f"{fact.permission}  [{fact.evidence}]")
    show_findings([asset])
    say()


def _guarded(asset: Asset) -> Piece:
    return {True: ("yes", "green"), False: ("no", "yellow"), None: ("-", "dim")}[asset.guarded]


def _where(asset: Asset) -> str:
    home = os.path.expanduser("~")
    return asset.details.get("address") or (
        f"~{asset.path.removeprefix(home)}" if asset.path.startswith(f"{home}/") else asset.path
    )
