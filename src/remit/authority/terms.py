"""The terms of a Grant: the commented TOML that people edit."""

import math
import re
from functools import lru_cache
from typing import Literal

from msgspec import Struct, field

from remit.core.data import shipped_text
from remit.core.decisions import Mode, Verdict
from remit.core.documents import Document
from remit.core.effects import Effect, Kind, Place, Risk
from remit.core.errors import RemitError

Profile = Literal["coding", "read-only", "agent"]

# Only a label can be redacted, since only then is it known what to take out.
Plain = Literal["allow", "hold", "deny"]


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    """A list that is left out fits every effect."""

    id: str
    verdict: Plain
    effects: frozenset[Kind] | None = None
    places: frozenset[Place] | None = None
    risks: frozenset[Risk] | None = None
    targets: tuple[str, ...] | None = None
    reason: str = "A rule of the Grant covers it"
    instead: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.-]{1,64}", self.id):
            raise ValueError("An id is up to 64 letters, digits, dots and hyphens")

    def is_about(self, effect: Effect) -> bool:
        """Whether all but the targets fit. To allow a risk, or an unknown effect, a rule must name it."""
        allows = self.verdict == "allow"
        is_unnamed = allows and effect.kind is Kind.UNKNOWN and not effect.risk
        kind_fits = effect.kind in self.effects if self.effects is not None else not is_unnamed
        risk_fits = effect.risk in self.risks if self.risks is not None else not (allows and effect.risk)
        return kind_fits and risk_fits and (self.places is None or effect.place in self.places)


class Provenance(Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults are the strictest. docs/provenance.md explains each."""

    unvouched: Plain = "hold"
    trust_project: bool = False
    follow_links: bool = False
    known_sites: bool = False


class Labels(Struct, frozen=True, forbid_unknown_fields=True):
    """The verdict on a call that would send out data with each label."""

    secret: Verdict = Verdict.HOLD
    personal: Verdict = Verdict.HOLD


class Budget(Struct, frozen=True, forbid_unknown_fields=True):
    session: float = math.inf
    day: float = math.inf

    def __post_init__(self) -> None:
        if not (self.session >= 0 and self.day >= 0 and min(self.session, self.day) < math.inf):
            raise ValueError("A budget needs `session` or `day`, as a number of zero or more")


class Terms(Struct, forbid_unknown_fields=True, dict=True):
    format: Literal[1] = 1
    mode: Mode = Mode.BLOCK
    default: Plain = "deny"
    intent: Literal["optional", "required"] = "optional"
    provenance: Provenance = Provenance()
    labels: Labels = Labels()
    budgets: dict[str, Budget] = {}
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

    document = tomlkit.parse(text.removeprefix("\ufeff"))
    document[next((key for key in document if key.lower() == "mode"), "mode")] = mode.value
    return tomlkit.dumps(document)


@lru_cache(maxsize=32)
def parse_terms(text: str, source: str = "the Grant") -> Terms:
    """Return the terms, or raise `RemitError` naming the line at fault."""
    document = Document(text, source, "Compare it with `remit grant show coding`.")
    if not document.table:
        raise RemitError(f"{source} is empty", "Start from `remit grant show coding`.")
    terms = document.read(Terms)
    names = [rule.id for rule in terms.rules]
    for position, name in enumerate(names):
        if name in names[:position]:
            raise document.error(("rule", position, "id"), f"Two rules have the id `{name}`")
    return terms
