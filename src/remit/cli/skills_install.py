"""`remit skills add`, `update` and `remove`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter

from remit.authority.terms import parse_terms
from remit.cli import records, skills_scan, terminal
from remit.cli.terminal import Flag, Json, Yes, say
from remit.core import limits
from remit.core.errors import RemitError
from remit.core.files import read_text
from remit.core.home import Home
from remit.core.text import visible
from remit.hosts.registry import host_named
from remit.skills import installed, installing, permissions, sources
from remit.skills.installing import Staged, Step
from remit.skills.scanner.findings import Admission

_DIFF_LINES = 400
_ACCEPT = "If a finding is wrong, accept it with `remit findings accept ID --reason WHY`, and try again."


def add(
    source: str,
    /,
    *,
    host: list[str] | None = None,
    skill: str | None = None,
    ref: str | None = None,
    project: Flag = False,
    grant: Path | None = None,
    key: str | None = None,
    allow_private: Flag = False,
    wider: Flag = False,
    yes: Yes = False,
    json: Json = False,
) -> int:
    """Scan a Skill, show what it may do, and install it with a Grant for its digest.

    Parameters
    ----------
    source
        A folder, a ZIP file, the HTTPS address of a ZIP, or a git URL. One that a host has already stays where it is.
    host
        Which host to install it for. The default is all that are found.
    skill
        Which Skill, where the source has several: its folder's name or path.
    ref
        The git branch, tag or commit.
    project
        Install it for this project alone.
    grant
        A file of terms to use in place of the draft.
    key
        Require a signature by this domain or public key, now and at each update.
    allow_private
        Let the source be on a private network.
    wider
        With --yes, agree to a new version that may do more.
    """
    hosts, authority = list(map(host_named, host or ())), records.authority()
    origin = sources.parse(source, ref=ref, skill=skill, is_private=allow_private)
    with installing.stage(origin, authority, os.path.abspath(key) if key and os.path.exists(key) else key) as staged:
        steps = installing.steps_to_add(staged, hosts, authority, os.environ, records.project_of(), in_project=project)
        return _carry_out(staged, steps, grant, wider=wider, yes=yes, json=json)


def update(
    name: str,
    /,
    *,
    source: Annotated[str | None, Parameter(name="--from")] = None,
    skill: str | None = None,
    ref: str | None = None,
    host: str | None = None,
    grant: Path | None = None,
    allow_private: Flag = False,
    wider: Flag = False,
    yes: Yes = False,
    json: Json = False,
) -> int:
    """Fetch a Skill again, show how its content and permissions differ, and sign a fresh Grant.

    Parameters
    ----------
    name
        The Skill, from `remit skills list`.
    source
        Another source. To approve your own edits, give the installed folder.
    skill
        Which Skill, where that source has several.
    ref
        Another git branch, tag or commit.
    host
        Only this host's copy.
    grant
        A file of terms to use in place of the draft.
    allow_private
        Let the source be on a private network.
    wider
        With --yes, agree to a version that may do more.
    """
    authority, status = records.authority(), 0
    copies = installed.named(authority, name, host and host_named(host).name)
    # Approving the edits to one copy leaves the others, and their source, as they are.
    copies = [each for each in copies if source and os.path.realpath(source) == each.folder] or copies
    for stored in dict.fromkeys(each.record.source for each in copies):
        is_private = allow_private or (stored.is_private and source is None)
        origin = msgspec.structs.replace(stored, ref=ref or stored.ref, is_private=is_private)
        if source:
            origin = sources.parse(source, ref=ref, skill=skill, is_private=is_private)
        same = [each for each in copies if each.record.source == stored]
        with installing.stage(
            origin, authority, next((each.record.signer[0] for each in same if each.record.signer), None)
        ) as staged:
            steps = [installing.step_to_update(staged, each) for each in same]
            status |= _carry_out(staged, steps, grant, wider=wider, yes=yes, json=json)
    return status


def remove(name: str, /, *, host: str | None = None, yes: Yes = False, json: Json = False) -> int:
    """Take a Skill away, and revoke its Grant. A copy that cannot be fetched again is set aside.

    Parameters
    ----------
    name
        The Skill, from `remit skills list`.
    host
        Only this host's copy.
    """
    copies = installed.named(records.authority(), name, host and host_named(host).name)
    if not terminal.agrees(f"Remove {visible(', '.join(each.folder for each in copies))}?", yes=yes):
        return 1
    asides = {each.folder: installing.remove(Home.locate(), each, records.sign) for each in copies}
    if json:
        terminal.print_json([{"path": path, "set_aside": aside and str(aside)} for path, aside in asides.items()])
    for path, aside in () if json else asides.items():
        say(f"Removed {path}." + (f" A copy is in {aside}." if aside else ""))
    return 0


def _carry_out(staged: Staged, steps: list[Step], grant: Path | None, *, wider: bool, yes: bool, json: bool) -> int:
    if grant:
        terms = read_text(grant, limits.DOCUMENT_BYTES)
        parse_terms(terms, str(grant))
        steps = [replace(step, terms=terms) for step in steps]
    scan, due = staged.scan, [step for step in steps if not installing.is_current(staged, step)]
    widened = installing.wider(staged, due)
    if due:
        _show(staged, due, widened)
        if scan.verdict is Admission.QUARANTINE:
            raise RemitError(f"{scan.name} is quarantined, and was not installed", _ACCEPT)
        if yes and scan.verdict is Admission.REVIEW:
            raise RemitError(f"{scan.name} needs review, which --yes does not give", f"Leave out --yes. {_ACCEPT}")
        if yes and widened and not wider:
            raise RemitError(
                "The new version may do more than the old one, so nothing was changed", "Pass --wider to agree to that."
            )
        if not terminal.agrees("Install it" + (" with wider permissions?" if widened else "?"), yes=yes):
            return 1
    asides = installing.install(Home.locate(), staged, steps, records.sign)
    if json:
        paths = {"installed": [step.folder for step in due], "set_aside": list(map(str, asides))}
        terminal.print_ascii_json(msgspec.to_builtins(scan) | paths | {"wider": widened})
    else:
        say(f"Installed {scan.name}, pinned to {str(scan.digest)[:19]}." if due else f"{scan.name} is up to date.")
        for aside in asides:
            say(f"The copy that was there had edits, and is now in {aside}.")
    return 0


def _show(staged: Staged, steps: list[Step], widened: list[str]) -> None:
    earlier = next((step.earlier for step in steps if step.earlier), None)
    skills_scan.show(staged.scan, with_permissions=earlier is None)
    if earlier:
        lines = 0
        for change in installed.changes(earlier.record.files, staged.files):
            say((f"{change.how} {change.path}", "bold"))
            difference = installing.text_difference(staged, earlier, change.path)[2:]
            terminal.show_diff(difference[: max(0, _DIFF_LINES - lines)])
            lines += len(difference)
        if lines > _DIFF_LINES:
            say((f"{lines - _DIFF_LINES:,} more lines differ.", "yellow"))
        if earlier.state == "changed" and earlier.folder != staged.source.location:
            say((f"{earlier.folder} has been edited. To keep the edits, pass it as --from.", "yellow"))
        narrowed = permissions.difference(earlier.record.permissions, staged.scan.permissions).narrower
        for title, listed, style in (("Wider", widened, "bold yellow"), ("Narrower", narrowed, "green")):
            if listed:
                say((f"{title}:", style))
                skills_scan.show_permissions(listed, style, len(listed))
        if not (widened or narrowed):
            say("The scan finds the same permissions as before.")
        if not installing.is_drafted(earlier) and all(step.terms == earlier.grant.terms for step in steps):
            say("The fresh Grant keeps the terms that you wrote.")
    if staged.signer:
        say((f"  Signed by {staged.signer[0]}", "green"))
    for step in steps:
        say((f"  For {step.host}, in ", "dim"), step.folder)
