"""Puts Grants into plain words."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from remit.authority.records import Grant
from remit.authority.terms import Rule, Terms
from remit.core.data import shipped
from remit.hosts.registry import HOSTS


class Words(Struct):
    effects: dict[str, str]
    places: dict[str, str]
    risks: dict[str, str]
    vouchers: dict[str, str]
    modes: dict[str, str]


class Line(NamedTuple):
    verdict: str
    text: str
    targets: tuple[str, ...] = ()
    rule: str = ""


@cache
def words() -> Words:
    return shipped("remit.console", "words.toml", Words)


def listed(phrases: list[str], joint: str) -> str:
    *others, last = phrases
    return f"{', '.join(others)} {joint} {last}" if others else last


def agent_title(agent: str | None) -> str:
    return HOSTS[agent].title if agent in HOSTS else agent or ""


def scope_of(grant: Grant) -> str:
    if grant.skill:
        return f"The Skill {grant.installed.name if grant.installed else grant.skill.rpartition('/')[2]}"
    where = grant.project.rpartition("/")[2] or "/" if grant.project else "every project"
    return f"{agent_title(grant.agent) or 'Every agent'}, in {where}"


def rule_lines(terms: Terms) -> list[Line]:
    """They are in the order in which they are tried."""
    return [
        Line("deny", "Anything that tampers with remit"),
        *(Line(rule.verdict, _sentence(rule), rule.targets or (), rule.id) for rule in terms.rules),
        Line(terms.default, "Anything else"),
    ]


def other_lines(terms: Terms) -> list[Line]:
    unvouched = "After reading an outsider's text, use a recipient, link or target that nobody vouches for"
    lines = [
        Line(terms.provenance.unvouched, unvouched),
        Line(terms.labels.secret, "Send out a secret that it has read"),
        Line(terms.labels.personal, "Send out personal data that it has read"),
    ]
    for name, budget in terms.budgets.items():
        caps = [f"{cap:,g} a {span}" for span in ("session", "day") if (cap := getattr(budget, span)) != float("inf")]
        lines.append(Line("allow", f"Spend up to {' and '.join(caps)} from the budget {name}"))
    return [*lines, Line("deny", "Work with no Intent")] if terms.intent == "required" else lines


def _sentence(rule: Rule) -> str:
    known = words()
    if any(each is not None and not each for each in (rule.effects, rule.places, rule.risks, rule.targets)):
        return "Nothing, since one of its lists is empty"
    text = _listed(known.effects, rule.effects) if rule.effects else "anything"
    text += f" {_listed(known.places, rule.places)}" if rule.places else ""
    text += f"{', if it' if rule.effects else ' that'} {_listed(known.risks, rule.risks)}" if rule.risks else ""
    return text[0].upper() + text[1:] + ", for these alone" * bool(rule.targets)


def _listed(phrases: dict[str, str], chosen: Iterable[str]) -> str:
    return listed([phrase for name, phrase in phrases.items() if name in chosen], "or")
