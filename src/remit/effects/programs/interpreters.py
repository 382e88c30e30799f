"""Shells and language runtimes: finds the code that each would run, and has it judged."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from remit.core import limits
from remit.core.effects import Risk
from remit.effects import marks
from remit.effects.programs.catalogue import Entry
from remit.effects.programs.command import Command
from remit.effects.programs.options import Parsed
from remit.effects.programs.roles import apply_options, apply_role
from remit.effects.scripts import javascript, python, tokens

_SHEBANG = re.compile(r"#![ \t]*(?:\S*/env[ \t]+)?(\S+)")
_LANGUAGES = {"ruby": "ruby", "perl": "perl", "php": "php", "lua": "perl", "rscript": "perl", "osascript": "perl"}

# Judges code, given the file that it is in and its arguments.
_Read = Callable[[Command, str, str, list[str]], None]


def run_file(command: Command, word: str) -> None:
    """Judge a file that is run directly, if this same call wrote it."""
    for code in command.script(word):
        interpreter = _SHEBANG.match(code)
        default = "python" if word.endswith(".py") else "sh"
        # As in the shell, `_` names the file that is run.
        inner = replace(command, stdin=code, variables={**command.variables, "_": (word,)})
        inner.run([interpreter[1] if interpreter else default, "-", *command.arguments])


def _sources(command: Command, inline: list[str], operands: list[str]) -> tuple[list[str], list[str]]:
    """Return the code that can be seen, and the arguments that it gets."""
    if inline:
        return ["\n".join(inline)], operands
    script, *arguments = operands or ["-"]
    apply_role(command, "mention", arguments)
    return command.script(script), arguments


def shell(command: Command, entry: Entry, _parsed: Parsed) -> str:
    parsed = entry.parse([f"-{word[1:]}" if re.fullmatch(r"\+\w+", word) else word for word in command.arguments])
    apply_options(command, entry, parsed)
    if parsed.has("-n --version --help", exactly=True):
        return marks.LOCAL
    if parsed.has("-c --command", exactly=True):
        code, *arguments = parsed.values("--command") + parsed.operands or [""]
        return command.shell(code, arguments or [command.name])
    operands = ["-", *parsed.operands] if parsed.has("-s") else parsed.operands
    codes, arguments = _sources(command, [], operands)
    inner = command if operands[:1] not in ([], ["-"]) else replace(command, stdin=None)
    return "".join(inner.shell(code, [command.name, *arguments]) for code in codes) or marks.LOCAL


def _judge(command: Command, inline: list[str], operands: list[str], read: _Read) -> str:
    codes, arguments = _sources(command, inline, operands)
    is_piped = not inline and operands[:1] in ([], ["-"])
    file = "-c" if inline else "".join(command.variables.get("_", "-")) if is_piped else operands[0]
    for code in codes:
        is_hidden = not marks.MARK.sub("", code).strip()
        if is_hidden and marks.DOWNLOADED in code:
            command.flag(Risk.DOWNLOADED_CODE)
        elif is_hidden and marks.GAP.search(code):
            command.survey.unknown("the code to run is worked out as the command runs")
        elif len(code) > limits.SCRIPT_CHARS:
            command.survey.unknown("the script is too long")
        else:
            read(replace(command, stdin=None) if is_piped else command, code, file, arguments)
    return marks.gaps(marks.LOCAL + (command.stdin or "")).replace(marks.SECRET, "")


def python_runtime(command: Command, entry: Entry, _parsed: Parsed) -> str:
    # Everything after `-c CODE` or `-m MODULE` belongs to that code.
    words = command.arguments
    end = next((at for at, word in enumerate(words) if re.match(r"-[bBdEIOPqsSuv]*[cm]", word)), len(words))
    end += 1 if end < len(words) and words[end][-1] in "cm" and len(words[end].lstrip("-bBdEIOPqsSuv")) == 1 else 0
    parsed = entry.parse(words[: end + 1])
    operands = parsed.operands + words[end + 1 :]
    if modules := parsed.values("-m"):
        return command.run(["remit" if modules[0].partition(".")[0] == "remit" else modules[0], *operands])
    if operands and operands[0].endswith(("manage.py", "setup.py")):
        command.run([operands[0].rpartition("/")[2], *operands[1:]])
    if parsed.has("-V --version -h --help", exactly=True):
        return marks.PLAIN
    return _judge(command, parsed.values("-c"), operands, python.judge)


def runtime(command: Command, entry: Entry, parsed: Parsed) -> str:
    """Node, Ruby, Perl, PHP and their like."""
    language = _LANGUAGES.get(command.name.rstrip("0123456789."), "javascript")
    is_in_place = language in ("perl", "ruby") and any(re.match(r"-[0-9anplw]*i", word) for word in command.arguments)
    if is_in_place:
        parsed = entry.parse([re.sub(r"^(-[0-9anplw]*i)\W.*", r"\1", word) for word in command.arguments])
    if command.arguments in (["-v"], ["-V"], ["--version"], ["-h"], ["--help"]):
        return marks.PLAIN
    command, _ = apply_options(command, entry, parsed)
    inline = parsed.values("-r" if language == "php" else "-e -E --eval --print -pe")
    if language == "javascript" and (parsed.has("-p") or command.arguments[:1] == ["eval"]) and not inline:
        inline = parsed.operands[:1]
    if parsed.operands[:1] and "://" in parsed.operands[0] and not inline:
        command.flag(Risk.DOWNLOADED_CODE)
    arguments = parsed.operands if inline else parsed.operands[1:]
    content = ""
    for file in arguments if is_in_place or (language in ("perl", "ruby") and parsed.has("-n -p")) else ():
        command.write(file) if is_in_place else (content := command.read(file))
    read = javascript.judge if language == "javascript" else partial(_read_roughly, language)
    return content + _judge(command, inline, parsed.operands, read)


def _read_roughly(language: str, command: Command, code: str, _file: str, arguments: list[str]) -> None:
    tokens.judge(language, command, code, arguments)


HANDLERS = {"shell": shell, "python": python_runtime, "runtime": runtime}
