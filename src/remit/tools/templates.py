"""Builds a command. The template is split into words first, so a value is only ever text inside one of them."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from remit.core.errors import RemitError
from remit.tools.arguments import RefusedValueError, as_text
from remit.tools.manifest import Command

PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w-]*|_secret:[^{}\s]+)\}", re.ASCII)
SECRET = "_secret:"
_ESCAPED = re.compile(r"\{\{|\}\}|" + PLACEHOLDER.pattern, re.ASCII)
_WORD = re.compile(r"""(?>[^ \t\r\n'"\\]|\\.|'[^']*+'|"(?>[^"\\]|\\.)*+")++""", re.DOTALL)
_COMPARISON = re.compile(r"""\s*([\w-]+)\s*(==|!=)\s*(?:'([^']*)'|"([^"]*)"|([\w.-]+))\s*(and\s(?=\s*\S)|\Z)""")


class Word(NamedTuple):
    """One that is not quoted disappears if it comes to nothing."""

    text: str
    is_quoted: bool

    @property
    def placeholder(self) -> str | None:
        found = PLACEHOLDER.fullmatch(self.text)
        return found[1] if found and not self.is_quoted else None


def words(template: str) -> list[Word]:
    template = re.sub(r"(?<=\s)\\\r?\n", "", template)
    if "\0" in template or _WORD.sub("", template).strip():
        raise RemitError("The template has an open quote, a final backslash or a NUL")
    return [Word("".join(shlex.split(raw)), "'" in raw or '"' in raw) for raw in _WORD.findall(template)]


def filled(text: str, value_of: Callable[[str], str]) -> str:
    """Replace each placeholder in one pass, so that a value is never read as one. `{{` and `}}` are braces."""
    return _ESCAPED.sub(lambda found: value_of(found[1]) if found[1] else found[0][0], text)


def placeholders(text: str) -> list[str]:
    return [name for name in _ESCAPED.findall(text) if name]


def comparisons(when: str) -> list[tuple[str, bool, str]]:
    """Return the argument, whether it must be equal, and the text, for each part of a condition."""
    parts, at = list[tuple[str, bool, str]](), 0
    while at < len(when) or not parts:
        if not (found := _COMPARISON.match(when, at)):
            raise RemitError(f"{when!r} is not a condition", "Write it like mode == 'fast' and name != ''.")
        parts.append((found[1], found[2] == "==", found[3] or found[4] or found[5] or ""))
        at = found.end()
    return parts


def fragments(command: Command, values: Mapping[str, str]) -> dict[str, str]:
    """Return the author's own text for each mapping and conditional. The values only choose among it."""
    chosen = {f"_{name}_flags": table.get(values[name], "") for name, table in command.mappings.items()}
    if alias := chosen.keys() & {"_scan_type_flags"} or (chosen.keys() if len(chosen) == 1 else ()):
        chosen.setdefault("_scan_flags", chosen[min(alias)])
    for name, each in command.conditionals.items():
        holds = all((values[key] == text) == is_equal for key, is_equal, text in comparisons(each.when))
        chosen[f"_{name}"] = each.template if holds else ""
    return chosen


def build(template: str, command: Command, values: Mapping[str, str], own: Mapping[str, str]) -> list[str]:
    """`values` has every argument, with an empty text for one that is absent. `own` are remit's placeholders."""
    fixed = {name: as_text(value) for name, value in command.defaults.items() if not values.get(name)}
    chosen, known = fragments(command, values), {**values, **fixed, **own}

    def expanded(word: Word) -> Iterator[str]:
        if word.placeholder in fixed:
            yield from (each.text for each in words(fixed[word.placeholder]))
        elif (text := filled(word.text, known.__getitem__)) or word.is_quoted:
            _check_not_an_option(word, text, known, values)
            yield text

    argv: list[str] = []
    for word in words(template):
        for inner in words(chosen[word.placeholder]) if word.placeholder in chosen else [word]:
            argv += expanded(inner)
    return argv


def _check_not_an_option(word: Word, text: str, known: Mapping[str, str], values: Mapping[str, str]) -> None:
    marked = filled(word.text, lambda name: "\0" if values.get(name) else known[name])
    # In `head -{lines}`, a number is a count.
    is_count = marked == "-\0" and text[1:].isdecimal()
    if text.startswith("-") and marked.lstrip("-").startswith("\0") and not is_count:
        name = next(name for name in placeholders(word.text) if values.get(name))
        raise RefusedValueError(f"`{name}` would be read as an option")
