"""Splitting a file of Cedar policies, and keeping from Cedar's parser what would crash it."""

import contextlib
import json
import re
from pathlib import Path

import cedarpy

from remit.core.errors import RemitError
from remit.policy.sources import parse_policies

DOCS = Path(__file__).parents[1] / "docs"


def seeds(_folder):
    for page in sorted(DOCS.glob("*.md")):
        for text in re.findall(r"(?ms)^```\w*\n([^`]*?^(?:permit|forbid) ?\([^`]*?)^```", page.read_text()):
            yield text.encode()
            yield json.dumps([{"name": "a", "active": True, "source": text}]).encode()
    yield b'permit (principal is Symbi::Agent, action, resource) when { {"type": "a", "id": "b"}.id like "*;//" };'
    yield b'// a\r\n@a("\\"") forbid (principal, action, resource) unless { if 1 < -2 then [ip("::1")] else !true };'


def check(data):
    text = data.decode(errors="replace")
    with contextlib.suppress(RemitError):
        policies = parse_policies(text, Path("a.cedar"))
        if not text.lstrip().startswith("["):
            # None is dropped, and each is where its line says.
            assert len(policies) == len(json.loads(cedarpy.policies_to_json_str(text))["staticPolicies"])
            lines = text.split("\n")
            assert all(re.search("permit|forbid|@", lines[policy.line - 1]) for policy in policies)
        assert all(policy.actions is None or isinstance(policy.actions, list) for policy in policies)


def checking(_folder):
    return contextlib.nullcontext(check)
