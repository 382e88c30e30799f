"""A Grant as a short list of things that an agent might do: what each would get, and how to change that."""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import count, product
from typing import Any, NamedTuple

import tomlkit
from msgspec import Struct
from tomlkit.items import AoT

from remit.authority.judge import judge_effects
from remit.authority.terms import Plain, Terms, parse_terms
from remit.console.words import listed
from remit.core.data import shipped
from remit.core.effects import Effect, Kind, Place, Risk
from remit.core.errors import UsageError

# No rule names this, unless it names everything.
_ANY = "\x01"


class Ability(Struct, frozen=True):
    id: str
    group: str
    title: str
    effects: tuple[Kind, ...]
    places: tuple[Place, ...] = ()
    risks: tuple[Risk, ...] = ()
    brief: bool = False

    def examples(self) -> Iterator[Effect]:
        for kind, place, risk in product(self.effects, self.places or (None,), self.risks or (None,)):
            folder = "" if not kind.startswith("file.") else "/project/" if place is Place.PROJECT else "/elsewhere/"
            yield Effect(kind, folder + _ANY, place, risk)


class Standing(NamedTuple):
    """`verdict` is None if it depends. `has_exceptions` if rules that name targets give another."""

    ability: Ability
    verdict: str | None
    has_exceptions: bool


@cache
def abilities() -> list[Ability]:
    return shipped("remit.console", "abilities.toml", dict[str, list[Ability]])["ability"]


@lru_cache(maxsize=64)
def standings(text: str) -> list[Standing]:
    terms = parse_terms(text)
    return [_standing(terms, each) for each in abilities()]


def in_brief(text: str) -> str:
    found = [each for each in standings(text) if each.ability.brief]
    sentences = []
    for verdict, lead, joint in (
        ("allow", "It may", "and"),
        ("hold", "It needs approval to", "or"),
        ("deny", "It may not", "or"),
    ):
        phrases = [
            _lowered(each.ability.title) + " (except as listed)" * each.has_exceptions
            for each in found
            if each.verdict == verdict
        ]
        if phrases:
            sentences.append(f"{lead} {listed(phrases, joint)}.")
    return " ".join(sentences)


def with_ability(text: str, name: str, verdict: Plain) -> str:
    """Rules that name targets stay ahead of the new one, so the exceptions that a person wrote still stand."""
    ability = next((each for each in abilities() if each.id == name), None)
    if ability is None:
        raise UsageError(f"There is no ability called {name}")
    rule_id = f"may-{name}"
    ids = [rule.id for rule in parse_terms(text).rules]
    text = _edited(text, ids.index(rule_id), None) if rule_id in ids else text
    terms = parse_terms(text)
    if _standing(terms, ability).verdict == verdict:
        return text
    examples = list(ability.examples())
    deciding = (at for at, rule in enumerate(terms.rules) if not rule.targets and any(map(rule.is_about, examples)))
    place = next(deciding, len(terms.rules))
    # A rule may name everything, with `**`.
    for at in (place, 0):
        about = {"risks": ability.risks} if ability.risks else {"effects": ability.effects, "places": ability.places}
        lists = {key: list(map(str, values)) for key, values in about.items() if values}
        reason = f"It would {_lowered(ability.title)}"
        changed = _edited(text, at, {"id": rule_id, "verdict": verdict, **lists, "reason": reason})
        if _standing(parse_terms(changed), ability).verdict == verdict:
            break
    return changed


def with_targets(text: str, verdict: Plain, effect: Kind, targets: list[str]) -> str:
    if not targets:
        raise UsageError("The rule names nothing", "Give a path, a program or a host on each line.")
    taken = {rule.id for rule in parse_terms(text).rules}
    rule_id = next(name for number in count(1) if (name := f"listed-{number}") not in taken)
    return _edited(text, 0, {"id": rule_id, "verdict": verdict, "effects": [str(effect)], "targets": targets})


def without_rule(text: str, rule_id: str) -> str:
    ids = [rule.id for rule in parse_terms(text).rules]
    return _edited(text, ids.index(rule_id), None) if rule_id in ids else text


def _standing(terms: Terms, ability: Ability) -> Standing:
    examples = list(ability.examples())
    verdicts = {str(each.verdict) for each in judge_effects(terms, examples, home="/home", project="/project")}
    others = set()
    for effect in examples:
        for rule in terms.about(effect):
            if rule.targets is None:
                break
            others.add(rule.verdict)
    return Standing(ability, next(iter(verdicts)) if len(verdicts) == 1 else None, bool(others - verdicts))


def _lowered(title: str) -> str:
    return title[0].lower() + title[1:]


def _edited(text: str, position: int, rule: dict[str, Any] | None) -> str:
    """Insert a rule, or with none, remove one. Comments stay as they are."""
    document = tomlkit.parse(text.removeprefix("\ufeff").removesuffix("\n") + "\n")
    key = next((key for key in document if key.lower() == "rule"), "rule")
    rules: Any = document.setdefault(key, tomlkit.aot())
    if rule is None:
        del rules[position]
    else:
        table = tomlkit.table() if isinstance(rules, AoT) else tomlkit.inline_table()
        table.update(rule)
        rules.insert(position, table)
    return tomlkit.dumps(document)
