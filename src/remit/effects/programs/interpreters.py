"""Shells and language runtimes: finds the code that each would run, and has it judged."""

import re
from collections.abc import Callable
from dataclasses import replace

from remit.core import limits
from remit.core.effects import Risk
from remit.effects import marks
from remit.effects.programs.catalogue import Entry
from remit.effects.programs.command import Command
from remit.effects.programs.options import Parsed
from remit.effects.programs.roles import apply_options, apply_role
from remit.effects.scripts import python, tokens

_SHEBANG = re.compile(r"#![ \t]*(?:\S*/env[ \t]+)?(\S+)")
_LANGUAGES = {"ruby": "ruby", "perl": "perl", "php": "php", "lua": "perl", "rscript": "perl", "osascript": "perl"}


def run_file(command: Command, word: str) -> None:
    """Judge a file that is run directly, if this same call wrote it."""
    for code in command.script(word):
        interpreter = _SHEBANG.match(code)
        default = "python" if word.endswith(".py") else "sh"
        replace(command, stdin=code).run([interpreter[1] if interpreter else default, "-", *command.arguments])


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


def _judge(
    command: Command, codes: list[str], arguments: list[str], read: Callable[[Command, str, list[str]], None]
) -> str:
    for code in codes:
        if marks.DOWNLOADED in code and not marks.MARK.sub("", code).strip():
            command.flag(Risk.DOWNLOADED_CODE)
        elif marks.GAP.search(code) and not marks.MARK.sub("", code).strip():
            command.survey.unknown("the code to run is worked out as the command runs")
        elif len(code) > limits.SCRIPT_CHARS:
            command.survey.unknown("the script is too long")
        else:
            read(command, code, arguments)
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
    return _judge(command, *_sources(command, parsed.values("-c"), operands), python.judge)


def runtime(command: Command, entry: Entry, parsed: Parsed) -> str:
    """Node, Ruby, Perl, PHP and their like."""
    language = _LANGUAGES.get(command.name.rstrip("0123456789."), "javascript")
    is_in_place = language in ("perl", "ruby") and any(re.match(r"-[0-9anplw]*i", word) for word in command.arguments)
    if is_in_place:
        parsed = entry.parse([re.sub(r"^(-[0-9anplw]*i)\W.*", r"\1", word) for word in command.arguments])
    command, _ = apply_options(command, entry, parsed)
    inline = parsed.values("-r" if language == "php" else "-e -E --eval --print -pe")
    if language == "javascript" and (parsed.has("-p") or command.arguments[:1] == ["eval"]) and not inline:
        inline = parsed.operands[:1]
    if parsed.operands[:1] and "://" in parsed.operands[0] and not inline:
        command.flag(Risk.DOWNLOADED_CODE)
    codes, arguments = _sources(command, inline, parsed.operands)
    content = ""
    for file in arguments if is_in_place or (language in ("perl", "ruby") and parsed.has("-n -p")) else ():
        command.write(file) if is_in_place else (content := command.read(file))
    return content + _judge(command, codes, arguments, lambda *given: tokens.judge(language, *given))


HANDLERS = {"shell": shell, "python": python_runtime, "runtime": runtime}
