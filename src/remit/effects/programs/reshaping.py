"""Works out what simple uses of cut, tr, sed and awk print, since that often becomes a path.

Only short literals and listings are followed. In a listing, a wildcard counts as one character that is no separator.
"""

import re
import string
from collections.abc import Callable

from remit.effects import marks
from remit.effects.escapes import unescape
from remit.effects.programs.catalogue import Entry
from remit.effects.programs.command import Command
from remit.effects.programs.options import Parsed

# Returns None for a line whose result cannot be told.
Edit = Callable[[str], str | None]

_LONGEST = 256
_MOST_LINES = 64
_RANGE = re.compile(r"([1-9]\d{0,2})?(-)?([1-9]\d{0,2})?")
_CLASSES = {"[:lower:]": "a-z", "[:upper:]": "A-Z", "[:digit:]": "0-9", "[:space:]": " \t\n\v\f\r", "[:blank:]": " \t"}
_SUBSTITUTION = re.compile(r"s([/|#,:@])((?>(?!\1)[^\\\n]|\\.)++)\1((?>(?!\1)[^\\\n&]|\\[/.])*+)\1(g?)(?:; *|$)")
# What means the same to every sed and to Python.
_ATOM = re.compile(r"(?:[\w /:,=@%#.-]|\\[./]|\[\^?[\w ./:,-]+\])\*?", re.ASCII)
_PRINTED_FIELD = re.compile(r"\s*\{\s*print\s+\$([1-9]|NF)\s*;?\s*\}\s*")


def reshape(command: Command, content: str, edit: Edit | None) -> str:
    """Apply `edit` to each line, or else stand for a change that is not followed."""
    if marks.PLAIN + "remit" in content:
        return content  # remit's process stays known as such, whichever column is taken.
    lines = content.removesuffix("\n").split("\n", _MOST_LINES)
    if not edit or not content or len(lines) > _MOST_LINES or marks.GAP.search(content):
        return marks.derived(content)
    command.survey.step(sum(4 + min(len(line), _LONGEST) // 4 for line in lines))
    edited = [result for line in lines if len(line) <= _LONGEST and (result := edit(line)) is not None]
    if len(edited) < len(lines):
        return marks.derived(content)
    return "\n".join(edited) + ("\n" if content.endswith("\n") else "")


def _is_plain(text: str) -> bool:
    return len(text) <= _LONGEST and text.isascii()


def _missing_field(line: str) -> str | None:
    """A field past the last that is written may lie inside a wildcard."""
    return "" if not marks.WILDCARD.search(line) else None if "/" in line else marks.PLAIN


def cut(command: Command, _entry: Entry, parsed: Parsed) -> str:
    content = "".join(map(command.read, parsed.operands or ["-"]))
    return reshape(command, content, _cutting(parsed))


def _cutting(parsed: Parsed) -> Edit | None:
    fields, characters = parsed.values("-f --fields"), parsed.values("-c -b --characters --bytes")
    delimiters = parsed.values("-d --delimiter")
    delimiter, lists = (delimiters or ["\t"])[-1], fields + characters
    if len(lists) != 1 or len(parsed.options) > 1 + len(delimiters) or len(delimiter) != 1 or not _is_plain(lists[0]):
        return None
    ranges = [found for each in lists[0].split(",") if each and (found := _RANGE.fullmatch(each))]
    if len(ranges) <= lists[0].count(",") or not delimiter.isascii() or delimiter == "\n":
        return None
    bounds = [(int(each[1] or 1), int(each[3] or _LONGEST + 1) if each[2] else int(each[0])) for each in ranges]

    def chosen(pieces: list[str]) -> list[str]:
        return [piece for at, piece in enumerate(pieces, 1) if any(first <= at <= last for first, last in bounds)]

    def edit(line: str) -> str | None:
        if fields:
            pieces = chosen(line.split(delimiter)) if delimiter in line else [line]
            return delimiter.join(pieces) if pieces else _missing_field(line)
        wildcard = marks.WILDCARD.search(line)
        if not wildcard:
            return "".join(chosen(list(line))) if line.isascii() else None
        (first, last), *others = bounds
        if line == marks.PLAIN or (line[0] == marks.PLAIN and last <= 32 and not others):
            return marks.PLAIN
        return line[first - 1 :] if last > _LONGEST and first <= wildcard.start() + 1 and not others else None

    return edit


def tr(command: Command, _entry: Entry, parsed: Parsed) -> str:
    content, sets = command.read("-"), [_characters(word) for word in parsed.operands[:3]]
    deletes = [name for name, _ in parsed.options] == ["-d"]
    if not all(sets) or len(sets) != (1 if deletes else 2) or (parsed.options and not deletes):
        return marks.derived(content)
    old, new = [*sets, ""][:2]
    # What a wildcard hides could become a separator of folders, or `..`.
    if marks.GAP.search(content) or (marks.WILDCARD.search(content) and ("/" in new or "." in new)):
        return marks.derived(content)
    command.survey.step(len(content) // 128)
    return content.translate({ord(char): new[min(at, len(new) - 1)] if new else None for at, char in enumerate(old)})


def _characters(written: str) -> str:
    """Spell out one of tr's sets. The result is empty if it is not a simple one."""
    if not _is_plain(written):
        return ""
    for name, members in _CLASSES.items():
        written = written.replace(name, members)
    for whole in (string.ascii_lowercase, string.ascii_uppercase, string.digits):
        written = written.replace(f"{whole[0]}-{whole[-1]}", whole)
    return "" if re.search(r"\[|.-.|\\[^nrt0]|\\0\d", written, re.DOTALL) else unescape(written)


def substituting(command: Command, script: str) -> Edit | None:
    """Follow a sed script of `s` commands. With one `*` at most, a pattern is quick, and greedy is also longest."""
    edits, at = list[tuple[re.Pattern[str], str, int]](), 0
    while at < len(script):
        found = _SUBSTITUTION.match(script, at) if _is_plain(script) and len(edits) < 4 else None
        if not found:
            return None
        body = found[2].removeprefix("^").removesuffix("$")
        if _ATOM.sub("", body) or body.count("*") > 1 or "--" in body:
            return None
        command.survey.step(10 + len(body))
        try:
            pattern = re.compile(found[2])
        except re.error:
            return None
        # sed and Python disagree about an empty match that follows another match.
        if found[4] and pattern.match(""):
            return None
        edits.append((pattern, found[3].replace("\\", ""), 0 if found[4] else 1))
        at = found.end()

    def edit(line: str) -> str | None:
        is_listed = marks.WILDCARD.search(line)
        for pattern, replacement, count in edits:
            line, matches = pattern.subn(replacement, line, count)
            # The match may be in the part that is not known, which is harmless while no folder changes.
            may_move = ".." in replacement or ("/" in replacement and not matches)
            if len(line) > _LONGEST or (is_listed and (may_move or not marks.WILDCARD.search(line))):
                return None
        return line

    return edit


def printing_field(script: str, parsed: Parsed) -> Edit | None:
    """Follow an awk script that only prints one field."""
    found, separators = _PRINTED_FIELD.fullmatch(script), parsed.values("-F")
    separator = (separators or [" "])[-1]
    if not found or len(parsed.options) > len(separators) or separator not in set(" /:,.=_-@;"):
        return None

    def edit(line: str) -> str | None:
        fields = re.findall(r"[^ \t]+", line) if separator == " " else line.split(separator)
        chosen = fields[-1:] if found[1] == "NF" else fields[int(found[1]) - 1 :]
        return chosen[0] if chosen else _missing_field(line)

    return edit


HANDLERS = {handler.__name__: handler for handler in (cut, tr)}
