"""Splits a program's arguments into options and operands."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from remit.core.globs import match_name

# These make a command harmless, unless they are given as in `--dry-run=none`.
_SWITCHES = frozenset(["--dry-run", "--dryrun", "--help", "-help", "--local", "--snapshot"])
_SWITCHED_ON = frozenset(["true", "1", "client", "server"])


@dataclass(slots=True)
class Parsed:
    options: list[tuple[str, str | None]] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    # Operands that follow an option not known to take a value, and so may really be its value.
    doubtful: set[int] = field(default_factory=set)
    # How many operands came before `--`, if there was one.
    separator: int | None = None

    def has(self, names: str, *, exactly: bool = False) -> bool:
        """Whether any of the space-separated options is given. A long one may be cut short, unless `exactly`."""
        if not self.options:
            return False
        wanted = [name for name in names.split() if "=" not in name]
        for name, value in self.options:
            if name in _SWITCHES and value is not None and value.lower() not in _SWITCHED_ON and name in wanted:
                wanted.remove(name)
        return any(
            name in wanted or (not exactly and len(name) > 3 and name[1] == "-" and _begins_any(wanted, name))
            for name, _ in self.options
        )

    def has_value(self, patterns: str) -> bool:
        """Whether any option is given with a value that fits one of the space-separated `NAME=GLOB`."""
        pairs = [pattern.split("=", 1) for pattern in patterns.split() if "=" in pattern]
        return any(match_name(glob, value) for name, glob in pairs for value in self.values(name))

    def values(self, names: str) -> list[str]:
        wanted = names.split()
        return [value for name, value in self.options if name in wanted and value is not None]


def _begins_any(wanted: list[str], name: str) -> bool:
    return any(full.startswith(name) for full in wanted)


def parse_options(
    arguments: list[str], valued: frozenset[str] = frozenset(), *, clusters: bool = True, stop_at: int | None = None
) -> Parsed:
    """Parse as getopt does. Without `clusters`, `-abc` is one option. From operand `stop_at` on, all are operands."""
    parsed, words, follows_flag = Parsed(), iter(arguments), False
    for word in words:
        if word == "--":
            parsed.separator = len(parsed.operands)
            parsed.operands += words
        elif word.startswith("-") and word != "-":
            parsed.options += _options(word, words, valued, clusters)
            follows_flag = parsed.options[-1][1] is None
        else:
            if follows_flag:
                parsed.doubtful.add(len(parsed.operands))
            follows_flag = False
            parsed.operands.append(word)
            if stop_at is not None and len(parsed.operands) > stop_at:
                parsed.operands += words
    return parsed


def _options(word: str, rest: Iterator[str], valued: frozenset[str], clusters: bool) -> list[tuple[str, str | None]]:
    name, equals, value = word.partition("=")
    if word[1] == "-" or not clusters or (len(name) > 2 and name in valued):
        return [(name, value if equals else next(rest, "") if name in valued else None)]
    found: list[tuple[str, str | None]] = []
    for at, letter in enumerate(word[1:64], 2):
        if f"-{letter}" in valued:
            return [*found, (f"-{letter}", word[at:] or next(rest, ""))]
        found.append((f"-{letter}", None))
    return found
