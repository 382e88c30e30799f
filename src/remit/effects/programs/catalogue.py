"""Loads data/programs, and finds the entry that fits a command. docs/effects.md describes the format."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from importlib.resources import files
from typing import Literal, get_args

import msgspec
from msgspec import Struct, field

from remit.core.data import shipped, shipped_table
from remit.core.effects import Risk
from remit.core.globs import match_name
from remit.effects.programs.options import Parsed, parse_options

Role = Literal[
    "text", "mention", "read", "write", "output", "folder", "delete", "chdir", "script", "shell", "url", "send",
    "package", "query", "process", "command", "guest", "launch", "tool", "source", "download", "move", "queries",
    "registry",
]  # fmt: skip
Output = Literal["local", "derived", "lines", "same", "plain", "path", "paths", "environment", "downloaded", "none"]

# These take all the operands that are left, options and all.
_COMMAND_ROLES = ("command", "guest", "launch", "tool")

# Each word of a subcommand is looked for among this many operands.
_SUBCOMMAND_REACH = 8
_VERSIONED = re.compile(r"(?<=[a-z+])-?\d[\d.]*$|\.exe$")


class Entry(Struct, forbid_unknown_fields=True, dict=True):
    """What a program does, or one case of it. A case takes from its program whatever it leaves out."""

    on: str = ""
    given: str = field(default="", name="with")
    unless: str = ""
    matching: str = ""
    named: str = ""
    operands: str = "mention..."
    stdin: Role | None = None
    runs: str = ""
    flags: str = ""
    options: dict[Role, str] = {}
    clusters: bool = True
    recursive: str = ""
    here: Role | None = None
    risk: Risk | None = None
    output: Output = "local"
    handler: str = ""
    cases: list["Entry"] = []

    @cached_property
    def roles(self) -> dict[str, Role]:
        flags = self.flags.split()
        return {name: role for role, names in self.options.items() for name in names.split() if name not in flags}

    @cached_property
    def _valued(self) -> frozenset[str]:
        return frozenset(self.roles)

    @cached_property
    def _layout(self) -> list[str]:
        layout = self.operands.split()
        if not {role.removesuffix("...") for role in layout} <= set(get_args(Role)):
            raise ValueError(f"no such role in {self.operands!r}")
        return layout

    @cached_property
    def _last_parsed(self) -> int | None:
        """What follows a wrapped command, a script or a joined command line belongs to that and is not parsed."""
        ends = (*_COMMAND_ROLES, "script", "shell...")
        return next((at for at, role in enumerate(self._layout) if role in ends), None)

    @cached_property
    def has_subcommands(self) -> bool:
        return self.handler == "git" or any(case.on for case in self.cases)

    @cached_property
    def _subcommands(self) -> list[list[str]]:
        return [alternative.split() for alternative in self.on.split("|")]

    @cached_property
    def _first_words(self) -> frozenset[str] | None:
        """One of these must be an operand for the case to fit. It is None if any word may do."""
        firsts = frozenset(words[0] if words else "*" for words in self._subcommands)
        return None if any("*" in word or "?" in word for word in firsts) else firsts

    def parse(self, arguments: list[str], skipped: int = 0) -> Parsed:
        stop_at = None if self._last_parsed is None else self._last_parsed + skipped
        return parse_options(arguments, self._valued, clusters=self.clusters, stop_at=stop_at)

    def assign_roles(self, operands: list[str]) -> Iterator[tuple[str, list[str]]]:
        """Share out the operands. A role ending in `...` takes all that the later roles leave."""
        at = 0
        for position, role in enumerate(self._layout):
            takes_rest = role.endswith("...") or role in _COMMAND_ROLES
            end = max(at, len(operands) - (len(self._layout) - position - 1)) if takes_rest else at + 1
            yield role.removesuffix("..."), operands[at:end]
            at = end

    def select(self, arguments: list[str], parsed: Parsed, name: str = "") -> tuple["Entry", Parsed]:
        """Return the first case that fits, or else this entry, and the arguments after any subcommand.

        `parsed` is the arguments as this entry parses them.
        """
        leading = {word.lower() for word in parsed.operands[:_SUBCOMMAND_REACH]}
        for case in self.cases:
            if case._first_words and case._first_words.isdisjoint(leading):
                continue
            taken = case._subcommand_length(parsed)
            if taken is None or (case.named and name not in case.named.split()):
                continue
            own = case.parse(arguments, taken)
            if case._fits(own):
                taken = case._subcommand_length(own) or taken
                del own.operands[:taken]
                own.separator = None if own.separator is None else max(own.separator - taken, 0)
                return case, own
        return self, parsed

    def _subcommand_length(self, parsed: Parsed) -> int | None:
        for words in self._subcommands:
            if (length := _match(words, parsed, 0)) is not None:
                return length
        return None

    def _fits(self, parsed: Parsed) -> bool:
        if self.given and not (parsed.has(self.given) or parsed.has_value(self.given)):
            return False
        if self.unless and (parsed.has(self.unless, exactly=True) or parsed.has_value(self.unless)):
            return False
        return not self.matching or any(re.fullmatch(self.matching, word.lower(), re.S) for word in parsed.operands)


class Names(Struct, forbid_unknown_fields=True):
    everyday: frozenset[str]
    packages: dict[str, str]


@cache
def special_names() -> Names:
    return shipped("remit.effects", "names.toml", Names)


def _match(words: list[str], parsed: Parsed, at: int) -> int | None:
    if not words:
        return at
    for position in range(at, min(len(parsed.operands), at + _SUBCOMMAND_REACH)):
        is_anywhere = words[0] == "**"
        fits = match_name(words[is_anywhere], parsed.operands[position].lower())
        if fits and (end := _match(words[1 + is_anywhere :], parsed, position + 1)) is not None:
            return end
        if not is_anywhere and position not in parsed.doubtful:
            break
    return None


@cache
def catalogue() -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for file in files("remit.effects").joinpath("data", "programs").iterdir():
        for names, table in shipped_table("remit.effects", f"programs/{file.name}").items():
            shared = {key: value for key, value in table.items() if key != "cases"}
            cases = [shared | case | {"options": _options(shared, case)} for case in table.get("cases", ())]
            entry = msgspec.convert(shared | {"cases": cases}, Entry)
            for name in names.split():
                if entries.setdefault(name, entry) is not entry:
                    raise ValueError(f"{name} has two entries")
    return entries


def _options(program: dict[str, dict[str, str]], case: dict[str, dict[str, str]]) -> dict[str, str]:
    own = case.get("options", {})
    taken = " ".join(own.values()).split()
    merged = {role: " ".join(set(names.split()) - set(taken)) for role, names in program.get("options", {}).items()}
    return merged | {role: f"{merged.get(role, '')} {names}" for role, names in own.items()}


def find_entry(name: str) -> Entry | None:
    """Look a program up, also as `python3.12`, `gcc-13` or `mkfs.ext4`."""
    entries = catalogue()
    return entries.get(name) or entries.get(_VERSIONED.sub("", name)) or entries.get(name.partition(".")[0] + ".*")
