"""The steps of protecting and unprotecting hosts, for the command line and the console."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from remit.authority.terms import Profile, profile_text, with_mode
from remit.core import times
from remit.core.decisions import Mode
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.core.redaction import redact
from remit.core.text import diff_lines
from remit.gate import upkeep
from remit.gate.changes import Issue, Sign
from remit.gate.membership import has_joined
from remit.gate.requests import Approvals
from remit.hosts.files import ConfigFile
from remit.hosts.launcher import Answering
from remit.hosts.protection import Protection
from remit.hosts.registry import HOSTS
from remit.service import client, syncer

_INBOX_WAIT = 120


@dataclass
class Plan:
    """One host's part of the work. A host whose files cannot be read does not stop the others."""

    protection: Protection
    files: list[ConfigFile] = field(default_factory=list)
    backups: list[Path] = field(default_factory=list)
    error: RemitError | None = None

    @property
    def changed(self) -> list[ConfigFile]:
        return [file for file in self.files if file.differs]

    @property
    def diff(self) -> list[str]:
        return [line for file in self.changed for line in _diff(file)]


class Proof(Struct):
    shown_to_block: bool
    problems: list[str]


def every_host(home: Home, environment: Mapping[str, str]) -> list[Protection]:
    return [Protection(home, host, environment) for host in HOSTS.values()]


def is_protected(protection: Protection, project: str) -> bool:
    return bool(protection.installed_in) or protection.status(Path(project)).configured


def answering(before: Answering, approvals: Approvals | None, wait: int | None) -> Answering:
    """What is not given stays as it was."""
    if approvals and approvals != before.approvals:
        before = Answering(approvals, _INBOX_WAIT if approvals == "inbox" else 0)
    return Answering(before.approvals, before.wait if wait is None else wait)


def plan(protections: list[Protection], edit: Callable[[Protection], list[ConfigFile]]) -> list[Plan]:
    plans = []
    for protection in protections:
        try:
            plans.append(Plan(protection, edit(protection)))
        except RemitError as error:
            if len(protections) == 1:
                raise
            plans.append(Plan(protection, error=error))
    return plans


def ensure_grant(home: Home, sign: Sign, profile: Profile | None = None, mode: Mode | None = None) -> str:
    """Return the id of the Grant for every agent and project, issuing one if there is none or a change is asked."""
    grant = upkeep.read_authority(home).grant_of_scope(None, None)
    if grant and grant.has_expired(times.now()):
        grant = None
    origin = profile or (grant.origin if grant else "coding")
    terms = grant.terms if grant and not profile else profile_text(profile or "coding")
    terms = with_mode(terms, mode) if mode else terms
    return grant.id if grant and terms == grant.terms else sign(Issue(terms, origin))[0].id


def install(home: Home, plans: list[Plan], channel: str) -> None:
    for each in (each for each in plans if not each.error):
        each.backups = each.protection.install(each.files)
        if each.changed:
            reason = f"Put hooks in {each.protection.settings_path}"
            upkeep.record_notice(home, "protect", each.protection.host.name, reason, channel)
    if any(each.changed for each in plans):
        client.stop(home)  # It learns which files to guard as it starts.


def uninstall(home: Home, plans: list[Plan], channel: str) -> None:
    for each in (each for each in plans if not each.error):
        each.backups = each.protection.uninstall(each.files)
        if each.changed:
            # The way out must work even when the ledger does not.
            with contextlib.suppress(RemitError, OSError):
                reason = f"Took hooks out of {each.protection.settings_path}"
                upkeep.record_notice(home, "unprotect", each.protection.host.name, reason, channel)
    if any(each.changed for each in plans):
        syncer.report_now(home)
    if not (has_joined(home) or any(each.installed_in for each in every_host(home, {}))):
        client.stop(home)


def prove(protection: Protection, project: str, failure: RemitError | None = None) -> Proof:
    """Send a call that must be refused through the hook, unless there has been a `failure` already."""
    status = protection.status(Path(project))
    if failure is None and not status.configured and not status.problems:
        failure = RemitError("It has no hook of remit's", f"Run `remit protect {protection.host.name}`.")
    try:
        if failure is None:
            protection.prove()
    except RemitError as error:
        failure = error
    return Proof(failure is None, list(dict.fromkeys([*([str(failure)] if failure else []), *status.problems])))


def _diff(file: ConfigFile) -> list[str]:
    if file.is_remits:
        return [f"{'+++' if file.text else '---'} {file.path} (remit's plugin)"]
    return list(map(redact, diff_lines(file.original or "", file.text, str(file.path))))
