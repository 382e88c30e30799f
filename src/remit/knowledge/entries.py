"""The format of memory.md. No I/O, and no trust: an entry's seal is only a claim until it is checked.

An entry is a heading with its time, a comment with its label and signature, and its text as a quotation. Every line of
the text starts with `>`, so no text can start or end an entry. Anything else in the file is a person's own note.
"""

import json
import re
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from remit.core.labels import Label

TITLE = "# Memory"

_TIME = re.compile(r"## +(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d) ?(?:UTC|Z)?")
_SEAL = re.compile(r"<!-- remit-memory/\d+ (.*) -->")
_FORMAT = re.compile(r"(?m)^<!-- (remit-memory/[0-9]+)")
_NEW_NOTE = re.compile(r"#{1,6} |[-*+] ")


class Seal(Struct, frozen=True):
    label: Label
    signature: str


class Entry(Struct):
    """`lines` are the file's own, so that writing it again keeps what a person typed."""

    line: int
    lines: list[str]
    time: datetime | None = None
    seal: Seal | None = None
    said: list[str] = []

    @property
    def text(self) -> str:
        return "\n".join(self.said).strip("\n")


def write(time: datetime, seal: Seal, text: str) -> str:
    comment = json.dumps(msgspec.to_builtins(seal)).replace(">", "\\u003e").replace("<", "\\u003c")
    quoted = "\n".join(f"> {line}".rstrip() for line in text.split("\n"))
    return f"## {time:%Y-%m-%d %H:%M:%S} UTC\n<!-- remit-memory/1 {comment} -->\n\n{quoted}"


def join(entries: list[Entry], *added: str) -> str:
    parts = [*("\n".join(each.lines).strip("\n") for each in entries), *added]
    return "\n\n".join(part for part in parts if part) + "\n"


def formats_in(content: str) -> set[str]:
    return set(_FORMAT.findall(content))


def parse(content: str) -> list[Entry]:
    """Read a text that has been through `cleaning.plain`. Every line is kept in some entry."""
    entries = [Entry(1, [])]
    for number, line in enumerate(content.split("\n"), 1):
        last = entries[-1]
        if time := _time(line):
            entries.append(Entry(number, [], time))
        elif found := _SEAL.fullmatch(line):
            if last.said or last.seal:
                entries.append(Entry(number, []))
            entries[-1].seal = _seal(found[1])
        elif line.startswith(">"):
            last.said.append(line[1:].removeprefix(" "))
        elif line and line != TITLE:
            # What follows a sealed text is a note of its own, and does not spoil the seal or expire with it.
            if not (last.time or last.seal or last.said) or (last.said and (last.seal or _NEW_NOTE.match(line))):
                entries.append(Entry(number, []))
            entries[-1].said.append(line)
        entries[-1].lines.append(line)
    return entries


def _time(line: str) -> datetime | None:
    found = _TIME.fullmatch(line)
    try:
        return datetime.fromisoformat(f"{found[1]}T{found[2]}").replace(tzinfo=UTC) if found else None
    except ValueError:
        return None


def _seal(comment: str) -> Seal:
    try:
        return msgspec.json.decode(comment, type=Seal)
    except (msgspec.DecodeError, RecursionError):
        return Seal(Label(), "")
