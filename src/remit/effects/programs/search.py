"""Programs that find files, and those that run a command for each."""

import os
import re
import shlex
from dataclasses import replace
from itertools import pairwise

from remit.effects import marks
from remit.effects.programs.catalogue import Entry
from remit.effects.programs.command import Command
from remit.effects.programs.options import Parsed, parse_options
from remit.effects.programs.roles import apply_options

SOME_NAME = marks.ONE + marks.NAME

_NAME_TESTS = frozenset(["-name", "-iname", "-path", "-ipath", "-wholename"])
_NARROWING = re.compile(r"-(?:i?regex|empty|[acm](?:time|min)|[ac]?newer\w*|size|perm|i?lname|user|inum|xtype)")
_RUNNERS = frozenset(["-exec", "-execdir", "-ok", "-okdir"])
_PLACEHOLDER = re.compile(r"\{(?:\d*|\.|/|//|/\.)\}")


def find(command: Command, _entry: Entry, _parsed: Parsed) -> str:
    words = [word for word in command.arguments if word not in ("-H", "-L", "-P", "-E", "-x")]
    start = next((at for at, word in enumerate(words) if word.startswith("-") or word in ("(", "!")), len(words))
    tests, commands = _split_expression(words[start:])
    survey, roots, endings = command.survey, words[:start] or ["."], _endings(tests)
    survey.step(len(tests) + len(roots) * len(endings) * (1 + len(commands)))
    found = [survey.spend(f"{root.rstrip('/')}/{ending}") for root in roots for ending in endings]
    output, deletes = "", "-delete" in tests
    for path in found:
        if deletes:
            command.delete(path)
        for action, argv in commands:
            inside = command.within(os.path.dirname(path)) if action.endswith("dir") else command
            item = command.path(path) if inside is not command else path
            output += inside.run([survey.substitute(word, "{}", item) for word in argv])
    for test, value in pairwise(tests):
        if test in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            command.write(value)
    if "-printf" in tests or "-ls" in tests:
        return marks.LOCAL
    return marks.some_lines(output) if commands else "".join(f"{path}\n" for path in found)


def _split_expression(words: list[str]) -> tuple[list[str], list[tuple[str, list[str]]]]:
    tests: list[str] = []
    commands: list[tuple[str, list[str]]] = []
    current = tests
    for word in words:
        if current is not tests and (word == ";" or (word == "+" and current[-1:] == ["{}"])):
            current = tests
        elif current is tests and word in _RUNNERS:
            current = []
            commands.append((word, current))
        else:
            current.append(word)
    return tests, commands


def _endings(tests: list[str]) -> list[str]:
    """Return patterns, below a starting point, that cover all that the tests select."""
    endings, is_narrowed = [], False
    padded = ["", *tests, "", "", ""]
    for at, test in enumerate(tests, 1):
        is_narrowed = is_narrowed or bool(_NARROWING.fullmatch(test)) or padded[at : at + 2] == ["-type", "l"]
        if test in _NAME_TESTS and padded[at - 1] not in ("!", "-not") and padded[at + 2 : at + 4] != ["-prune", "-o"]:
            pattern = marks.from_glob(padded[at + 1]).removeprefix("./").removeprefix(marks.NAME + "/")
            endings.append(f"{marks.BELOW}/{pattern}")
    return endings or [f"{marks.BELOW}/{SOME_NAME}" if is_narrowed else marks.BELOW]


def fd(command: Command, entry: Entry, _parsed: Parsed) -> str:
    words = command.arguments
    start = next((at for at, word in enumerate(words) if word in ("-x", "-X", "--exec", "--exec-batch")), len(words))
    parsed = entry.parse(words[:start])
    command, _ = apply_options(command, entry, parsed)
    pattern, *roots = parsed.operands or [""]
    name = pattern.strip("^$").replace("\\.", ".")
    ending = marks.from_glob(name) if re.fullmatch(r"[\w.*-]{2,}", name) else marks.PLAIN
    roots = roots + parsed.values("--search-path") or ["."]
    found = [command.survey.spend(f"{root.rstrip('/')}/{marks.BELOW}/{ending}") for root in roots]
    if template := words[start + 1 :]:
        return marks.some_lines("".join(command.run(_filled(command, template, path)) for path in found))
    return "".join(f"{path}\n" for path in found)


def _filled(command: Command, template: list[str], item: str) -> list[str]:
    command.survey.step(len(template))
    filled = [command.survey.substitute(_PLACEHOLDER.sub("{}", word), "{}", item) for word in template]
    return filled if filled != template else [*template, item]


def _items(text: str, *, by_line: bool) -> list[str]:
    text = text.replace("\0", "\n")
    if by_line:
        return [line for line in text.splitlines() if line]
    try:
        return shlex.split(text) if len(text) < 10_000 else text.split()
    except ValueError:
        return text.split()


def xargs(command: Command, _entry: Entry, parsed: Parsed) -> str:
    text = "".join(map(command.read, parsed.values("-a --arg-file") or ["-"]))
    placeholders = parsed.values("-I -J --replace") or (["{}"] if parsed.has("-i --replace") else [])
    for delimiter in parsed.values("-d --delimiter"):
        text = command.survey.substitute(text, delimiter or "\n", "\n")
    # Splitting with quotes is slow, and a long text is split into many words.
    command.survey.step(min(len(text), 10_000) // 8 + len(text) // 64)
    items = _items(text, by_line=bool(placeholders) or parsed.has("-0 --null -d --delimiter"))
    argv, command = parsed.operands or ["echo"], replace(command, stdin=None)
    if placeholders:
        fill = command.survey.substitute
        runs = ([fill(word, placeholders[0], item) for word in argv] for item in items or [marks.PLAIN])
    else:
        batches = [items, *([item] for item in items)] if parsed.has("-n -L --max-args") else [items]
        runs = (argv + batch for batch in batches)
    return marks.some_lines("".join(map(command.run, runs)))


def parallel(command: Command, entry: Entry, _parsed: Parsed) -> str:
    words = command.arguments
    start = next((at for at, word in enumerate(words) if word.startswith(":::")), len(words))
    template = parse_options(words[:start], frozenset(entry.roles), stop_at=0).operands
    items = [word for word in words[start:] if not word.startswith(":::")]
    if "::::" in words:
        items = [command.read(word) for word in items]
    for item in items or _items(command.stdin or "", by_line=True) or [marks.PLAIN]:
        command.shell(" ".join(_filled(command, template, shlex.quote(item))) if template else item)
    return marks.LOCAL


HANDLERS = {handler.__name__: handler for handler in (find, fd, xargs, parallel)}
