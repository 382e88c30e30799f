"""The operators of `${name...}` that edit a value."""

import re
from collections.abc import Iterable

from remit.core.globs import match_name
from remit.effects import marks

_LONGEST_EDITED = 512
_SLICE = re.compile(r"\s*(-?\d{1,9})\s*(?::\s*(-?\d{1,9})\s*)?")


def cost(value: str, argument: str) -> int:
    """Return the steps that an edit may take. A trim tries its pattern at every place in the value."""
    if max(len(value), len(argument)) > _LONGEST_EDITED:
        return 4 + (len(value) + len(argument)) // 512
    return 4 + len(argument) // 2 + len(value) // 8 + len(value) ** 2 * len(argument) // 8192


def edit(value: str, operator: str, argument: str) -> str:
    """Apply an operator. `argument` has its unquoted glob characters marked."""
    if marks.GAP.search(value + argument) or len(value) > _LONGEST_EDITED or len(argument) > _LONGEST_EDITED:
        return marks.derived(value + argument) or marks.UNKNOWN
    if operator[0] in "#%":
        return _trim(value, operator, argument)
    if operator[0] == "/":
        return _replace(value, argument, everywhere=operator == "//")
    if operator[0] in "^," and not argument:
        changed = value.upper() if operator[0] == "^" else value.lower()
        return changed if len(operator) == 2 else changed[:1] + value[1:]
    if operator == ":" and (bounds := _SLICE.fullmatch(argument)) and not marks.MARK.search(value):
        return value[int(bounds[1]) :][: int(bounds[2]) if bounds[2] else None]
    return marks.derived(value) or marks.UNKNOWN


def _matches(pattern: str, text: str) -> bool:
    return match_name(pattern, text, marks.NAME, marks.ONE)


def _trim(value: str, operator: str, pattern: str) -> str:
    cuts: Iterable[int] = range(len(value) + 1)
    if operator in ("##", "%"):
        cuts = range(len(value), -1, -1)
    for cut in cuts:
        removed, kept = (value[:cut], value[cut:]) if operator[0] == "#" else (value[cut:], value[:cut])
        if _matches(pattern, removed):
            return kept
    return value


def _replace(value: str, argument: str, *, everywhere: bool) -> str:
    pattern, _, replacement = argument.partition("/")
    if not everywhere and pattern[:1] in ("#", "%"):
        kept = _trim(value, pattern[0] * 2, pattern[1:])
        if kept == value and pattern[1:]:
            return value
        return replacement + kept if pattern[0] == "#" else kept + replacement
    if marks.WILDCARD.search(value):
        # The match may lie in the part that is not known, which is harmless while no folder changes.
        if "/" in replacement or ".." in replacement or not pattern:
            return marks.UNKNOWN
    elif not pattern or "&" in replacement or marks.MARK.search(pattern):
        return marks.derived(value)
    return value.replace(pattern, replacement, -1 if everywhere else 1)
