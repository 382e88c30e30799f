"""Judges effects by the terms of a Grant."""

import contextlib
import ipaddress
import os
import re
from collections.abc import Iterable

from remit.authority.terms import Rule, Terms
from remit.core.decisions import Decision, Verdict
from remit.core.effects import FILE_KINDS, Effect, Kind, Risk
from remit.core.globs import match_name, match_path

SIGN_IN_RULE = "console.sign-in"


def judge_effects(terms: Terms, effects: Iterable[Effect], *, home: str, project: str) -> list[Decision]:
    """Return a decision for each effect."""
    decisions = []
    for effect in effects:
        if effect.risk is Risk.TAMPER:
            # No Grant can allow this, or an agent could approve itself.
            reason = "It would touch remit, or a host's hooks, permissions or MCP settings"
            remedy = "Do not try another way. Tell the user what you wanted to change, so that they can do it."
            decisions.append(Decision(Verdict.DENY, "tampering", reason, remedy, (effect,), firm=True))
        elif effect.risk is Risk.SIGN_IN:
            reason = "It signs a browser in to remit's console. Approve it only if your own browser shows this code"
            remedy = "Ask the user to confirm it, or to run `remit console` themselves."
            decisions.append(Decision(Verdict.HOLD, SIGN_IN_RULE, reason, remedy, (effect,), firm=True))
        elif rule := _rule_for(terms, effect, home, project):
            decisions.append(Decision(Verdict(rule.verdict), rule.id, rule.reason, rule.instead, (effect,)))
        else:
            remedy = "Keep to what the Grant lists, or ask the user to do this."
            decisions.append(
                Decision(Verdict(terms.default), "default", "The Grant does not list it", remedy, (effect,))
            )
    return decisions


def names_target(terms: Terms, effect: Effect, *, home: str, project: str) -> bool:
    """Whether the rule that allows this effect names its target. That is how a Grant vouches."""
    rule = _rule_for(terms, effect, home, project)
    return rule is not None and rule.verdict == "allow" and is_named(rule.targets or (), effect, home, project)


def is_named(patterns: Iterable[str], effect: Effect, home: str, project: str) -> bool:
    """A pattern that is all wildcards, such as `**` or `email:*`, names nothing."""
    named = (pattern for pattern in patterns if re.search(r"\w", re.sub(r"^[a-z-]+:", "", pattern)))
    return any(covers(pattern, effect, home, project) for pattern in named)


def _rule_for(terms: Terms, effect: Effect, home: str, project: str) -> Rule | None:
    for rule in terms.about(effect):
        allows = rule.verdict == "allow"
        if rule.targets is None or any(covers(each, effect, home, project, allows=allows) for each in rule.targets):
            return rule
    return None


def covers(pattern: str, effect: Effect, home: str, project: str, *, allows: bool = True) -> bool:
    if effect.kind is Kind.EXEC:
        return match_name(pattern, effect.target) or match_name(f"{pattern} *", effect.target)
    if effect.kind not in FILE_KINDS:
        if "/" in pattern:
            with contextlib.suppress(ValueError):
                return ipaddress.ip_address(effect.target) in ipaddress.ip_network(pattern, strict=False)
        return match_name(pattern.lower(), effect.target.lower())
    pattern = os.path.join(project, home + pattern[1:] if pattern.startswith("~") else pattern)
    pattern = os.path.normpath(pattern + "**" if pattern.endswith("/") else pattern)
    fixed = re.split(r"/[^/*?]*[*?]", pattern, maxsplit=1)[0]
    patterns = {pattern, os.path.realpath(fixed or "/").rstrip("/") + pattern[len(fixed) :]}
    # To be allowed, the file that is really touched must fit. To be stopped, any of its names will do.
    names = {effect.resolved or effect.target} | (set() if allows else {effect.target})
    return any(match_path(each, name) for each in patterns for name in names)
