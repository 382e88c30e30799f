"""What a scan finds, and how its findings add up to a verdict."""

from collections.abc import Collection, Iterable
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from remit.core import limits

# These hide something. With an act beside them, each corroborates the other.
_CONCEALING = frozenset({"injection", "hidden", "deception", "encoded"})
_NEARBY_LINES = 3


class Level(StrEnum):
    """A hint is a note that can corroborate another finding. None is left once a scan is done."""

    NOTE = "note"
    HINT = "hint"
    REVIEW = "review"
    QUARANTINE = "quarantine"

    @property
    def rank(self) -> int:
        return list(Level).index(self)

    def at_most(self, other: "Level") -> "Level":
        return self if self.rank <= other.rank else other


class Admission(StrEnum):
    ADMIT = "admit"
    REVIEW = "review"
    QUARANTINE = "quarantine"


class Finding(Struct, frozen=True):
    """`id` stands for this finding in this very file, so that accepting it covers no later edit."""

    rule: str
    category: str
    level: Level
    file: str
    line: int
    reason: str
    excerpt: str = ""
    id: str = ""
    accepted: bool = False


class Scan(Struct):
    path: str
    name: str
    verdict: Admission
    findings: list[Finding]
    permissions: list[str] = []
    digest: str | None = None


def corroborated(found: Iterable[Finding]) -> list[Finding]:
    """Raise what another finding bears out, and return the gravest first."""
    strongest: dict[tuple[str, int, str], Finding] = {}
    for each in sorted(found, key=lambda each: -each.level.rank):
        strongest.setdefault((each.file, each.line, each.category), each)
    acts: dict[str, list[Finding]] = {}
    for each in strongest.values():
        # A finding from broad signs may be about the very words that it would corroborate.
        if each.category not in (*_CONCEALING, "signs") and each.level is not Level.NOTE:
            acts.setdefault(each.file, []).append(each)
    weighed = (_beside(each, acts.get(each.file, [])) for each in strongest.values())
    kept = [each for each in weighed if each.level is not Level.HINT or each.category in _CONCEALING]
    noted = (replace(each, level=Level.NOTE) if each.level is Level.HINT else each for each in kept)
    return sorted(noted, key=lambda each: (-each.level.rank, each.file, each.line))[: limits.SKILL_FINDINGS]


def _beside(finding: Finding, acts: list[Finding]) -> Finding:
    if finding.category not in _CONCEALING or finding.level not in (Level.HINT, Level.REVIEW):
        return finding
    for act in acts:
        is_close = abs(act.line - finding.line) <= _NEARBY_LINES
        if is_close and act.rule != finding.rule:
            level = Level.REVIEW if finding.level is act.level is Level.HINT else Level.QUARANTINE
            reason = f"{finding.reason}, and on line {act.line} {act.reason[0].lower()}{act.reason[1:]}"
            return replace(finding, level=level, reason=reason)
    return finding


def with_accepted(scan: Scan, accepted: Collection[str]) -> Scan:
    findings = [replace(each, accepted=each.id in accepted) for each in scan.findings]
    return replace(scan, findings=findings, verdict=verdict_of(findings))


def verdict_of(findings: list[Finding]) -> Admission:
    levels = {each.level for each in findings if not each.accepted}
    if Level.QUARANTINE in levels:
        return Admission.QUARANTINE
    # Findings past the limit were never shown, so accepting the rest does not answer for them.
    is_cut_short = len(findings) >= limits.SKILL_FINDINGS and findings[-1].level is not Level.NOTE
    return Admission.REVIEW if Level.REVIEW in levels or is_cut_short else Admission.ADMIT
