"""Spots database statements that destroy data."""

import re

from remit.core.effects import Risk
from remit.effects import marks
from remit.effects.programs.command import Command

_DATA = re.compile(r"'[^']*+'|--\s[^\n]*+|/\*(?>[^*]|\*(?!/))*+(?:\*/)?")
_ALWAYS = re.compile(
    r"^\s*(?:drop\s+(?!index|view|trigger|function|temp)\w|truncate\s|flush(?:all|db)\b|drop\s*$)"
    r"|\bdrop\s+column\b|\.(?:dropdatabase|drop|dropallusers)\s*\(|\.(?:deletemany|remove)\s*\(\s*+(?:\{\s*\})?\s*\)",
    re.IGNORECASE,
)
_ALTERS = re.compile(r"\s*alter\s+table\b", re.IGNORECASE)
# The word `column` is optional, so this lists what else can be dropped from a table.
_DROPS_COLUMN = re.compile(
    r"\bdrop\s++(?!(?:constraint|index|key|foreign|primary|check|default|not|identity|expression)\b)", re.IGNORECASE
)
_INCLUDED = re.compile(r"^[ \t]*+(?:\\ir?|\\include|\.read|source|\\\.)[ \t]++([^\s;]+)", re.MULTILINE)
_CHANGES_ROWS = re.compile(r"\s*(?:delete\s+from|update\s+\S+\s+set)\b", re.IGNORECASE)
_NARROWED = re.compile(r"\bwhere\s++(?!(?:1\s*=\s*1|true|1)\s*$)\S", re.IGNORECASE)
_SHELL_ESCAPE = re.compile(r"^[ \t]*(?:\\!|\.shell|\.system|system)[ \t](.*)", re.MULTILINE)


def _blanked(data: re.Match[str]) -> str:
    return " ? " if data[0].startswith("'") else " "


def is_destructive(text: str) -> bool:
    statements = {statement.strip() for statement in _DATA.sub(_blanked, text).split(";")}
    return any(
        any(map(_ALWAYS.search, {statement, *statement.splitlines()}))
        or (_CHANGES_ROWS.match(statement) and not _NARROWED.search(statement))
        or (_ALTERS.match(statement) and _DROPS_COLUMN.search(statement))
        for statement in statements
    )


def judge(command: Command, text: str) -> None:
    command.survey.step(len(text) // 32)
    if is_destructive(text):
        command.survey.run(command.survey.source, Risk.DESTROY)
    elif marks.DOWNLOADED in text:
        command.flag(Risk.DOWNLOADED_CODE)
    for code in _SHELL_ESCAPE.findall(text):
        command.shell(code)
    for word in _INCLUDED.findall(text):
        for included in command.survey.written(command.path(word)):
            judge(command, included)
