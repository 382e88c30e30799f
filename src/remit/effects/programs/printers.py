"""Programs whose output can be worked out, which later commands may use as paths or code."""

import os
import re
from itertools import takewhile

from remit.effects import marks
from remit.effects.escapes import unescape
from remit.effects.network import is_secret_name, secret_mark
from remit.effects.programs.catalogue import Entry
from remit.effects.programs.command import Command
from remit.effects.programs.options import Parsed
from remit.effects.programs.roles import REMIT_PROCESS, apply_options, run_wrapped

_CONVERSION = re.compile(r"(%[-+ #0-9.*]{0,20}[a-zA-Z%])")


def echo(command: Command, _entry: Entry, _parsed: Parsed) -> str:
    flags = list(takewhile(re.compile(r"-[neE]+").fullmatch, command.arguments))
    text, options = " ".join(command.arguments[len(flags) :]), "".join(flags)
    unescaped = unescape(text, command.survey.step, like_echo=True)
    if "e" in options:
        text = unescaped
    elif unescaped != text:
        text += marks.OBSCURED  # bash prints the escapes, but zsh and sh read them.
    return text + ("" if "n" in options else "\n")


def printf(command: Command, _entry: Entry, _parsed: Parsed) -> str:
    template, *values = command.arguments[command.arguments[:1] == ["--"] :] or [""]
    pieces, output, at = _CONVERSION.split(template), [], 0
    while True:
        command.survey.step(len(pieces))
        for position, piece in enumerate(pieces):
            if position % 2 == 0 or piece == "%%":
                output.append(command.survey.spend("%" if position % 2 else unescape(piece, command.survey.step)))
            else:
                output.append(_convert(command, piece, values[at] if at < len(values) else ""))
                at += 1
        if not 0 < at < len(values):
            return "".join(output)


def _convert(command: Command, conversion: str, value: str) -> str:
    if conversion[-1] in "dif":
        return marks.PLAIN
    if conversion == "%b":
        return unescape(value, command.survey.step, like_echo=True)
    return value if re.fullmatch(r"%[-\d]*s", conversion) else marks.derived(value)


def basename(_command: Command, _entry: Entry, parsed: Parsed) -> str:
    path, suffix = [*parsed.operands, "", ""][:2]
    name = os.path.basename(path.rstrip("/")).removesuffix(suffix)
    if marks.gaps(name) in (marks.UNKNOWN, marks.LOCAL) or name == marks.BELOW:
        return marks.PLAIN
    return name


def dirname(_command: Command, _entry: Entry, parsed: Parsed) -> str:
    paths = (path.rstrip("/") or path for path in parsed.operands)
    return "\n".join(marks.gaps(os.path.basename(path)) or os.path.dirname(path) or "." for path in paths)


def realpath(command: Command, _entry: Entry, parsed: Parsed) -> str:
    paths = [command.path(word) for word in parsed.operands or ["."]]
    command.survey.step(sum(path.count("/") for path in paths))
    return "\n".join(path if marks.GAP.search(path) else os.path.realpath(path) for path in paths)


def which(_command: Command, _entry: Entry, parsed: Parsed) -> str:
    return "".join(f"{name}\n" if "/" in name else f"{marks.UNKNOWN}/{name}\n" for name in parsed.operands)


def cat(command: Command, _entry: Entry, parsed: Parsed) -> str:
    content = "".join(map(command.read, parsed.operands or ["-"]))
    if parsed.options or not parsed.operands or "-" in parsed.operands:
        return content
    return marks.Verbatim(content, [command.path(word) for word in parsed.operands])


def tally(command: Command, _entry: Entry, parsed: Parsed) -> str:
    """`wc`, `du` and the checksums, which print a figure and then a path."""
    if parsed.has("--check --files0-from --tag") or ("sum" in command.name and parsed.has("-c")):
        return marks.UNKNOWN
    if command.name != "du":
        gap = "  " if "sum" in command.name else " "
        return "".join(f"{marks.PLAIN}{gap}{word}\n" for word in parsed.operands) or marks.PLAIN
    below = "" if parsed.has("-s --summarize") else f"/{marks.BELOW}"
    return "".join(f"{marks.PLAIN}\t{word}{below}\n" for word in parsed.operands or ["."])


def pwd(command: Command, _entry: Entry, _parsed: Parsed) -> str:
    return command.cwd + "\n"


def mktemp(command: Command, _entry: Entry, parsed: Parsed) -> str:
    template = (parsed.operands or ["tmp."])[0].replace("XXX", "") + marks.PLAIN
    folder = "/tmp" if not parsed.operands or parsed.has("-t --tmpdir") else "."
    path = command.path(os.path.join((parsed.values("-p --tmpdir") or [folder])[0], template))
    command.survey.make_folder(path, command.cwd)
    return path + "\n"


def ls(command: Command, _entry: Entry, parsed: Parsed) -> str:
    if parsed.has("-l -R"):
        return marks.LOCAL
    is_named = parsed.has("-d")
    words = parsed.operands or ["."]
    names = (word if is_named or not command.survey.is_folder(command.path(word)) else marks.NAME for word in words)
    return "".join(f"{name}\n" for name in names)


def env(command: Command, entry: Entry, parsed: Parsed) -> str:
    command, _ = apply_options(command, entry, parsed)
    if split := parsed.values("-S --split-string"):
        return command.shell(" ".join([*split, *parsed.operands]))
    output = run_wrapped(command, parsed.operands)
    return output if any("=" not in word for word in parsed.operands) else marks.ENVIRONMENT


def printenv(command: Command, _entry: Entry, parsed: Parsed) -> str:
    command.survey.secret_variables.update(filter(is_secret_name, parsed.operands))
    values = (secret_mark(name) if is_secret_name(name) else marks.LOCAL for name in parsed.operands)
    return "\n".join(values) or marks.ENVIRONMENT


def pgrep(_command: Command, _entry: Entry, parsed: Parsed) -> str:
    """What was searched for stays in the output, so that `kill` can tell whose process it is."""
    return marks.PLAIN + ("remit" if REMIT_PROCESS.search(" ".join(parsed.operands)) else "")


HANDLERS = {
    handler.__name__: handler
    for handler in (echo, printf, basename, dirname, realpath, which, cat, tally, pwd, mktemp, ls, env, printenv, pgrep)
}
