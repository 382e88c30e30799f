"""Adds what remit itself knows about each asset: whether it is guarded, its permission facts, and findings."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from remit.authority.store import Authority
from remit.authority.terms import parse_terms
from remit.core import limits, times
from remit.core.effects import FILE_KINDS, Effect, Kind
from remit.core.errors import REPAIR
from remit.core.home import Home
from remit.discovery.assets import Asset, Search
from remit.gate import upkeep
from remit.gate.requests import CHECK_SESSION
from remit.hosts.protection import Protection
from remit.hosts.registry import HOSTS
from remit.ledger.receipts import Receipt
from remit.mcp.names import server_name

_OBSERVED = 40


def assess_hosts(search: Search, home: Home, authority: Authority) -> None:
    for asset in search.of_kind("host", "profile"):
        host = HOSTS[asset.details.get("host", asset.name)]
        is_moved = asset.kind == "profile" and host.name != "codex"
        environment = {**search.environment, host.folder_variable: asset.path} if is_moved else search.environment
        with search.reading(host.name, asset.path):
            _assess_host(search, asset, Protection(home, host, environment), authority)


def _assess_host(search: Search, asset: Asset, protection: Protection, authority: Authority) -> None:
    host, status = protection.host, protection.status(Path("/"))
    grant = authority.grant_for(host.name, "")
    is_enforced = not authority.pauses(times.now()) and (grant is None or parse_terms(grant.terms).mode == "block")
    off = protection.off_switches(Path("/")) if status.configured else []
    asset.guarded = status.configured and status.trusted is not False and not off
    asset.details |= {"last_called": status.last_called, "shown_to_block": status.shown_to_block}
    if not status.configured and status.settings in protection.installed_in:
        asset.flag("vanished-hook", "high", f"remit's hooks have gone from {status.settings}", REPAIR)
    elif not status.configured and (asset.kind == "host" or host.name != "codex"):
        moved = f"{host.folder_variable}={asset.path} " * (asset.kind == "profile")
        asset.flag(
            "unguarded-host", "medium", f"{host.title} is not guarded", f"Run `{moved}remit protect {host.name}`."
        )
    elif status.configured and not asset.guarded:
        asset.flag("hooks-off", "high", f"{host.title} does not run remit's hooks", "See `remit status`.")
    elif asset.guarded and not is_enforced:
        asset.flag("not-enforced", "low", "remit is paused, or not in block mode", "See `remit status`.")
    # Only a Grant that was read back, behind a hook that was seen to block, is effective.
    if asset.guarded and is_enforced and grant and not grant.has_expired(times.now()):
        proof = status.shown_to_block if asset.kind == "host" else None
        evidence = f"the Grant {grant.id}" + (f"; the hook blocked a call at {times.local(proof)}" if proof else "")
        asset.note("effective" if proof else "declared", f"what the Grant from {grant.origin} allows", evidence)
    for project in (each for each in search.of_kind("project") if asset.id in each.used_by):
        problems = protection.off_switches(Path(project.path)) if asset.guarded else []
        project.guarded = bool(asset.guarded and not problems and project.guarded is not False)
        for problem in problems:
            project.flag("hooks-off", "high", problem.rstrip("."), "See `remit status` there.")


def assess_others(search: Search) -> None:
    """What a host uses is guarded if every host that uses it is, since its calls go through their hooks."""
    for asset in (*search.of_kind("role"), *search.of_kind("skill", "mcp-server")):
        owners = [search.assets[each].guarded for each in asset.used_by]
        if owners and not asset.guarded and None not in owners:
            asset.guarded = all(owners)
        if asset.kind == "mcp-server" and not asset.guarded and not owners:
            asset.flag("unguarded-server", "low", "Its calls do not go through the gate", "Run `remit mcp wrap`.")
    for asset in search.of_kind("container", "pod"):
        if asset.details.get("privileged"):
            asset.flag(
                "privileged", "high", "It runs privileged, with the run of its machine", "Take that setting away."
            )


def observe(search: Search, home: Home) -> None:
    """Note what the latest receipts show each host, Skill and server being allowed to do."""
    hosts = {each.name: each for each in search.of_kind("host")}
    skills = {each.details["grant"]: each for each in search.of_kind("skill") if "grant" in each.details}
    servers = {server_name(each.name[: limits.MCP_SERVER_CHARS] or "_"): each for each in search.of_kind("mcp-server")}
    seen: dict[str, set[str]] = {}
    for receipt in _allowed(home):
        tool = (receipt.tool or "").split("__")
        subjects = [(hosts.get(receipt.agent or ""), ""), (servers.get(tool[1]) if len(tool) > 2 else None, "")]
        subjects += [
            (skills.get(use.grant), f", in a session that used it ({use.attribution})") for use in receipt.skills
        ]
        for asset, how in ((asset, how) for asset, how in subjects if asset):
            for permission in filter(None, map(_permission, receipt.effects)):
                if permission not in (known := seen.setdefault(asset.id, set())) and len(known) < _OBSERVED:
                    known.add(permission)
                    asset.note("observed", permission, f"receipt {receipt.id}{how}")


def _allowed(home: Home) -> Iterator[Receipt]:
    with upkeep.open_ledger(home) as ledger:
        latest = islice(ledger.newest_first(), limits.DISCOVERY_RECEIPTS)
        yield from (
            each for each in latest if each.kind == "decision" and each.lets_it_run and each.session != CHECK_SESSION
        )


def _permission(effect: Effect) -> str | None:
    if effect.kind in FILE_KINDS:
        return f"{effect.kind} ({effect.place})"
    if effect.kind is Kind.EXEC:
        return f"run {os.path.basename(effect.target.partition(' ')[0])}"
    verb = {Kind.TOOL: "tool", Kind.REQUEST: "fetch", Kind.SEND: "send"}.get(effect.kind, effect.kind.value)
    return None if effect.kind is Kind.UNKNOWN else f"{verb} {effect.target}"
