"""The terms of an Intent, and how they narrow a call."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct, field

from remit.authority.judge import covers, is_named
from remit.authority.records import Origin
from remit.authority.terms import Budget
from remit.core import fields, limits, shapes
from remit.core.calls import Call
from remit.core.decisions import Decision, Verdict
from remit.core.documents import Document
from remit.core.effects import Effect, Kind, Outcome
from remit.core.globs import match_name

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_STAY = "Keep to the task. If it needs this, the user can issue a new Intent for a new session."


class ArgumentRule(Struct, frozen=True, forbid_unknown_fields=True):
    """Every condition that is given must hold. An argument that is absent passes."""

    name: str
    tool: str = "*"
    one_of: tuple[Any, ...] | None = None
    prefix: str | None = None
    suffix: str | None = None
    regex: str | None = None
    sources: frozenset[Origin] | None = None

    def __post_init__(self) -> None:
        import regex  # It is slow to import, and most commands meet no Intent.

        try:
            regex.compile(self.regex or "")
        except regex.error as error:
            raise ValueError(f"The regex cannot be read: {error}") from None

    def accepts(self, value: Any) -> bool:
        if self.one_of is not None and value not in self.one_of:
            return False
        if self.prefix is None and self.suffix is None and self.regex is None:
            return True
        if not isinstance(value, str):
            return False
        # One argument may hold several addresses, and a condition on an address is on each.
        if "@" in f"{self.prefix}{self.suffix}{self.regex}" and value.count("@") > 1:
            return all(each.count("@") == 1 and self._fits(each) for each in shapes.split_value("email", value))
        return self._fits(value)

    def _fits(self, text: str) -> bool:
        if not (text.startswith(self.prefix or "") and text.endswith(self.suffix or "")):
            return False
        import regex

        try:
            return self.regex is None or bool(regex.fullmatch(self.regex, text, timeout=limits.REGEX_SECONDS))
        except TimeoutError:
            return False


class Content(Struct, frozen=True, forbid_unknown_fields=True):
    """A file or an address, and perhaps the digest of what is there."""

    file: str | None = None
    url: str | None = None
    digest: str | None = None

    def __post_init__(self) -> None:
        if (self.file is None) == (self.url is None):
            raise ValueError("Give either `file` or `url`")
        if self.digest is not None and not _DIGEST.fullmatch(self.digest.lower()):
            raise ValueError("A digest is `sha256:` and 64 hex digits")

    def outcome(self, project: str, on_file: Kind, on_url: Kind) -> Outcome:
        digest = self.digest and self.digest.lower()
        if self.file is None:
            return Outcome(on_url, shapes.canonical("url", self.url or ""), digest)
        return Outcome(on_file, os.path.normpath(os.path.join(project, self.file)), digest)


class IntentTerms(Struct, frozen=True, forbid_unknown_fields=True):
    """A list that is left out narrows nothing."""

    purpose: str
    format: Literal[1] = 1
    reference: str | None = None
    tools: tuple[str, ...] | None = None
    effects: frozenset[Kind] | None = None
    targets: dict[str, tuple[str, ...]] = {}
    sources: Literal["optional", "required"] = "optional"
    context: Literal["optional", "required"] = "optional"
    budgets: dict[str, Budget] = {}
    arguments: tuple[ArgumentRule, ...] = field(default=(), name="argument")
    inputs: tuple[Content, ...] = field(default=(), name="input")
    requirements: tuple[Content, ...] = field(default=(), name="require")

    def __post_init__(self) -> None:
        if stray := [name for name in self.targets if name not in list(Kind)]:
            raise ValueError(f'`{stray[0]}` in [targets] is not an effect. Write one in quotes, like "file.write"')
        if max(len(self.inputs), len(self.requirements)) > limits.RECORDED_EFFECTS:
            raise ValueError(f"An Intent has at most {limits.RECORDED_EFFECTS} inputs and as many requirements")
        if not all(each.digest for each in self.inputs):
            raise ValueError("Each [[input]] needs a `digest`")

    def required(self, project: str) -> tuple[Outcome, ...]:
        return tuple(each.outcome(project, Kind.WRITE, Kind.SEND) for each in self.requirements)

    def committed(self, project: str) -> tuple[Outcome, ...]:
        return tuple(each.outcome(project, Kind.READ, Kind.REQUEST) for each in self.inputs)

    def rules_for(self, call: Call) -> Iterator[tuple[ArgumentRule, fields.Field]]:
        for rule in self.arguments:
            if match_name(rule.tool, call.tool):
                yield from ((rule, each) for each in fields.select(call.arguments, rule.name))

    def names(self, effect: Effect, pointer: str, call: Call, *, home: str, project: str) -> bool:
        """Whether the Intent spells out this value, and so vouches for it."""
        is_listed = any(rule.one_of and each.pointer == pointer for rule, each in self.rules_for(call))
        return is_listed or is_named(self.targets.get(effect.kind, ()), effect, home, project)


@lru_cache(maxsize=64)
def parse_intent(text: str, source: str = "the Intent") -> IntentTerms:
    document = Document(text, source, "Compare it with `remit intent example`.")
    # TOML reads an unquoted `file.write` as a table in a table.
    for name, table in document.table.items():
        if name.lower() == "targets" and isinstance(table, dict):
            nested = {key: table.pop(key) for key in list(table) if isinstance(table[key], dict)}
            table |= {f"{key}.{inner}": item for key, items in nested.items() for inner, item in items.items()}
            document.table[name] = {key.lower(): item for key, item in table.items()}
    return document.read(IntentTerms)


def judge_intent(
    terms: IntentTerms, call: Call, effects: Iterable[Effect], *, home: str, project: str
) -> list[Decision]:
    """Return a denial for each way in which the call goes beyond the Intent."""

    def denial(rule: str, reason: str, about: Effect) -> Decision:
        return Decision(Verdict.DENY, f"intent.{rule}", reason, _STAY, (about,))

    tool = Effect(Kind.TOOL, call.tool)
    if terms.tools is not None and not any(match_name(pattern, call.tool) for pattern in terms.tools):
        return [denial("tool", "The task's Intent does not list this tool", tool)]
    denials = [
        denial("argument", f"The task's Intent does not allow this value of `{rule.name}`", tool)
        for rule, each in terms.rules_for(call)
        if not rule.accepts(each.value)
    ]
    for effect in effects:
        patterns = terms.targets.get(effect.kind)
        if terms.effects is not None and effect.kind not in (*terms.effects, Kind.TOOL):
            denials.append(denial("effect", "The task's Intent does not list this effect", effect))
        elif patterns is not None and not any(covers(pattern, effect, home, project) for pattern in patterns):
            denials.append(denial("target", "The task's Intent does not list this target", effect))
    return denials
