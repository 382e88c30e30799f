"""Finds what judges a program: its entry in the catalogue, a handler, or the rules for strangers."""

import os
import re
from collections.abc import Callable
from dataclasses import replace

from remit.core.effects import Effect, Kind, Place, Risk
from remit.effects import marks
from remit.effects.programs import files, git, interpreters, printers, remote, reshaping, search, services, text, web
from remit.effects.programs.catalogue import Entry, find_entry, special_names
from remit.effects.programs.command import Command
from remit.effects.programs.options import Parsed
from remit.effects.programs.roles import apply_entry

_Handler = Callable[[Command, Entry, Parsed], str]

HANDLERS: dict[str, _Handler] = {
    name: handler
    for module in (files, git, interpreters, printers, remote, reshaping, search, services, text, web)
    for name, handler in module.HANDLERS.items()
}

_SYSTEM_FOLDERS = frozenset(["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"])
_SUBCOMMAND = re.compile(r"[a-z][a-z:-]{0,30}")
_PROSE_OPTION = re.compile(r"-[mk]$|-.*(?:message|title|body|desc|text|prompt|grep|pattern|name|query|comment|note)")
_BARE_OPTION = re.compile(r"-[\w-]+|\d+")
_STRANGER = Entry()


def judge_program(command: Command) -> str:
    """Note the effects of running a program, and return what it prints."""
    survey = command.survey
    # Each letter of `-abc` becomes an option, and the arguments are parsed again for each case that may fit.
    letters = sum(min(len(word), 64) for word in command.argv if word[:1] == "-" and word[1:2] != "-")
    survey.step(3 + (len(command.argv) + letters) // 2 + sum(map(len, command.argv)) // 256)
    survey.scan(command.stdin or "")
    return survey.spend(_judge(command))


def _judge(command: Command) -> str:
    survey, program = command.survey, command.argv[0]
    if marks.DOWNLOADED in program or "://" in program:
        command.flag(Risk.DOWNLOADED_CODE)
        return marks.DOWNLOADED
    if marks.MARK.search(command.name) and not _is_projects_own(command):
        survey.unknown("the program to run is worked out as the command runs")
    elif "/" in program or program.endswith(".py"):
        if original := survey.copies.get(command.path(program)):
            command.run([original, *command.arguments])
        interpreters.run_file(command, program)
        if not marks.GAP.search(command.path(program)) and survey.links:
            command = replace(command, argv=[command.path(program), *command.arguments])
    name, arguments = command.name, command.arguments
    shown = name if program.startswith("/") and os.path.dirname(program) in _SYSTEM_FOLDERS else program
    entry = find_entry(name)
    if entry is None:
        survey.run(shown)
        return _judge_stranger(command)
    parsed = entry.parse(arguments)
    first = "".join(parsed.operands[:1]) if entry.has_subcommands else ""
    survey.run(f"{shown} {first}" if _SUBCOMMAND.fullmatch(first) else shown)
    if marks.GAP.search(first) and (entry.handler == "git" or any(case.risk for case in entry.cases)):
        survey.unknown("the subcommand is worked out as the command runs")
    entry, parsed = entry.select(arguments, parsed, name)
    if entry.risk and not parsed.has("--help -help", exactly=True):
        command.flag(entry.risk)
    return HANDLERS.get(entry.handler, apply_entry)(command, entry, parsed)


def _is_projects_own(command: Command) -> bool:
    """As in `for test in tests/*.sh; do "$test"; done`."""
    path = command.path(command.argv[0])
    is_a_path = "/" in command.argv[0] and not marks.GAP.search(path)
    return is_a_path and command.survey.paths.place(Kind.READ, path) is Place.PROJECT


def _judge_stranger(command: Command) -> str:
    """It may be a wrapper, so whatever command its arguments spell is judged too."""
    survey, argv = command.survey, command.argv
    with survey.keeping(is_notable):
        for at, word in enumerate(argv[1:], 1):
            first, *rest = word.split(maxsplit=1) or [""]
            if not find_entry(os.path.basename(first)) or _PROSE_OPTION.match(argv[at - 1]):
                continue
            if first in special_names().everyday and argv[at - 1] != "--":
                continue
            # In `-R dropdb -V` the word is the option's value, since nothing follows for it to act on.
            is_value = argv[at - 1].startswith("-") and argv[at - 1] != "--"
            if rest:
                command.shell(word)
            elif (
                is_value
                and all(_BARE_OPTION.fullmatch(later) for later in argv[at + 1 : at + 9])
                and len(argv) < at + 10
            ):
                continue
            elif at + 1 < len(argv):
                command.run(argv[at:])
    for word in command.arguments:
        if ("/" in word or word.endswith(".json")) and survey.risk_of(Kind.WRITE, word, command.cwd) is Risk.TAMPER:
            survey.unknown(f"it is not known what {command.name} does to {word}")
    return apply_entry(command, _STRANGER, _STRANGER.parse(command.arguments))


def is_notable(effect: Effect) -> bool:
    if effect.kind is Kind.UNKNOWN:
        return "could not be parsed" not in (effect.note or "")
    return effect.risk is not None or (
        effect.kind in (Kind.WRITE, Kind.DELETE, Kind.SEND) and effect.place in (Place.OUTSIDE, Place.INTERNET)
    )
