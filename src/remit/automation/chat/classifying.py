"""Finds the categories of data that a channel names, by their shape, and masks them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from remit.agents.language.errors import either, quoted
from remit.core import limits
from remit.core.data import shipped
from remit.core.errors import RemitError
from remit.core.redaction import MASK
from remit.provenance.labels import shaped_data

_SECRET = "secret"
_ACTIONS = ("allow", "redact", "block")

_Span = tuple[int, int]


class Screened(NamedTuple):
    """`blocked` and `redacted` name the categories that were found. Both are masked in `text`."""

    text: str
    blocked: tuple[str, ...] = ()
    redacted: tuple[str, ...] = ()


class _Classes(Struct):
    shapes: dict[str, str]
    patterns: dict[str, list[str]]
    categories: dict[str, list[str]]
    profiles: dict[str, dict[str, str]]


@cache
def _classes() -> _Classes:
    return shipped("remit.automation.chat", "classes.toml", _Classes)


class Classification:
    def __init__(self, profile: str | None, written: Mapping[str, str]) -> None:
        known, name = _classes(), (profile or "").lower().replace("-", "_")
        if profile and name not in known.profiles:
            raise RemitError(f"there is no `dlp_profile` {quoted(profile)}", f"Use {either(list(known.profiles))}.")
        ranked = []
        for is_written, table in enumerate((known.profiles.get(name, {}), written)):
            for category, action in table.items():
                kinds = known.categories.get(category.lower(), [])
                if not kinds and action != "allow":
                    usable = either([each for each, has in known.categories.items() if has])
                    raise RemitError(f"remit cannot recognise {quoted(category)} data", f"Use {usable}.")
                ranked.append((-len(kinds), is_written, _ACTIONS.index(action), category.lower(), kinds))
        # The last word on a kind goes to the narrowest category, then to a written one, then to the strictest.
        self._treatment = {
            kind: (category, _ACTIONS[action]) for *_, action, category, kinds in sorted(ranked) for kind in kinds
        }

    def screen(self, text: str) -> Screened:
        values, spans = defaultdict[tuple[str, str], set[str]](set), list[_Span]()
        for found in shaped_data(text):
            kind = _SECRET if found.label == _SECRET else _classes().shapes[found.description]
            if treatment := self._treated(kind):
                values[treatment].add(found.value)
            elif kind == _SECRET and not found.is_weak:
                values[_SECRET, "redact"].add(found.value)
        seen, distinct = set(values), {value for group in values.values() for value in group}
        # Each value costs a pass over the text.
        is_too_many = len(distinct) > limits.LABELLED_VALUES
        spans += [(0, len(text))] if is_too_many else (span for each in distinct for span in _places(each, text))
        for kind, patterns in _classes().patterns.items():
            if treatment := self._treated(kind):
                for match in (match for each in patterns for match in re.finditer(each, text)):
                    spans.append(match.span("value" if match.re.groupindex else 0))
                    seen.add(treatment)
        blocked, redacted = (sorted(name for name, does in seen if does == each) for each in ("block", "redact"))
        return Screened(_masked(text, spans), tuple(blocked), tuple(redacted))

    def _treated(self, kind: str) -> tuple[str, str] | None:
        treatment = self._treatment.get(kind)
        return treatment if treatment and treatment[1] != "allow" else None


def _places(value: str, text: str) -> Iterator[_Span]:
    end = 0
    while (start := text.find(value, end)) >= 0:
        yield start, (end := start + len(value))


def _masked(text: str, spans: Iterable[_Span]) -> str:
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], MASK]
        position = max(position, end)
    return "".join(pieces) + text[position:]
