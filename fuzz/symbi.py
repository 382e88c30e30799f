"""The .symbi language: reading, compiling rules, and formatting."""

import contextlib
import json
import re
from pathlib import Path

from remit.agents.language import rules
from remit.agents.language.errors import NEWLINE, Document, SourceError
from remit.agents.language.formatter import format_source
from remit.agents.language.source import parse
from tests.agents.language import test_formatter as formatting

DOCS = Path(__file__).parents[1] / "docs"


def seeds(_folder):
    yield from (formatting.UNTIDY.encode(), formatting.TIDY.encode())
    for page in sorted(DOCS.glob("*.md")):
        yield from re.findall(
            rb"(?ms)^```\w*\n((?:metadata|agent|policy|schedule|channel|memory|webhook) .*?)^```", page.read_bytes()
        )
    yield b'policy p { deny: ["a", "b"] if !(context.n >= -1 || principal in ["x", 2, true]) allow: true }'
    yield b"""type T = { a: List<String> } function f(a: T) -> T { let b = a.c[0] + 1.5; for x in b { x += 1; }
        if let Some(y) = b { return P { k: y }; } else { match b { 1 => z => z, _ => {} } }
        try { g(k = vault://a/b, 5.seconds); } catch (E e) { not e } }"""


def _check_error(error, text):
    assert 1 <= error.line <= Document(text, "").line(len(text))
    assert all(line.isprintable() for line in (str(error), *error.excerpt))


def check(data):
    text = data.decode(errors="surrogateescape")
    try:
        formatted = format_source(text, "a.symbi")
    except SourceError as error:
        _check_error(error, text)
        return
    assert formatting.meaning(NEWLINE.sub("\n", formatted)) == formatting.meaning(NEWLINE.sub("\n", text))
    assert format_source(formatted, "a.symbi") == formatted
    with contextlib.suppress(SourceError):
        source = parse(text, "a.symbi")
        json.dumps([source.metadata, *(agent.settings for agent in source.agents)])
        problems = rules.file_problems(source)
        for agent in source.agents:
            if agent.policies:
                same = parse(rules.with_policies(source, agent, rules.policies_text(source, agent)), "a.symbi")
                assert len(rules.file_problems(same)) == len(problems)
            rules.compile_rules(source, agent)


def checking(_folder):
    return contextlib.nullcontext(check)
