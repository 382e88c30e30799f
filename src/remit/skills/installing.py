"""Stages a Skill, works out what installing it would change, and does it.

For each host the new Grant is signed, the folder is swapped, and then the old Grant is revoked. Each Grant is for one
digest, so wherever this is cut short, the host has a whole version and the Grant for it.
"""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from remit.authority.folders import present_digest
from remit.authority.records import Installed, SkillSource
from remit.authority.store import Authority
from remit.core import limits
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.home import Home
from remit.core.text import diff_lines
from remit.effects.scene import is_within
from remit.gate import upkeep
from remit.gate.changes import Issue, Revoke, Sign
from remit.hosts.host import Host
from remit.hosts.registry import HOSTS
from remit.skills import installed, permissions, signatures, sources, swapping
from remit.skills.installed import Copy
from remit.skills.scanner.findings import Admission, Scan, with_accepted
from remit.skills.scanner.scan import scan_skill

_DIFF_BYTES = 128 * limits.KIB


@dataclass(frozen=True, slots=True)
class Staged:
    """A private copy. What is scanned, shown and installed is this, whatever becomes of its source."""

    source: SkillSource
    folder: Path
    commit: str | None
    scan: Scan
    files: dict[str, str]
    # Where its signer's key is, and the key's fingerprint.
    signer: tuple[str, str] | None


@dataclass(frozen=True, slots=True)
class Step:
    """What would be done in one folder. `earlier` is what remit has there now."""

    host: str | None
    folder: str
    terms: str
    earlier: Copy | None = None


@contextlib.contextmanager
def stage(source: SkillSource, authority: Authority, key: str | None = None) -> Iterator[Staged]:
    with tempfile.TemporaryDirectory(prefix="remit-skill-") as scratch:
        folder, commit = sources.fetch(source, Path(scratch))
        # A Skill with no name of its own goes by that of its folder or file.
        fallback = os.path.basename((source.skill or source.location).rstrip("/")).removesuffix(".git")
        scan = scan_skill(folder, re.sub(r"(?i)\.(?:zip|skill)$", "", fallback))
        signer = (key, signatures.verify(folder, key)) if key else None
        scan = with_accepted(scan, installed.accepted_findings(authority))
        scan.path = sources.described(source)
        yield Staged(source, folder, commit, scan, installed.file_digests(str(folder)), signer)


def steps_to_add(
    staged: Staged,
    hosts: Sequence[Host],
    authority: Authority,
    environment: Mapping[str, str],
    project: str,
    *,
    in_project: bool = False,
) -> list[Step]:
    """With no `hosts`, it is for the host in whose folder it already is, or else for all that are found."""
    terms, location = permissions.draft_grant(staged.scan.permissions), staged.source.location
    known = {each.folder: each for each in installed.copies(authority)}
    owners = (
        each
        for each in HOSTS.values()
        for root in each.skill_roots(environment, project)
        if is_within(location, os.path.realpath(root))
    )
    if not hosts and not in_project and (owner := next(owners, None)):
        earlier = known.get(location)
        return [step_to_update(staged, earlier) if earlier else Step(owner.name, location, terms)]
    hosts = hosts or [each for each in HOSTS.values() if each.is_found(environment)]
    if not hosts:
        raise RemitError("No host was found to install it for", f"Name one with --host: {', '.join(HOSTS)}.")
    steps = {}
    for host in hosts:
        folder = os.path.join(
            os.path.realpath(host.skill_home(environment, project if in_project else None)), _folder_name(staged)
        )
        earlier = known.get(folder)
        if earlier and earlier.state != "missing" and earlier.record.source.location != location:
            problem = f"A Skill called {staged.scan.name} is installed from {earlier.record.source.location}"
            raise RemitError(problem, f"To replace it: remit skills update {staged.scan.name} --from SOURCE")
        if os.path.islink(folder) or (
            not earlier and os.path.exists(folder) and present_digest(folder) != staged.scan.digest
        ):
            raise RemitError(
                f"{folder} is there already", f"Move it away, or approve it as it is: remit skills add {folder}"
            )
        steps[folder] = step_to_update(staged, earlier) if earlier else Step(host.name, folder, terms)
    return list(steps.values())


def step_to_update(staged: Staged, earlier: Copy) -> Step:
    """Terms that a person wrote are kept, since a new draft could be wider."""
    if staged.scan.name.lower() != earlier.record.name.lower():
        raise RemitError(
            f"The source now has a Skill called {staged.scan.name}, not {earlier.record.name}", "Add it as a new Skill."
        )
    if pinned := earlier.record.signer:
        key, fingerprint = staged.signer or (pinned[0], signatures.verify(staged.folder, pinned[0]))
        if fingerprint != pinned[1]:
            remedy = "If you trust the new one, remove the Skill and add it again."
            raise RemitError(f"The key of {key} has changed", remedy)
    terms = permissions.draft_grant(staged.scan.permissions) if is_drafted(earlier) else earlier.grant.terms
    return Step(earlier.record.host, earlier.folder, terms, earlier)


def is_drafted(copy: Copy) -> bool:
    return copy.record.draft == digest_of(copy.grant.terms)


def is_current(staged: Staged, step: Step) -> bool:
    earlier = step.earlier
    return (
        earlier is not None
        and earlier.state == "approved"
        and (earlier.grant.skill_digest, earlier.grant.terms) == (staged.scan.digest, step.terms)
    )


def wider(staged: Staged, steps: Sequence[Step]) -> list[str]:
    before = (step.earlier.record.permissions for step in steps if step.earlier)
    return sorted({each for old in before for each in permissions.difference(old, staged.scan.permissions).wider})


def text_difference(staged: Staged, earlier: Copy, path: str) -> list[str]:
    """Compare one file with the installed copy. A large or binary one is only named."""
    texts = []
    for file in (Path(earlier.folder, path), staged.folder / path):
        if file.is_file() and file.stat().st_size > _DIFF_BYTES:
            return []
        texts.append(file.read_bytes().decode(errors="replace") if file.is_file() else "")
    if any("\0" in text for text in texts):
        return []
    return diff_lines(texts[0], texts[1], path)


def install(home: Home, staged: Staged, steps: Sequence[Step], sign: Sign) -> list[Path]:
    """Return where any copy that had been edited was set aside."""
    if staged.scan.verdict is Admission.QUARANTINE:
        raise RemitError(f"{staged.scan.name} is quarantined, and was not installed")
    kept = []
    with home.locked("skills"):
        for step in steps:
            grant = step.earlier.grant.id if step.earlier else ""
            if not is_current(staged, step):
                grant = sign(_issue(staged, step))[0].id
            if present_digest(step.folder) != staged.scan.digest:
                aside = _aside(home, step.folder, step.earlier)
                swapping.put(Path(step.folder), partial(sources.copy, staged.folder), aside)
                kept += [aside] if aside else []
            swapping.clear_beside(Path(step.folder))
            _revoke(home, step.folder, sign, but=grant)
    return kept


def remove(home: Home, copy: Copy, sign: Sign) -> Path | None:
    with home.locked("skills"):
        aside = _aside(home, copy.folder, copy)
        swapping.take(Path(copy.folder), aside)
        _revoke(home, copy.folder, sign, but="")
    return aside


def _issue(staged: Staged, step: Step) -> Issue:
    scan, earlier = staged.scan, step.earlier
    record = Installed(
        name=scan.name,
        host=step.host,
        source=staged.source,
        commit=staged.commit,
        permissions=tuple(scan.permissions),
        files=staged.files,
        draft=digest_of(permissions.draft_grant(scan.permissions)),
        signer=staged.signer or (earlier.record.signer if earlier else None),
    )
    return Issue(step.terms, f"the Skill {scan.name}", skill=step.folder, skill_digest=scan.digest, installed=record)


def _revoke(home: Home, folder: str, sign: Sign, *, but: str) -> None:
    for grant in upkeep.read_authority(home).grants:
        if grant.skill == folder and grant.id != but:
            sign(Revoke(grant.id))


def _aside(home: Home, folder: str, earlier: Copy | None) -> Path | None:
    """Only what can be fetched again is ever deleted."""
    is_replaceable = earlier and not earlier.is_own_source and present_digest(folder) == earlier.grant.skill_digest
    if not os.path.exists(folder) or (is_replaceable and not os.path.exists(f"{folder}/.git")):
        return None
    return home.new_aside() / os.path.basename(folder)


def _folder_name(staged: Staged) -> str:
    name = "-".join(staged.scan.name.split())
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise RemitError(
            f"{staged.scan.name!r} cannot be the name of a Skill",
            "In SKILL.md, give a `name` of letters, digits and hyphens.",
        )
    return name
