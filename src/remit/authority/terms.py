"""The terms of a Grant: the commented TOML that people edit."""

import re
import tomllib
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from remit.core import limits
from remit.core.data import shipped_text
from remit.core.decisions import Mode, Verdict
from remit.core.effects import Effect, Kind, Place, Risk
from remit.core.errors import RemitError

Profile = Literal["coding", "read-only"]

_CASELESS = ("mode", "default", "verdict", "effects", "places", "risks")
_CHOICES = {"mode": Mode, "default": Verdict, "verdict": Verdict, "effects": Kind, "places": Place, "risks": Risk}


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    """A list that is left out fits every effect."""

    id: Annotated[str, Meta(pattern=r"^[\w.-]{1,64}$")]
    verdict: Verdict
    effects: frozenset[Kind] | None = None
    places: frozenset[Place] | None = None
    risks: frozenset[Risk] | None = None
    targets: tuple[str, ...] | None = None
    reason: str = "A rule of the Grant covers it"
    instead: str = ""

    def is_about(self, effect: Effect) -> bool:
        """Whether all but the targets fit. To allow a risk, or an unknown effect, a rule must name it."""
        allows = self.verdict is Verdict.ALLOW
        kind_fits = (
            effect.kind in self.effects if self.effects is not None else not (allows and effect.kind is Kind.UNKNOWN)
        )
        risk_fits = effect.risk in self.risks if self.risks is not None else not (allows and effect.risk)
        return kind_fits and risk_fits and (self.places is None or effect.place in self.places)


class Terms(Struct, forbid_unknown_fields=True, dict=True):
    format: Literal[1] = 1
    mode: Mode = Mode.BLOCK
    default: Verdict = Verdict.DENY
    rules: tuple[Rule, ...] = field(default=(), name="rule")

    def __post_init__(self) -> None:
        self._about: dict[tuple[Kind, Place | None, Risk | None], list[Rule]] = {}

    def about(self, effect: Effect) -> list[Rule]:
        """Return, in order, the rules that fit the effect if their targets do."""
        key = effect.kind, effect.place, effect.risk
        if key not in self._about:
            self._about[key] = [rule for rule in self.rules if rule.is_about(effect)]
        return self._about[key]


def profile_text(profile: Profile) -> str:
    heading = f"# A remit Grant, from the `{profile}` profile.\n"
    summary, _, rest = shipped_text("remit.authority", f"{profile}.toml").partition("\n")
    modes = '# "block" enforces the rules, "warn" only shows what they would stop, and "audit_only" only records it.'
    return f'{heading}{summary}\nformat = 1\n\n{modes}\nmode = "block"\n{rest}'


def with_mode(text: str, mode: Mode) -> str:
    import tomlkit  # Only commands that edit need it, and the service stays smaller without.

    document = tomlkit.parse(text)
    document[next((key for key in document if key.lower() == "mode"), "mode")] = mode.value
    return tomlkit.dumps(document)


@lru_cache(maxsize=32)
def parse_terms(text: str, source: str = "the Grant") -> Terms:
    """Return the terms, or raise `RemitError` naming the line at fault."""
    if len(text) > limits.GRANT_BYTES:
        raise RemitError(f"{source} is larger than {limits.GRANT_BYTES:,} bytes")
    try:
        table = _fold_case(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise RemitError(f"{source} is not valid TOML: {error}", "Correct that line and try again.") from None
    except RecursionError:
        raise RemitError(f"{source} is nested too deeply") from None
    if not table:
        raise RemitError(f"{source} is empty", "Start from `remit grant show coding`.")
    try:
        terms = msgspec.convert(table, Terms)
    except msgspec.ValidationError as error:
        raise _located(str(error), text, source) from None
    names = [rule.id for rule in terms.rules]
    for position, name in enumerate(names):
        if name in names[:position]:
            raise _located(f"Two rules have the id `{name}` - at `$.rule[{position}].id`", text, source)
    return terms


def _fold_case(value: Any, key: str = "") -> Any:
    match value:
        case dict():
            folded = {name.lower(): _fold_case(item, name.lower()) for name, item in value.items()}
            if len(folded) < len(value):
                raise tomllib.TOMLDecodeError("a key is given twice, in different letter case")
            return folded
        case list():
            return [_fold_case(item, key) for item in value]
        case str() if key in _CASELESS:
            return value.strip().lower()
    return value


def _located(message: str, text: str, source: str) -> RemitError:
    problem, _, where = message.partition(" - at ")
    rule = re.search(r"rule\[(\d+)\]", where)
    named = re.search(r"unknown field `(.*)`", problem) or re.search(r"\.(\w+)(?:\[\d+\])?`$", where)
    starts = [header.start() for header in re.finditer(r"(?im)^[ \t]*\[\[ *rule *\]\]", text)]
    at = starts[int(rule[1])] if rule and int(rule[1]) < len(starts) else 0
    if named and (found := re.compile(rf"(?im)^[ \t]*\[*{re.escape(named[1])}\b").search(text, at)):
        at = found.start()
    choices = _CHOICES.get(named[1]) if named and "enum" in problem else None
    remedy = f"Use one of: {', '.join(choices)}." if choices else "Compare it with `remit grant show coding`."
    return RemitError(f"{source}:{text.count(chr(10), 0, at) + 1}: {problem}", remedy)
