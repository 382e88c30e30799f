"""The builtins that change the shell's own state."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest

from remit.effects import marks
from remit.effects.programs.command import Command
from remit.effects.programs.options import parse_options
from remit.effects.shell.state import Outcome, State, alias_variable

_Builtin = Callable[[Command, State], Outcome]


def _cd(command: Command, state: State) -> Outcome:
    operands = parse_options(command.arguments).operands
    word = operands[0] if operands else state.variables.get("HOME", (command.survey.scene.home,))
    if word == "-":
        word = state.variables.get("OLDPWD", ())
    word = word if isinstance(word, str) else "".join(word) or marks.UNKNOWN
    if "CDPATH" in state.variables and not word.startswith(("/", ".")):
        word = marks.UNKNOWN
    folder = command.path(word)
    if "-P" in command.arguments and not marks.GAP.search(folder):
        folder = os.path.realpath(command.survey.locate(word, state.cwd))
    # When the folder is missing, what follows a `;` runs where the shell already was.
    is_certain = len(operands) < 2 and (marks.WILDCARD.search(folder) or command.survey.is_folder(folder))
    return Outcome([state.moved(folder)], [] if is_certain else [state])


def _pushd(command: Command, state: State) -> Outcome:
    if len(command.arguments) != 1 or command.arguments[0][:1] in "+-":
        return Outcome.either([replace(state.moved(marks.UNKNOWN), pushed=(marks.UNKNOWN,))])
    outcome = _cd(command, state)
    return Outcome([replace(moved, pushed=(state.cwd, *state.pushed)) for moved in outcome.succeeded], outcome.failed)


def _popd(command: Command, state: State) -> Outcome:
    if not state.pushed:
        return Outcome([], [state])
    folder = marks.UNKNOWN if command.arguments else state.pushed[0]
    return Outcome([replace(state.moved(folder), pushed=state.pushed[1:])], [])


def _read(command: Command, state: State) -> Outcome:
    """`read` and `mapfile`. Each line of a listing gives a state of its own."""
    is_read = command.name == "read"
    parsed = parse_options(command.arguments, frozenset(f"-{letter}" for letter in ("adinNptu" if is_read else "dn")))
    lines = command.survey.scan(command.stdin or marks.UNKNOWN).replace("\0", "\n").splitlines() or [""]
    if parsed.has("-u -n -N -C") or any(parsed.values("-d")):
        lines = [marks.derived("".join(lines) + marks.UNKNOWN)]
    if parsed.has("-C"):
        command.survey.unknown("mapfile runs a callback")
    if not is_read:
        return Outcome.either([state.assign((parsed.operands or ["MAPFILE"])[0], *lines)])
    names = [*parsed.values("-a"), *parsed.operands] or ["REPLY"]
    separators, is_array = (state.variables.get("IFS") or (" \t\n",))[0], parsed.has("-a")
    states = []
    for line in dict.fromkeys(lines):
        command.survey.step(4 + len(names) + state.size // 16 + len(line) // 64)
        values = _read_line(line, names, separators, is_array=is_array)
        states.append(replace(state, variables={**state.variables, **values}))
    return Outcome.either(states)


def _read_line(line: str, names: list[str], separators: str, *, is_array: bool) -> dict[str, tuple[str, ...]]:
    """Share a line among the names. The last takes all that is left."""
    is_whole = len(names) == 1 and not is_array
    if is_whole and "\\" not in line:
        return {names[0]: (line.strip(),)}
    is_blank, has_blank = separators.isspace(), any(map(str.isspace, separators[:8]))
    # A mark may hide a separator, and blanks among other separators follow rules of their own.
    if "\\" in line or marks.MARK.search(line + separators) or is_blank != has_blank or not 0 < len(separators) < 8:
        return dict.fromkeys(names, (marks.derived(line),))
    separator = f"[{re.escape(separators)}]" + ("+" if is_blank else "")
    line = line.strip(separators) if is_blank else line
    fields = re.split(separator, line, maxsplit=0 if is_array else len(names) - 1)
    if not is_blank and is_array and not fields[-1]:
        fields.pop()
    elif not is_blank and len(re.findall(separator, fields[-1])) == 1:
        fields[-1] = fields[-1].rstrip(separators)
    if is_array:
        return {names[0]: tuple(fields)}
    return {name: (field,) for name, field in zip_longest(names, fields, fillvalue="")}


def _unset(command: Command, state: State) -> Outcome:
    parsed = parse_options(command.arguments)
    command.survey.step(len(state.functions) // 64)
    unset = set(parsed.operands)
    functions = {name: body for name, body in state.functions.items() if name not in unset}
    without_functions = replace(state, functions=functions)
    if parsed.has("-f"):
        return Outcome([without_functions], [])
    names = {name.partition("[")[0]: (marks.UNKNOWN,) if "[" in name else () for name in parsed.operands}
    variables = {**state.variables, **names}
    return Outcome([replace(state, variables=variables), replace(without_functions, variables=variables)], [])


def _set(command: Command, state: State) -> Outcome:
    arguments = [word[1:] and "-" + word[1:] if word.startswith("+") else word for word in command.arguments]
    valued = re.compile(r"-[a-zA-Z]*o")
    at = 0
    while at < len(arguments) and arguments[at].startswith("-") and arguments[at] not in ("-", "--"):
        at += 2 if valued.fullmatch(arguments[at]) else 1
    if at >= len(arguments) or arguments[at:] == ["-"]:
        return Outcome([state], [])
    rest = command.arguments[at + (arguments[at] in ("-", "--")) :]
    return Outcome([replace(state, arguments=(*(state.arguments[:1] or ("bash",)), *rest))], [])


def _shift(command: Command, state: State) -> Outcome:
    count = (command.arguments or ["1"])[0]
    is_exact = (
        count.isdecimal() and len(count) < 9 and not marks.GAP.search(command.survey.scan("".join(state.arguments)))
    )
    rest = state.arguments[1 + int(count) :] if is_exact else (marks.UNKNOWN,)
    return Outcome([replace(state, arguments=(*state.arguments[:1], *rest))], [state] if not rest else [])


def _alias(command: Command, state: State) -> Outcome:
    for name, equals, text in (word.partition("=") for word in command.arguments):
        command.survey.step(1 + state.size // 256)
        state = state.assign(alias_variable(name), text) if equals else state
    return Outcome([state], [])


def _getopts(command: Command, state: State) -> Outcome:
    for name in (*command.arguments[1:2], "OPTARG"):
        state = state.assign(name, marks.UNKNOWN)
    return Outcome.either([state])


def _let(command: Command, state: State) -> Outcome:
    for name in re.findall(r"[A-Za-z_]\w*", " ".join(command.arguments)):
        command.survey.step(1 + state.size // 256)
        state = state.assign(name, marks.PLAIN)
    return Outcome.either([state])


def _rebind(command: Command, state: State) -> Outcome:
    if command.name == "enable" or parse_options(command.arguments).has("-p"):
        command.survey.unknown(f"{command.name} changes what a command's name runs")
    return Outcome.either([state])


BUILTINS: dict[str, _Builtin] = {
    "alias": _alias,
    "cd": _cd,
    "enable": _rebind,
    "getopts": _getopts,
    "hash": _rebind,
    "let": _let,
    "mapfile": _read,
    "popd": _popd,
    "pushd": _pushd,
    "read": _read,
    "readarray": _read,
    "set": _set,
    "shift": _shift,
    "unset": _unset,
}
