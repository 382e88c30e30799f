"""Binds a session to the Skills that its host has loaded. No host says when one is done, so that never ends."""

import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from remit.authority.folders import present_digest
from remit.authority.records import Grant
from remit.authority.store import Authority
from remit.core.decisions import Decision, unjudged
from remit.core.effects import Effect, Kind
from remit.effects.scene import is_within
from remit.gate.requests import Announcement
from remit.ledger.receipts import Attribution, SkillUse


class Bound(NamedTuple):
    """`fault` is why one of the Skills has no authority."""

    grants: tuple[Grant, ...] = ()
    uses: tuple[SkillUse, ...] = ()
    fault: Decision | None = None


def loaded(
    authority: Authority, announcement: Announcement | None, effects: Iterable[Effect] = ()
) -> dict[str, Attribution]:
    """Return the folders of the Skills that are being loaded, of those that have ever had a Grant."""
    if announcement is None or not authority.skills:
        return {}
    if announcement.name is None:
        read = (each.resolved or each.target for each in effects if each.kind is Kind.READ)
        folders = (os.path.dirname(path) for path in read if path.lower().endswith("/skill.md"))
        return {each: "inferred" for each in folders if each in authority.skills and os.path.isdir(each)}
    name, roots = announcement.name.lower(), [os.path.realpath(root) for root in announcement.roots]
    named = {os.path.realpath(os.path.join(root, announcement.name)) for root in roots}
    for folder, grants in authority.skills.items():
        names = os.path.basename(folder).lower(), grants[-1].installed and grants[-1].installed.name.lower()
        if name in names and any(is_within(folder, root) for root in roots):
            named.add(folder)
    present = sorted(filter(os.path.isdir, named))
    return {each: "announced" if len(present) == 1 else "ambiguous" for each in present if each in authority.skills}


def bound(authority: Authority, skills: Mapping[str, Attribution], now: datetime) -> Bound:
    """Find the Grant for each Skill as it is on disk now."""
    grants, uses = [], []
    for folder, attribution in skills.items():
        digest, name = present_digest(folder), os.path.basename(folder)
        grant = authority.skill_grant(folder, digest, now)
        if grant is None or digest is None:
            if digest and authority.skill_grants(folder, now):
                reason = f"The Skill {name} has changed since it was approved"
                fault = unjudged("skill.changed", reason, f"The user can review it with `remit skills update {name}`.")
            else:
                remedy = f"Start a new session without it. The user can approve it again: remit skills add {folder}"
                fault = unjudged("skill.ended", f"The Skill {name} no longer has a Grant", remedy)
            return Bound(fault=fault)
        grants.append(grant)
        uses.append(SkillUse(grant.id, digest, attribution))
    return Bound(tuple(grants), tuple(uses))
