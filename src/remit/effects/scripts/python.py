"""Reads a Python script."""

import ast
import re
import warnings
from functools import partial

from remit.effects import marks
from remit.effects.programs.command import Command
from remit.effects.scripts.reader import Reader
from remit.effects.scripts.values import Items, Thing
from remit.effects.survey import Survey

_TOKEN = re.compile(
    r"""#[^\n]*+|(?P<fields>[fF][rR]?|[rR][fF])?(?P<quote>"{3}|'{3}|["'])"""
    r"(?>\\.|(?!(?P=quote)).)*+(?P=quote)?|\w++|\S",
    re.DOTALL,
)


def judge(command: Command, code: str, file: str, arguments: list[str]) -> None:
    reader = Reader("python", command, arguments, partial(_parse, command.survey))
    reader.provided |= {
        "builtins.__file__": file,
        "sys.argv": Items([file, *arguments]),
        "sys.executable": "python",
        "sys.stdin": Thing("File", command.stdin or ""),
        "os.environ": Thing("os.environ", marks.ENVIRONMENT),
        "os.sep": "/",
        "os.devnull": "/dev/null",
        **{f"os.O_{flag}": "w" for flag in ("WRONLY", "RDWR", "APPEND", "CREAT", "TRUNC")},
        "os.O_RDONLY": "r",
    }
    reader.read(code)


def _parse(survey: Survey, code: str) -> list[ast.stmt] | None:
    # A mark is fine inside a string. Where the shell put one among the code itself, it is read as a name.
    for attempt in dict.fromkeys([code, marks.MARK.sub("_", code)]):
        survey.step(_cost(code))
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(attempt).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
    survey.unknown("the Python code could not be parsed")
    return None


def _cost(code: str) -> int:
    """The parser takes about a kilobyte for each token, and in 3.11 goes through an f-string again for each field."""
    tokens = sum(len(found[0]) if found["fields"] else 1 for found in _TOKEN.finditer(code))
    return tokens // 2 + len(code) // 32 + code.count("{") * len(code) // 100_000
