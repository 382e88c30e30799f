"""`remit protect` and `remit unprotect`."""

import os
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from remit.authority.records import Grant
from remit.authority.terms import Profile, parse_terms
from remit.cli import records, terminal
from remit.cli.mcp_contracts import offer_for_hosts
from remit.cli.terminal import Flag, Json, Yes, say
from remit.core import limits
from remit.core.decisions import Mode
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.gate import upkeep
from remit.gate.requests import Approvals
from remit.hosts import launcher
from remit.hosts.protection import Protection
from remit.hosts.registry import HOSTS, host_named
from remit.lifecycle import protecting
from remit.lifecycle.protecting import Plan

_WHAT_HOOKS_DO = "With these hooks, ordinary work passes and risky calls wait for you. `remit unprotect` undoes it."


def protect(
    host: str | None = None,
    /,
    *,
    profile: Profile | None = None,
    mode: records.ModeChoice = None,
    approvals: Approvals | None = None,
    wait: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=limits.WAIT_SECONDS))] = None,
    check: Flag = False,
    yes: Yes = False,
    json: Json = False,
) -> int:
    """Put remit's hooks into agent hosts, for all of your projects.

    Parameters
    ----------
    host
        claude-code, gemini-cli, codex, hermes, openclaw, codebuddy or workbuddy. Leave it out for all that are found.
    profile
        Issue a new Grant from this profile. The first Grant is from `coding`.
    mode
        Enforce the Grant, only warn, or only record.
    approvals
        Where holds are answered: in the host's own prompt if it can ask safely, or in `remit approvals`.
    wait
        How many seconds a call waits in the inbox before it is denied. With --approvals inbox the default is 120.
    check
        Change nothing. Send a call that must be refused through each installed hook.
    """
    home = Home.locate()
    protections = _protections(host)
    if check:
        project = records.project_of()
        if profile or mode or approvals or wait is not None:
            raise UsageError("--check changes nothing", "Leave out the other options.")
        return _check([each for each in protections if host or protecting.is_protected(each, project)], json=json)
    protections = [each for each in protections if host or each.host.is_found(os.environ)]
    if not protections:
        raise RemitError("No agent host was found", f"To set one up anyway, name it: `remit protect {min(HOSTS)}`.")
    launcher.refuse_throwaway_environment()
    for each in protections:
        each.answering = protecting.answering(each.answering, approvals, wait)
    changes = protecting.plan(protections, Protection.with_hooks)
    if not _agreed(changes, _WHAT_HOOKS_DO, yes=yes, quiet=json):
        return 1

    upkeep.set_up(home)
    grant = protecting.ensure_grant(home, records.sign, profile, mode)
    protecting.install(home, changes, "command-line")
    reports = [_report(change) | {"grant": grant} | _prove(change, quiet=json) for change in changes]
    for report in reports:
        report["contracts"] = offer_for_hosts(home, [report["host"]], yes=yes, quiet=json)
    if json:
        terminal.print_json(reports)
    else:
        if (lenient := parse_terms(records.find(grant, Grant, "a Grant").terms).mode) is not Mode.BLOCK:
            say((f"It is in {lenient} mode, so only tampering is stopped. To enforce it: --mode block", "yellow"))
        say(f"The Grant is {grant}. Start a new session, and see what it does with `remit audit list`.")
        if inbox := [
            each.host.title for each in protections if each.answering.approvals == "inbox" or not each.host.can_ask
        ]:
            say(f"Held calls from {', '.join(inbox)} go to the inbox. Answer them with `remit approvals watch`.")
    return int(not all(report["shown_to_block"] for report in reports))


def unprotect(host: str | None = None, /, *, yes: Yes = False, json: Json = False) -> int:
    """Take remit's hooks out of agent hosts. Receipts and Grants are kept.

    Parameters
    ----------
    host
        Which host. Leave it out for all of them.
    """
    home = Home.locate()
    changes = protecting.plan(_protections(host), Protection.without_hooks)
    changes = [each for each in changes if host or each.changed or each.protection.installed_in]
    if not _agreed(changes, "Calls will no longer be checked.", yes=yes, quiet=json):
        return 1

    protecting.uninstall(home, changes, "command-line")
    for change in () if json else changes:
        _say_saved(change)
        title, state = change.protection.host.title, "no longer protected" if change.changed else "not protected"
        if change.protection.has_managed_hook:
            state = "still protected by its managed settings. Root can end that: remit fleet managed --uninstall"
        elif change.protection.status(Path(records.project_of())).configured:
            state = "still protected by remit's plugin. Uninstall that in the host"
        say(f"{title}: {change.error}" if change.error else f"{title} is {state}.")
    if json:
        terminal.print_json([_report(change) for change in changes])
    elif not changes:
        say("Your agents are not protected, so there is nothing to take out.")
    return int(any(change.error for change in changes))


def _protections(host: str | None) -> list[Protection]:
    return [Protection(Home.locate(), each, os.environ) for each in ([host_named(host)] if host else HOSTS.values())]


def _agreed(changes: list[Plan], outcome: str, *, yes: bool, quiet: bool) -> bool:
    changed = [file for change in changes for file in change.changed]
    for change in () if quiet and yes else changes:
        terminal.show_diff(change.diff)
    if changed and not yes:
        say(outcome)
    return not changed or terminal.agrees("Make this change?", yes=yes)


def _check(protections: list[Protection], *, json: bool) -> int:
    if not protections:
        raise RemitError("No host is protected", "Run `remit protect`.")
    reports = [{"host": each.host.name} | _prove(Plan(each), quiet=json) for each in protections]
    if json:
        terminal.print_json(reports)
    return int(any(report["problems"] for report in reports))


def _prove(change: Plan, *, quiet: bool) -> dict[str, Any]:
    host = change.protection.host
    proof = protecting.prove(change.protection, records.project_of(), change.error)
    if not quiet:
        _say_saved(change)
        if not proof.shown_to_block:
            say((f"{host.title} is not protected:", "bold red"))
        elif proof.problems:
            say((f"The hook is installed and works, but {host.title} is not protected yet:", "bold yellow"))
        else:
            say((f"{host.title} is protected.", "bold green"), " Its hook refused a test call, as it should.")
        for line in proof.problems or [f"It lets past: {'; '.join(host.lets_past)}."]:
            terminal.hanging("  ", (line, "" if proof.problems else "dim"))
    return {"shown_to_block": proof.shown_to_block, "problems": proof.problems}


def _say_saved(change: Plan) -> None:
    for backup in change.backups:
        say(f"The old file is kept as {backup}.")


def _report(change: Plan) -> dict[str, Any]:
    return {
        "host": change.protection.host.name,
        "settings": str(change.protection.settings_path),
        "changed": bool(change.changed),
        "backups": list(map(str, change.backups)),
        "diff": change.diff,
        "problems": [str(change.error)] if change.error else [],
    }
