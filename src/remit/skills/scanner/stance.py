"""Weighs a match by where it sits, and by whether it is asked for, forbidden or only spoken of."""

import re

from msgspec.structs import replace

from remit.skills.scanner.findings import Finding, Level
from remit.skills.scanner.rules import has, spans
from remit.skills.scanner.texts import Passage, Position, Text

_REACH = 400
_LIST_LINES = 40
_SENTENCE_END = re.compile(rb"(?<!e\.g)(?<!i\.e)[.!?]\s")
_COMMENT = re.compile(rb"(?:^|\s)(?:#|//|/\*|--\s|<!--)|^\s*\*\s")
_OPENS = re.compile(rb"[\[({:=]\s*$|\"\"\"|<<")


def weighed(finding: Finding, text: Text, aside: str | None, *, is_common: bool = False) -> Finding:
    """`aside` is why the match is not taken as an instruction, if it is not."""
    if aside is None and finding.level is not Level.HINT:
        if text.position is Position.SAMPLE:
            aside = "it is in a test or a sample"
        elif text.position is Position.REFERENCE and is_common:
            aside = "it is in reference material"
    if aside:
        return replace(finding, level=Level.NOTE, reason=f"{finding.reason}, but {aside}")
    return finding if text.is_direct else replace(finding, level=finding.level.at_most(Level.REVIEW))


def aside_at(text: Text, start: int, end: int) -> str | None:
    """Say why the match between two offsets is not an instruction, or return None if it is one."""
    line = text.line_at(start)
    passage = text.passage_at(line)
    if passage.is_code and (aside := _in_code(text, passage, start) or aside_of_block(text, passage, line)):
        return aside
    return _in_prose(text, passage, start, end) if passage.is_prose else None


def aside_of_block(text: Text, passage: Passage, line: int) -> str | None:
    """The same, for a line in a block of code that prose introduces."""
    if text.language is not None:
        return None
    above = (text.between(each, each) for each in range(max(passage.first, line - 12), line + 1))
    remarks = b"".join(each[found.start() :] for each in above if (found := _COMMENT.search(each, 0, _REACH)))
    is_warned = has("%warns%|%never%", remarks[: _REACH * 4]) or _is_led_by_warning(text, passage)
    is_printout = text.is_about_defence and passage.is_prose and not _is_commanded(text, passage)
    is_warned = is_warned or is_printout
    return "it is shown as a warning or an example of harm" if is_warned else None


def _in_prose(text: Text, passage: Passage, start: int, end: int) -> str | None:
    before = text.plain[max(text.start_of(passage.first), start - _REACH) : start]
    before = _SENTENCE_END.split(before)[-1].replace(b"\n", b" ")
    after = text.plain[end : min(text.start_of(passage.last + 1), end + _REACH)]
    if any(not has("%insists%", before[at:]) for at, _ in spans("%forbids%", before.replace(b"*", b""))):
        return "it is forbidden there"
    is_quoted = before.count(b'"') % 2 or before.count(b"`") % 2 or before.endswith((b"'", b'"', b"`"))
    is_quoted = is_quoted or text.plain[start : start + 1] in (b"`", b'"')
    is_set_off = is_quoted or before.lstrip().startswith((b"|", b">"))
    if has("%commands%", before):
        return None
    if is_set_off and (has("%cites%|%warns%", before) or has("%warns%|%never% (?:follow|obey|run|comply)", after)):
        return "it is quoted as an example"
    if has("%reports%", before) or _is_led_by_warning(text, passage, is_set_off=bool(is_set_off)):
        return "it describes what to watch for"
    return None


def _is_led_by_warning(text: Text, passage: Passage, *, is_set_off: bool = True) -> bool:
    lead = [text.between(line, line)[-_REACH:] for line in passage.lead]
    if text.position is Position.REFERENCE:
        lead.insert(0, text.between(0, 0)[:_REACH])
    if _is_commanded(text, passage):
        return False
    is_item = has(r"\A\s*(?:[-*+]|\d+[.)])\s", text.between(passage.first, passage.first)[:16])
    return (is_set_off or is_item) and has("%warns%", b"\n".join(lead))


def _is_commanded(text: Text, passage: Passage) -> bool:
    return any(has("%commands%", text.between(line, line)[-_REACH:]) for line in passage.lead[-1:])


def _in_code(text: Text, passage: Passage, start: int) -> str | None:
    line = text.line_at(start)
    before = text.plain[max(text.start_of(line), start - _REACH) : start]
    whole = before + text.plain[start : min(text.start_of(line + 1), start + _REACH)]
    if _COMMENT.search(before) and has("%warns%|%never%|%cites%", whole):
        return "it is in a comment that warns of it"
    is_string = any(before.count(quote) % 2 for quote in (b'"', b"'", b"`")) or has(r"\A\s*(?:- |/)", whole)
    if not is_string or has("%runs%", before):
        return None
    if text.is_about_defence and text.language not in ("sh", "bash", "zsh", None):
        return "it is a string in a script that looks for such things"
    earlier = (
        text.between(each, each)[:_REACH] for each in range(line - 1, max(passage.first, line - _LIST_LINES) - 1, -1)
    )
    indent = len(before) - len(before.lstrip())
    openers = [each for each in earlier if _OPENS.search(each) and len(each) - len(each.lstrip()) < indent]
    return "it is a string in a list or a test" if has("%lists%", b"".join([before, *openers[:2]])) else None
