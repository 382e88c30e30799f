"""`remit protect` and `remit unprotect`."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from remit.authority.terms import Profile, profile_text, with_mode
from remit.cli import records, terminal
from remit.cli.mcp_contracts import offer_for_hosts
from remit.cli.terminal import Flag, Json, Yes, say
from remit.core import limits, times
from remit.core.decisions import Mode
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.core.redaction import redact
from remit.gate import upkeep
from remit.gate.changes import Issue
from remit.gate.requests import Approvals
from remit.hosts import launcher
from remit.hosts.files import ConfigFile
from remit.hosts.launcher import Answering
from remit.hosts.protection import Protection
from remit.hosts.registry import HOSTS, host_named
from remit.service import client

_INBOX_WAIT = 120


@dataclass
class _Change:
    """One host's part of the work. A host whose files cannot be read does not stop the others."""

    protection: Protection
    files: list[ConfigFile] = field(default_factory=list)
    backups: list[Path] = field(default_factory=list)
    error: RemitError | None = None

    @property
    def changed(self) -> list[ConfigFile]:
        return [file for file in self.files if file.differs]


def protect(
    host: str | None = None,
    /,
    *,
    profile: Profile | None = None,
    mode: Mode | None = None,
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
        if profile or mode or approvals or wait is not None:
            raise UsageError("--check changes nothing", "Leave out the other options.")
        return _check([each for each in protections if host or is_protected(each)], json=json)
    protections = [each for each in protections if host or each.host.is_found(os.environ)]
    if not protections:
        raise RemitError("No agent host was found", f"To set one up anyway, name it: `remit protect {min(HOSTS)}`.")
    launcher.refuse_throwaway_environment()
    for each in protections:
        each.answering = _answering(each.answering, approvals, wait)
    changes = _plan(protections, Protection.with_hooks)
    if not _agreed(changes, yes=yes, quiet=json):
        return 1

    upkeep.set_up(home)
    grant = ensure_grant(home, profile, mode)
    for change in (change for change in changes if not change.error):
        change.backups = change.protection.install(change.files)
        if change.changed:
            where = change.protection.settings_path
            upkeep.record_notice(home, "protect", change.protection.host.name, f"Put hooks in {where}")
    if any(change.changed for change in changes):
        client.stop(home)  # It learns which files to guard as it starts.
    reports = [_report(change) | {"grant": grant} | _prove(change, quiet=json) for change in changes]
    for report in reports:
        report["contracts"] = offer_for_hosts(home, [report["host"]], yes=yes, quiet=json)
    if json:
        terminal.print_json(reports)
    else:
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
    changes = _plan(_protections(host), Protection.without_hooks)
    changes = [each for each in changes if host or each.changed or each.protection.installed_in]
    if not _agreed(changes, yes=yes, quiet=json):
        return 1

    for change in changes:
        protection = change.protection
        if not change.error:
            change.backups = protection.uninstall(change.files)
        if change.changed:
            # The way out must work even when the ledger does not.
            with contextlib.suppress(RemitError, OSError):
                upkeep.record_notice(
                    home, "unprotect", protection.host.name, f"Took hooks out of {protection.settings_path}"
                )
        if not json:
            _say_saved(change)
            state = "no longer protected" if change.changed else "not protected"
            state = (
                "still protected by remit's plugin. Uninstall that in the host" if is_protected(protection) else state
            )
            say(f"{protection.host.title}: {change.error}" if change.error else f"{protection.host.title} is {state}.")
    if not any(each.installed_in for each in _protections(None)):
        client.stop(home)
    if json:
        terminal.print_json([_report(change) for change in changes])
    elif not changes:
        say("Your agents are not protected, so there is nothing to take out.")
    return int(any(change.error for change in changes))


def ensure_grant(home: Home, profile: Profile | None = None, mode: Mode | None = None) -> str:
    """Return the id of the Grant for every agent and project, issuing one if there is none or a change is asked."""
    grant = upkeep.read_authority(home).grant_of_scope(None, None)
    if grant and grant.has_expired(times.now()):
        grant = None
    origin = profile or (grant.origin if grant else "coding")
    terms = grant.terms if grant and not profile else profile_text(profile or "coding")
    terms = with_mode(terms, mode) if mode else terms
    return grant.id if grant and terms == grant.terms else client.apply(home, Issue(terms, origin))[0].id


def is_protected(protection: Protection) -> bool:
    return bool(protection.installed_in) or protection.status(Path(records.project_of())).configured


def _protections(host: str | None) -> list[Protection]:
    return [Protection(Home.locate(), each, os.environ) for each in ([host_named(host)] if host else HOSTS.values())]


def _answering(before: Answering, approvals: Approvals | None, wait: int | None) -> Answering:
    """What is not given stays as it was."""
    if approvals and approvals != before.approvals:
        before = Answering(approvals, _INBOX_WAIT if approvals == "inbox" else 0)
    return Answering(before.approvals, before.wait if wait is None else wait)


def _plan(protections: list[Protection], edit: Callable[[Protection], list[ConfigFile]]) -> list[_Change]:
    changes = []
    for protection in protections:
        try:
            changes.append(_Change(protection, edit(protection)))
        except RemitError as error:
            if len(protections) == 1:
                raise
            changes.append(_Change(protection, error=error))
    return changes


def _diff(file: ConfigFile) -> list[str]:
    if file.is_remits:
        return [f"{'+++' if file.text else '---'} {file.path} (remit's plugin)"]
    return list(map(redact, terminal.diff_lines(file.original or "", file.text, str(file.path))))


def _agreed(changes: list[_Change], *, yes: bool, quiet: bool) -> bool:
    changed = [file for change in changes for file in change.changed]
    for file in () if quiet and yes else changed:
        terminal.show_diff(_diff(file))
    if yes or not changed or terminal.confirm("Make this change?"):
        return True
    say("Nothing was changed.")
    return False


def _check(protections: list[Protection], *, json: bool) -> int:
    if not protections:
        raise RemitError("No host is protected", "Run `remit protect`.")
    reports = [{"host": each.host.name} | _prove(_Change(each), quiet=json) for each in protections]
    if json:
        terminal.print_json(reports)
    return int(any(report["problems"] for report in reports))


def _prove(change: _Change, *, quiet: bool) -> dict[str, Any]:
    protection, failure = change.protection, change.error
    status = protection.status(Path(records.project_of()))
    if failure is None and not status.configured and not status.problems:
        failure = RemitError("It has no hook of remit's", f"Run `remit protect {protection.host.name}`.")
    try:
        if failure is None:
            protection.prove()
    except RemitError as error:
        failure = error
    problems, title = (
        list(dict.fromkeys([*([str(failure)] if failure else []), *status.problems])),
        protection.host.title,
    )
    if not quiet:
        _say_saved(change)
        if failure:
            say((f"{title} is not protected:", "bold red"))
        elif problems:
            say((f"The hook is installed and works, but {title} is not protected yet:", "bold yellow"))
        else:
            say((f"{title} is protected.", "bold green"), " Its hook refused a test call, as it should.")
        for line in problems or [f"It lets past: {'; '.join(status.lets_past)}."]:
            terminal.hanging("  ", (line, "" if problems else "dim"))
    return {"shown_to_block": failure is None, "problems": problems}


def _say_saved(change: _Change) -> None:
    for backup in change.backups:
        say(f"The old file is kept as {backup}.")


def _report(change: _Change) -> dict[str, Any]:
    return {
        "host": change.protection.host.name,
        "settings": str(change.protection.settings_path),
        "changed": bool(change.changed),
        "backups": list(map(str, change.backups)),
        "diff": [line for file in change.changed for line in _diff(file)],
        "problems": [str(change.error)] if change.error else [],
    }
