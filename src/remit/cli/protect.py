"""`remit protect` and `remit unprotect`."""

import contextlib
import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from remit.authority.terms import Profile, profile_text, with_mode
from remit.cli import terminal
from remit.cli.terminal import Json, Yes, say
from remit.core import limits, times
from remit.core.decisions import Mode
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.core.redaction import redact
from remit.effects.repository import find_project
from remit.gate import upkeep
from remit.gate.changes import Issue
from remit.gate.requests import Approvals
from remit.hosts import launcher
from remit.hosts.launcher import Answering
from remit.hosts.protection import Protection
from remit.hosts.registry import HOSTS, host_named
from remit.hosts.settings import SettingsFile
from remit.service import client

_INBOX_WAIT = 120


def protect(
    host: str | None = None,
    /,
    *,
    profile: Profile | None = None,
    mode: Mode | None = None,
    approvals: Approvals | None = None,
    wait: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=limits.WAIT_SECONDS))] = None,
    yes: Yes = False,
    json: Json = False,
) -> int:
    """Put remit's hooks into an agent host, for all of your projects.

    Parameters
    ----------
    host
        Which host. Leave it out for all that are found.
    profile
        Issue a new Grant from this profile. The first Grant is from `coding`.
    mode
        Enforce the Grant, only warn, or only record.
    approvals
        Where holds are answered: in the host's own prompt, or in `remit approvals`. A headless host uses the inbox.
    wait
        How many seconds a call waits in the inbox before it is denied. With --approvals inbox the default is 120.
    """
    home = Home.locate()
    hosts = [host_named(host)] if host else [each for each in HOSTS.values() if each.is_found(os.environ)]
    if not hosts:
        raise RemitError("No agent host was found", f"To set one up anyway, name it: `remit protect {min(HOSTS)}`.")
    launcher.refuse_throwaway_environment()
    protections = [Protection(home, host, os.environ) for host in hosts]
    for each in protections:
        each.answering = _answering(each.answering, approvals, wait)
    changes = [(each, each.with_hooks()) for each in protections]
    if not _agreed([settings for _, settings in changes], yes=yes, quiet=json):
        return 1

    upkeep.set_up(home)
    grant = ensure_grant(home, profile, mode)
    reports = []
    for protection, settings in changes:
        backup = protection.install(settings)
        if _differs(settings):
            upkeep.record_notice(home, "protect", protection.host.name, f"Put hooks in {settings.path}")
            client.stop(home)  # It learns which files to guard as it starts.
        protection.prove()
        status = protection.status(Path(find_project(os.getcwd())))
        reports.append(_report(protection, settings, backup) | {"grant": grant, "problems": status.problems})
        if not json:
            _say_saved(settings, backup)
            _say_protected(protection.host.title, status.problems)
    if json:
        terminal.print_json(reports)
    else:
        say(f"The Grant is {grant}. Start a new session, and see what it does with `remit audit list`.")
        if any(each.answering.approvals == "inbox" for each in protections):
            say("Held calls wait in the inbox. Answer them with `remit approvals watch`.")
    return 0


def unprotect(host: str | None = None, /, *, yes: Yes = False, json: Json = False) -> int:
    """Take remit's hooks out of an agent host. Receipts and Grants are kept.

    Parameters
    ----------
    host
        Which host. Leave it out for all of them.
    """
    home = Home.locate()
    protections = {name: Protection(home, each, os.environ) for name, each in HOSTS.items()}
    chosen = [protections[host_named(host).name]] if host else list(protections.values())
    changes = [(protection, protection.without_hooks()) for protection in chosen]
    if not _agreed([settings for _, settings in changes], yes=yes, quiet=json):
        return 1

    reports = []
    for protection, settings in changes:
        backup = protection.uninstall(settings)
        reports.append(_report(protection, settings, backup))
        if _differs(settings):
            # The way out must work even when the ledger does not.
            with contextlib.suppress(RemitError, OSError):
                upkeep.record_notice(home, "unprotect", protection.host.name, f"Took hooks out of {settings.path}")
        if not json:
            _say_saved(settings, backup)
            say(f"{protection.host.title} is {'no longer' if _differs(settings) else 'not'} protected.")
    if not any(protection.installed_in for protection in protections.values()):
        client.stop(home)
    if json:
        terminal.print_json(reports)
    return 0


def ensure_grant(home: Home, profile: Profile | None = None, mode: Mode | None = None) -> str:
    """Return the id of the Grant for every agent and project, issuing one if there is none or a change is asked."""
    grant = upkeep.read_authority(home).grant_of_scope(None, None)
    if grant and grant.has_expired(times.now()):
        grant = None
    origin = profile or (grant.origin if grant else "coding")
    terms = grant.terms if grant and not profile else profile_text(profile or "coding")
    terms = with_mode(terms, mode) if mode else terms
    return grant.id if grant and terms == grant.terms else client.apply(home, Issue(terms, origin))[0].id


def _answering(before: Answering, approvals: Approvals | None, wait: int | None) -> Answering:
    """What is not given stays as it was."""
    if approvals and approvals != before.approvals:
        before = Answering(approvals, _INBOX_WAIT if approvals == "inbox" else 0)
    return Answering(before.approvals, before.wait if wait is None else wait)


def _differs(settings: SettingsFile) -> bool:
    return settings.text != (settings.original or "")


def _diff(settings: SettingsFile) -> list[str]:
    return list(map(redact, terminal.diff_lines(settings.original or "", settings.text, str(settings.path))))


def _agreed(files: list[SettingsFile], *, yes: bool, quiet: bool) -> bool:
    changed = list(filter(_differs, files))
    for settings in () if quiet and yes else changed:
        terminal.show_diff(_diff(settings))
    if yes or not changed or terminal.confirm("Make this change?"):
        return True
    say("Nothing was changed.")
    return False


def _say_protected(title: str, problems: list[str]) -> None:
    if not problems:
        say((f"{title} is protected.", "bold green"), " Its hook refused a test call, as it should.")
        return
    say((f"The hook is installed and works, but {title} is not protected yet:", "bold yellow"))
    for problem in problems:
        say(f"  {problem}")


def _say_saved(settings: SettingsFile, backup: Path | None) -> None:
    if backup:
        say(f"Changed {settings.path}. The old file is kept as {backup.name}.")


def _report(protection: Protection, settings: SettingsFile, backup: Path | None) -> dict[str, object]:
    return {
        "host": protection.host.name,
        "settings": str(settings.path),
        "changed": _differs(settings),
        "backup": backup and str(backup),
        "diff": _diff(settings),
    }
