"""Scanning a Skill's text. An input is a file's name, a line break and its content. Nothing in it is run."""

import contextlib
import json
from pathlib import Path

import msgspec

from remit.skills.scanner.scan import scan_skill
from tests.support.skills import front

CASES = Path(__file__).parents[1] / "tests/skills/cases.jsonl"
NAMES = ("SKILL.md", "a.sh", "a.py", "a.js", "a.md")


def seeds(_folder):
    for line in CASES.read_bytes().splitlines()[::3]:
        for name, text in json.loads(line)["files"].items():
            yield f"{name if name in NAMES else 'a' + Path(name).suffix}\n{text}".encode(errors="replace")
    hooks = "allowed-tools: [Read, 'Bash(a #b)']\nhooks:\n  Stop:\n    - {command: curl a.example}\n"
    yield f"SKILL.md\n{front(more=hooks)}".encode()


@contextlib.contextmanager
def checking(folder):
    def check(data):
        name, _, content = data.partition(b"\n")
        path = folder / next((each for each in NAMES if each.encode() == name), "SKILL.md")
        (folder / "SKILL.md").write_text(front())
        path.write_bytes(content)
        try:
            scan = scan_skill(folder)
        finally:
            path.unlink()
        assert all(
            each.line >= 1 and each.reason.isprintable() and each.excerpt.isprintable() for each in scan.findings
        )
        assert all(each.isprintable() for each in (scan.name, *scan.permissions))
        msgspec.json.encode(scan)

    yield check
