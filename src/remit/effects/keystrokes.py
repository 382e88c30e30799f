"""Judges text that is typed into a running process.

Nothing says which program reads it. So it is read as shell, Python and SQL, and whatever harm any of them shows counts.
"""

import re
import shlex
from collections.abc import Iterable

from remit.core import limits
from remit.core.effects import Risk
from remit.effects.programs.dispatch import is_notable
from remit.effects.programs.queries import is_destructive
from remit.effects.shell.interpreter import survey_command
from remit.effects.survey import Survey

_KEYS = {"enter": "\n", "return": "\n", "kpenter": "\n", "c-m": "\n", "c-j": "\n", "space": " ", "tab": "\t"}
_KEYS |= {"c-c": "\x03", "c-d": "\x04", "bspace": "\b", "backspace": "\b"}
_NAMED_KEY = re.compile(r"(?i)(?:[cms]-)+.+|\^.|up|down|left|right|home|end|esc(?:ape)?|[np]page|page\w+|delete|f\d\d?")
_EDITING = re.compile(r"[\x00-\x02\x05-\x08\x0b\x0c\x0e-\x1f\x7f]")
_LASTING = re.compile(r"(?m)(?:^|[;&] *)((?:cd|pushd) +[^\s;&|$`()<>]++|(?:import|from) [\w., ]++$|\w+=[\w./~-]++$)")
_LASTING_LINES = 8


def keys_as_text(keys: Iterable[str]) -> str:
    """Keys are named as tmux names them, and any other word is typed as it stands."""
    return "".join(_KEYS.get(key.lower()) or ("\x1b" if _NAMED_KEY.fullmatch(key) else key) for key in keys)


def survey_typing(survey: Survey, text: str, earlier: str) -> str:
    """`earlier` is what this returned last time: the lines that have a lasting effect, then an unfinished one."""
    lasting, _, unfinished = earlier.rpartition("\n")
    text = re.sub(r"\r\n?|\x04", "\n", text)
    typed = (unfinished + text).replace("\x03", "\n")
    # An arrow key alone moves through a menu. Among other text it changes the line in a way that cannot be followed.
    if any(_EDITING.search(line) and re.sub(r"\x1b(?:[\[O][A-D])?|\s", "", line) for line in typed.split("\n")):
        survey.unknown("the line is edited with control keys")
    with survey.keeping(is_notable):
        for whole in dict.fromkeys([typed, text]):
            _survey_as_any(survey, lasting, _EDITING.sub("", whole))
    done, _, unfinished = typed.rpartition("\n")
    if len(unfinished) > limits.PATH_CHARS:
        survey.unknown("the unfinished line is too long to remember")
    kept = [*filter(None, lasting.split("\n")), *_LASTING.findall(done)][-_LASTING_LINES:]
    return "\n".join([*(line[: limits.PATH_CHARS] for line in kept), unfinished[-limits.PATH_CHARS :]])


def _survey_as_any(survey: Survey, lasting: str, text: str) -> None:
    imports = [line for line in lasting.split("\n") if line.startswith(("import ", "from "))]
    moves = [line for line in lasting.split("\n") if line not in imports]
    if is_destructive(text):
        survey.run(text, Risk.DESTROY)
    # One line that does not parse stops neither a shell nor an interpreter from running the next.
    for code in dict.fromkeys([text, *filter(None, text.split("\n"))]):
        survey_command(survey, "\n".join([*moves, code]))
        if "(" in code:
            survey_command(survey, "python -c " + shlex.quote("\n".join([*imports, code])))
