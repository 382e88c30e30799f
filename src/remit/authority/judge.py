"""Judges effects by the terms of a Grant."""

import os
import re
from collections.abc import Iterable

from remit.authority.terms import Rule, Terms
from remit.core.decisions import Decision, Verdict
from remit.core.effects import Effect, Kind, Risk
from remit.core.globs import match_name, match_path

_FILES = (Kind.READ, Kind.WRITE, Kind.DELETE)


def judge_effects(terms: Terms, effects: Iterable[Effect], *, home: str, project: str) -> list[Decision]:
    """Return a decision for each effect."""
    decisions = []
    for effect in effects:
        if effect.risk is Risk.TAMPER:
            # No Grant can allow this, or an agent could approve itself.
            reason = "It would touch remit, or a host's hooks, permissions or MCP settings"
            remedy = "Do not try another way. Tell the user what you wanted to change, so that they can do it."
            decisions.append(Decision(Verdict.DENY, "tampering", reason, remedy, (effect,), firm=True))
        elif rule := next((rule for rule in terms.about(effect) if _fits_target(rule, effect, home, project)), None):
            decisions.append(Decision(rule.verdict, rule.id, rule.reason, rule.instead, (effect,)))
        else:
            remedy = "Keep to what the Grant lists, or ask the user to do this."
            decisions.append(Decision(terms.default, "default", "The Grant does not list it", remedy, (effect,)))
    return decisions


def _fits_target(rule: Rule, effect: Effect, home: str, project: str) -> bool:
    allows = rule.verdict is Verdict.ALLOW
    return rule.targets is None or any(_covers(target, effect, home, project, allows) for target in rule.targets)


def _covers(pattern: str, effect: Effect, home: str, project: str, allows: bool) -> bool:
    if effect.kind is Kind.EXEC:
        return match_name(pattern, effect.target) or match_name(f"{pattern} *", effect.target)
    if effect.kind not in _FILES:
        return match_name(pattern.lower(), effect.target.lower())
    pattern = os.path.join(project, home + pattern[1:] if pattern.startswith("~") else pattern)
    pattern = os.path.normpath(pattern + "**" if pattern.endswith("/") else pattern)
    fixed = re.split(r"/[^/*?]*[*?]", pattern, maxsplit=1)[0]
    patterns = {pattern, os.path.realpath(fixed or "/").rstrip("/") + pattern[len(fixed) :]}
    # To be allowed, the file that is really touched must fit. To be stopped, any of its names will do.
    names = {effect.resolved or effect.target} | (set() if allows else {effect.target})
    return any(match_path(each, name) for each in patterns for name in names)
