"""Reads the patch format that Codex, Hermes and OpenClaw share, for the files that a patch touches."""

import re

from remit.effects import marks
from remit.effects.survey import Survey

# As lenient as the most lenient host, so that no header is taken for content.
_HEADER = re.compile(r"(?i)\*\*\*\s*+(add|update|delete|move)\s*+(file|to)\s*+:\s*+(.+)")


def survey_patch(survey: Survey, text: str, cwd: str) -> None:
    lines = (line.strip() for line in survey.scan(text).split("\n"))
    headers = [found.groups() for line in lines if (found := _HEADER.match(line))]
    if not headers or any(marks.GAP.fullmatch(line) for line in text.split("\n")):
        survey.unknown("the files that the patch touches cannot be read from it")
    updated = ""
    for verb, noun, path in headers:
        match verb.lower(), noun.lower():
            case "delete", _:
                survey.delete(path, cwd)
            case "move", to:
                source, _, path = (updated, "", path) if to == "to" else path.partition("->")
                survey.read(source.strip(), cwd)
                survey.delete(source.strip(), cwd)
                survey.write(path.strip(), cwd)
            case _:
                survey.write(updated := path, cwd)
