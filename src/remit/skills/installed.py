"""The Skills that remit has installed. Their Grants are the only record of them."""

import os
from typing import Literal, NamedTuple

from remit.authority.folders import present_digest, skill_contents
from remit.authority.records import Acceptance, Grant, Installed
from remit.authority.store import Authority
from remit.core import times
from remit.core.calls import digest_of_value
from remit.core.errors import RemitError

State = Literal["approved", "changed", "missing", "expired"]


class Copy(NamedTuple):
    """A Skill in one host's folder."""

    folder: str
    grant: Grant
    record: Installed
    state: State

    @property
    def is_own_source(self) -> bool:
        return self.record.source.location == self.folder


class Change(NamedTuple):
    path: str
    how: Literal["added", "removed", "changed"]


def copies(authority: Authority) -> list[Copy]:
    found = filter(None, (copy_in(authority, folder) for folder in authority.skills))
    return sorted(found, key=lambda each: (each.record.name, each.folder))


def copy_in(authority: Authority, folder: str) -> Copy | None:
    grants, now = authority.skills.get(folder, ()), times.now()
    standing = [each for each in grants if each.installed and authority.state(each, now) in ("active", "expired")]
    if not standing:
        return None
    digest = present_digest(folder)
    # During an update there are two, each for its own content.
    grant = next((each for each in reversed(standing) if each.skill_digest == digest), standing[-1])
    state: State = "approved" if digest == grant.skill_digest else "changed" if os.path.isdir(folder) else "missing"
    state = "expired" if grant.has_expired(now) else state
    return Copy(folder, grant, grant.installed, state) if grant.installed else None


def named(authority: Authority, name: str, host: str | None = None) -> list[Copy]:
    found = [
        each
        for each in copies(authority)
        if (
            name.lower() in (each.record.name.lower(), os.path.basename(each.folder).lower())
            or os.path.realpath(name) == each.folder
        )
        and host in (None, each.record.host)
    ]
    if not found:
        raise RemitError(f"remit has not installed a Skill called {name}", "See `remit skills list`.")
    return found


def file_digests(folder: str) -> dict[str, str]:
    """These are short, since they only say which files differ. The Skill's digest is what authority rests on."""
    return {name: digest_of_value(each)[7:19] for name, each in skill_contents(folder).items() if any(each)}


def changes(before: dict[str, str], after: dict[str, str]) -> list[Change]:
    differing = sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))
    return [
        Change(name, "added" if name not in before else "changed" if name in after else "removed") for name in differing
    ]


def accepted_findings(authority: Authority) -> set[str]:
    return {each.finding for each in authority.standing(Acceptance) if not each.has_expired(times.now())}
