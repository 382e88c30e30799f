"""Follows each Skill's content from one run to the next, so that only what has changed is hashed or scanned again."""

import os
from pathlib import Path

from msgspec import Struct

import remit
from remit.authority.folders import skill_digest, skill_entries
from remit.authority.store import Authority
from remit.core import times
from remit.core.calls import digest_of
from remit.discovery.assets import Asset, Search, Severity
from remit.skills import installed
from remit.skills.scanner.findings import Admission, Scan, with_accepted


class Tracked(Struct, omit_defaults=True):
    """`first` is the digest that the Skill had when it was first seen."""

    stamp: str
    digest: str
    first: str
    scan: Scan | None = None


def track(search: Search, authority: Authority, earlier: dict[str, Tracked], *, scans: bool) -> dict[str, Tracked]:
    found, accepted = {}, installed.accepted_findings(authority)
    copies = {each.folder: each for each in installed.copies(authority)}
    for asset in search.of_kind("skill"):
        with search.reading("skill", asset.path):
            found[asset.path] = tracked = _now(asset.path, earlier.get(asset.path), scans=scans)
            asset.details["digest"] = tracked.digest
            _assess(asset, tracked, authority, copies.get(asset.path))
            if tracked.scan:
                _add_scan(asset, with_accepted(tracked.scan, accepted))
        search.progress("Skills scanned" if scans else "Skills checked")
    for copy in (each for each in copies.values() if each.state == "missing"):
        remedy = f"Run `remit skills update {copy.record.name}`, or `remove`."
        search.add("skill", copy.record.name, copy.folder).flag("missing-skill", "low", "Its folder has gone", remedy)
    # One that was out of sight this time is still compared when it is seen again.
    return {path: each for path, each in earlier.items() if os.path.isdir(path)} | found


def _now(folder: str, earlier: Tracked | None, *, scans: bool) -> Tracked:
    statuses = (
        (name, entry.stat(follow_symlinks=False))
        for name, entry in skill_entries(folder)
        if not entry.is_dir(follow_symlinks=False)
    )
    stamp = digest_of(
        repr([remit.__version__, sorted((name, each.st_ctime_ns, each.st_size) for name, each in statuses)])
    )[7:23]
    tracked = earlier
    if tracked is None or tracked.stamp != stamp:
        digest = skill_digest(folder)
        tracked = Tracked(stamp, digest, earlier.first if earlier else digest)
    if scans and tracked.scan is None:
        from remit.skills.scanner.scan import scan_skill  # It brings the whole shell analyser.

        tracked.scan = scan_skill(Path(folder))
    return tracked


def _assess(asset: Asset, tracked: Tracked, authority: Authority, copy: installed.Copy | None) -> None:
    if grant := authority.skill_grant(asset.path, tracked.digest, times.now()):
        asset.details["grant"] = grant.id
        asset.note("declared", "what its Grant allows, in sessions that use it", f"the Grant {grant.id}")
        for permission in copy.record.permissions if copy and not tracked.scan else ():
            asset.note("inferred", permission, "the scan when it was installed")
    elif authority.skill_grants(asset.path, times.now()):
        reason = "It has changed since it was approved, and has lost its authority"
        asset.flag(
            "changed-skill", "high", reason, f"Review it with `remit skills update {asset.name}`.", tracked.digest
        )
    elif tracked.digest != tracked.first:
        remedy = f"Scan and pin it with `remit skills add {asset.path}`."
        asset.flag("changed-skill", "low", "It has changed since remit first saw it", remedy, tracked.digest)


def _add_scan(asset: Asset, scan: Scan) -> None:
    asset.details["verdict"] = scan.verdict.value
    for permission in (each for each in scan.permissions if not each.startswith("tool ")):
        asset.note("inferred", permission, "a scan of its files")
    if scan.verdict is not Admission.ADMIT:
        worst = next((each for each in scan.findings if not each.accepted), scan.findings[0])
        reason = f"{worst.file}:{worst.line}: {worst.reason}"
        severity: Severity = "high" if scan.verdict is Admission.QUARANTINE else "medium"
        asset.flag("risky-skill", severity, reason, f"See `remit skills scan {asset.path}`.", str(scan.digest))
