"""Says whether one Grant could allow anything that another does not. When it cannot tell, it says that it could."""

from functools import lru_cache
from itertools import product

from remit.authority.records import Grant
from remit.authority.store import Authority
from remit.authority.terms import Budget, Terms, parse_terms
from remit.core.decisions import Mode, Verdict
from remit.core.effects import Effect, Kind, Place, Risk

_RANK = {str(verdict): rank for rank, verdict in enumerate(Verdict)}


@lru_cache(maxsize=256)
def may_be_wider(new_terms: str, old_terms: str) -> bool:
    new, old = parse_terms(new_terms), parse_terms(old_terms)
    if new_terms == old_terms:
        return False
    if new.mode is not Mode.BLOCK or _has_wider_settings(new, old):
        return True
    for kind, place, risk in product(Kind, (None, *Place), (None, *Risk)):
        after, before = (_answers(terms, Effect(kind, "", place, risk)) for terms in (new, old))
        if after != before and min(each[0] for each in after) < max(each[0] for each in before):
            return True
        # A rule that names a target also vouches for it.
        if any(rank == 0 and targets for rank, targets in after) and after != before and _vouching_matters(new, kind):
            return True
    return False


def successors(authority: Authority, grant: Grant, revoked: set[str]) -> list[Grant]:
    """Return the Grants that would come into force somewhere in place of this one, once `revoked` have gone."""
    left = Authority([each for each in authority.agents_grants if each.id not in revoked])
    agents = {grant.agent} if grant.agent else {"", *(each.agent for each in authority.agents_grants)}
    projects = {grant.project} if grant.project else {"", *(each.project for each in authority.agents_grants)}
    scopes = {(agent or "", project or "") for agent, project in product(agents, projects)}
    found = (left.grant_for(*scope) for scope in sorted(scopes) if authority.grant_for(*scope) == grant)
    return list({each.id: each for each in found if each}.values())


def _answers(terms: Terms, effect: Effect) -> list[tuple[int, tuple[str, ...] | None]]:
    """Return what the effect could get, depending on its target."""
    found: list[tuple[int, tuple[str, ...] | None]] = []
    for rule in terms.about(effect):
        found.append((_RANK[rule.verdict], rule.targets))
        if rule.targets is None:
            return found
    return [*found, (_RANK[terms.default], None)]


def _vouching_matters(terms: Terms, kind: Kind) -> bool:
    return terms.provenance.unvouched != "allow" and kind is not Kind.EXEC


def _has_wider_settings(new: Terms, old: Terms) -> bool:
    verdicts = (
        (new.provenance.unvouched, old.provenance.unvouched),
        (new.labels.secret, old.labels.secret),
        (new.labels.personal, old.labels.personal),
    )
    flags = ("trust_project", "follow_links", "known_sites")
    return (
        any(_RANK[after] < _RANK[before] for after, before in verdicts)
        or any(getattr(new.provenance, flag) > getattr(old.provenance, flag) for flag in flags)
        or (new.intent, old.intent) == ("optional", "required")
        or any(_is_larger(new.budgets.get(name), old.budgets.get(name)) for name in new.budgets.keys() | old.budgets)
    )


def _is_larger(new: Budget | None, old: Budget | None) -> bool:
    """With no budget, all spending is held."""
    return new is not None and (old is None or new.session > old.session or new.day > old.day)
