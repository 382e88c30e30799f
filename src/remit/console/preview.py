"""What a draft Grant would have done to the latest calls that it would cover."""

import itertools
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from remit.authority.records import Grant
from remit.authority.store import Authority
from remit.authority.terms import parse_terms
from remit.console.desk import Desk
from remit.core import limits, times
from remit.core.decisions import Verdict
from remit.core.home import users_home
from remit.gate import upkeep
from remit.gate.changes import Issue
from remit.gate.hindsight import Rejudged, rejudge
from remit.gate.policies import PolicySets
from remit.gate.requests import CHECK_SESSION
from remit.gate.summaries import what
from remit.ledger.receipts import Receipt

_SHOWN = 12


class Difference(NamedTuple):
    """`receipt` is the latest of `times` calls that would change in the same way."""

    receipt: Receipt
    before: Verdict
    after: Verdict
    times: int


class Outlook(NamedTuple):
    calls: int
    stricter: int
    wider: int
    differences: list[Difference]
    more: int
    obstacles: Counter[str]


def preview(desk: Desk, issue: Issue) -> Outlook:
    authority, terms = desk.authority, parse_terms(issue.terms)
    policies, home = cache(PolicySets(desk.home.policies).for_project), users_home(desk.environment)
    judged: dict[Receipt, tuple[Receipt, Rejudged]] = {}
    counts = Counter[Receipt]()
    for receipt in _covered(desk, authority, issue):
        # An agent makes the same call again and again, and only what can bear on the verdict tells two apart.
        alike = replace(receipt, id=0, previous="", time=None, session=None, call_id=None, digest=None, hold=None)
        if alike not in judged:
            judged[alike] = receipt, rejudge(receipt, authority, terms, policies, home)
        counts[alike] += 1
    found: dict[object, Difference] = {}
    obstacles, rank = Counter[str](), list(Verdict).index
    for alike, (receipt, again) in judged.items():
        if again.decision is None:
            obstacles[again.obstacle] += counts[alike]
        elif again.decision.verdict is not again.before:
            key = receipt.tool, what(receipt), again.before, again.decision.verdict
            earlier = found.get(key, Difference(receipt, again.before, again.decision.verdict, 0))
            found[key] = earlier._replace(times=earlier.times + counts[alike])
    differences = sorted(found.values(), key=lambda each: (rank(each.after) > rank(each.before), -each.times))
    wider = sum(each.times for each in differences if rank(each.after) < rank(each.before))
    stricter = sum(each.times for each in differences) - wider
    return Outlook(counts.total(), stricter, wider, differences[:_SHOWN], max(0, len(differences) - _SHOWN), obstacles)


def _covered(desk: Desk, authority: Authority, issue: Issue) -> Iterator[Receipt]:
    """A call that a narrower Grant covers would not be the draft's to judge."""
    draft = Grant(id="", issued_at=times.now(), terms="", origin="", agent=issue.agent, project=issue.project)
    grant_for = cache(Authority([*authority.agents_grants, draft]).grant_for)
    own = {each.id for each in authority.skills.get(issue.skill or "", ())}
    with upkeep.open_ledger(desk.home) as ledger:
        latest = itertools.islice(ledger.newest_first(), limits.CONSOLE_PREVIEW_RECEIPTS)
        for each in (each for each in latest if each.kind == "decision" and each.session != CHECK_SESSION):
            is_skills = any(use.grant in own for use in each.skills)
            if is_skills if issue.skill else grant_for(each.agent or "", each.project or "") is draft:
                yield each
