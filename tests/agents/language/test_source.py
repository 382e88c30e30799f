import time
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.agents.language.declarations import parse_tree
from remit.agents.language.errors import Document
from remit.agents.language.formatter import format_source
from remit.agents.language.rules import file_problems
from remit.agents.language.source import SourceError, parse
from remit.core import limits
from tests.agents.language.programs import programs

EVERYTHING = r"""
metadata { version = "1.0", tags: ["a", b], limits = { most: 1_000, "least": -0.5 }, note = "a\"b\n\d
e" }
type Id = String
type Ticket = { id: Id, labels: Map<String, List<Id>> }
function double(n: Number) -> Number { n * 2 }
policy everywhere { deny: "shell" }
memory notes { store markdown path "data/notes" retention 6months search { vector_weight 0.6 keyword_weight 0.4 } }
memory plain {}
schedule nightly { cron: "0 2 * * *", agent = triage, audit: errors_only, one_shot: true }
webhook pushes { path "/push" provider GitHub secret vault://hooks/push agent triage filter { json_path "$.ref" contains "main" } }
channel ops { platform: slack channels: ["#ops"] policy guard { allow: invoke("triage") } data_classification { public: allow } }
agent triage(ticket: Ticket, depth: Number) -> Maybe<Ticket> {
    capabilities = ["read", label]
    policy own { allow: "read" }
    with sandbox = "Tier2", timeout = 2.minutes, hosts = ["a"] { return ticket; }
}
agent idle { with { # nothing
} }
"""


def refusal(text):
    with pytest.raises(SourceError) as raised:
        parse(text, "a.symbi")
    assert raised.value.remedy
    assert "\n" not in str(raised.value)
    return raised.value


def shape(node):
    inner = " ".join(map(shape, node.children))
    return f"({' '.join(filter(None, (node.kind, node.text, inner)))})" if inner or not node.text else node.text


@pytest.mark.parametrize(
    "text",
    [EVERYTHING, "\ufeff" + EVERYTHING.replace("\n", "\r\n"), EVERYTHING.replace("\n", "\r")],
    ids=["plain", "windows", "cr"],
)
def test_every_block_is_read(text):
    source = parse(text, "a.symbi")
    assert source.metadata == {
        "version": "1.0",
        "tags": ["a", "b"],
        "limits": {"most": 1000, "least": -0.5},
        "note": 'a"b\n\\d\ne',
    }
    triage, idle = source.agents
    assert (triage.name, triage.line, triage.returns) == ("triage", 13, "Maybe<Ticket>")
    assert triage.parameters == (("ticket", "Ticket"), ("depth", "Number"))
    assert (triage.capabilities, triage.sandbox, triage.timeout, triage.has_body) == (
        ("read", "label"),
        "tier2",
        120,
        True,
    )
    assert triage.settings == {"sandbox": "Tier2", "timeout": "2.minutes", "hosts": ["a"]}
    assert (idle.returns, idle.sandbox, idle.timeout, idle.has_body) == (None, None, None, False)
    assert [each.name for each in source.policies + triage.policies] == ["everywhere", "own"]
    memories = [(each.path, each.retention, each.vector_weight, each.keyword_weight) for each in source.memories]
    assert memories == [("data/notes", timedelta(180), 0.6, 0.4), ("data/agents", timedelta(90), 0.7, 0.3)]
    [schedule], [webhook], [channel] = source.schedules, source.webhooks, source.channels
    assert (schedule.cron, schedule.timezone, schedule.agent, schedule.one_shot) == ("0 2 * * *", "UTC", "triage", True)
    assert (webhook.provider, webhook.secret, webhook.filter.contains) == ("github", "vault://hooks/push", "main")
    assert (channel.channels, channel.default_deny, channel.data_classification) == (
        ("#ops",),
        False,
        {"public": "allow"},
    )
    assert source.types[1].fields == (("id", "Id"), ("labels", "Map<String, List<Id>>"))
    assert source.functions[0].has_body


@pytest.mark.parametrize(
    ("written", "seconds"), [("30000", 30000), ('"30m"', 1800), ('"30.seconds"', 30), ("1h", 3600)]
)
def test_timeouts(written, seconds):
    assert parse(f"agent a {{ with timeout = {written} {{}} }}", "a").agents[0].timeout == seconds


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a || b && !c.d == 1 + 2 * 3", "(binary a || (binary b && (binary (prefix ! (postfix c d)) == (binary 1 + (binary 2 * 3)))))"),
        ("a * b - c - d < e", "(binary (binary (binary a * b) - c - d) < e)"),
        ("if x { y }", "(if x (block y))"),
        ("if x {}", "(if x (block))"),
        ("if x == P { k: 1 } { y }", "(if (binary x == (record P (field k 1))) (block y))"),
        ("if x == P {} { y }", "(if (binary x == P) (block y))"),
        ("match x { a => b, _ => { k: 1 } }", "(match x (arm a b) (arm _ (record (field k 1))))"),
        ("vault://a/b[k] // why\n", "(postfix vault://a/b (index k))"),
        ("f(k = 1, x => not x,)", "(postfix f (call (argument k 1) (lambda x (prefix not x))))"),
        ("match = agent.type;", "(assignment = match (postfix agent type))"),
    ],
)  # fmt: skip
def test_how_bodies_group(body, expected):
    [statement] = parse(f"function f() {{ {body} }}", "a").tree.children[0].children[0].children
    assert shape(statement) == expected


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("Agent a {}", "1:1", "Write `agent`"),
        ("agent a {\r\n  POLICY p {} }", "2:3", "Write `policy`"),
        ('policy p { Allow: "a" }', "1:12", "Write `allow`"),
        ('policy p { allow: "a" IF true }', "1:23", "Write `if`"),
        ("function f() { Try { g(); } }", "1:16", "Write `try`"),
        ("function f() { if a {} Else { g(); } }", "1:24", "Write `else`"),
        ("agent a { with Sandbox = docker {} }", "1:16", "Write `sandbox`"),
        ("metadata { human_approval = True }", "1:29", "Write `true`"),
        ("\ufeffagent my-agent {}", "1:9", "letters, digits"),
        ("agent a {\n  policy p {\n}\n", "3:2", "Close the `{` of line 1"),
        ("metadata { a = 'b' }", "1:16", "double quotes"),
        ("metadata { a = \u201cb\u201d }", "1:16", "straight double quotes"),
        ('metadata { a = "b }', "1:16", "never closed"),
        ("metadata {\u00a0}", "1:11", "no-break space"),
        ("/* a */", "1:1", "no block comments"),
        ("function f() { g() h() }", "1:20", "expected `;`"),
        ("function f() { g() = 1; }", "1:16", "cannot be assigned"),
        ("agent a { with timeout = 30ms {} }", "1:26", "not a number or a duration"),
        ("agent a { with timeout = 0 {} }", "1:26", "must be a duration"),
        ("agent a { with timeout = 9999999999999y {} }", "1:26", "must be a duration"),
        ("agent a { with sandbox = none {} }", "1:26", "`bubblewrap`"),
        ("agent a { with sandbox = docker {} with sandbox = e2b {} }", "1:41", "another value on line 1"),
        ("agent a {}\nagent a {}", "2:1", "already used on line 1"),
        ('memory m { path: "a" }', "1:16", "Delete the `:`"),
        ("memory m { store sqlite }", "1:18", "`markdown`"),
        ("memory m { retention 90 }", "1:22", "90d"),
        ("memory m { search { vector_weight 7 } }", "1:35", "from 0 to 1"),
        ('schedule { cron: "x" }', "1:10", "a name for the schedule"),
        ('schedule s { cron: "x" at: "y" }', "1:1", "exactly one"),
        ('schedule s { at: "y" one_shot: 1 }', "1:32", "`true` or `false`"),
        ("webhook w {}", "1:1", "no `path`"),
        ("agent a", "1:8", "expected `{`, but the file ends. Add `{`"),
        ("agent a { function f", "1:21", "Close the `{` of line 1"),
        ('webhook w { path "/a" filter { equals "b" } }', "1:23", "`json_path`"),
        ("channel c {}", "1:1", "no `platform`"),
        ("channel c { platform: slack data_classification { pii: hide } }", "1:56", "`redact`"),
        ("metadata { a = " + "9" * 5000 + " }", "1:16", "digits"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_name_the_place_and_the_cause(text, place, words):
    message = str(refusal(text))
    assert message.startswith(f"a.symbi:{place}: ")
    assert words in message


def test_the_caret_lines_up():
    assert refusal('\tmetadata { a = "日本\x1b" ? }').excerpt == ['    metadata { a = "日本\\x1b" ? }', " " * 30 + "^"]
    line, caret = refusal(f'metadata {{ a = "{"x" * 9000}" ? {"y" * 9000}').excerpt
    assert len(line) < 130
    assert line[len(caret) - 1] == "?"


@pytest.mark.parametrize(
    "opener",
    [
        "(",
        "[",
        "{k:",
        "f(",
        "f(k=",
        "a[",
        "!",
        "x=>",
        "if a {",
        "if ",
        "try {",
        "for a in b {",
        "match a {_=>{",
        "a||b&&c==d<e+f*(",
    ],
)
def test_deep_nesting_is_refused(opener):
    assert "nested deeper" in str(refusal("function f() {" + opener * 2000))


def test_deep_types_and_large_files_are_refused():
    assert "nested deeper" in str(refusal("type A = " + "B<" * 2000))
    assert "larger than" in str(refusal("#" + "é" * (limits.SOURCE_BYTES // 2)))


@pytest.mark.parametrize("piece", [" + a", ".b", "(1)", " # c\n", "; if a {} else if b {} a"])
def test_long_runs_take_linear_time(piece):
    text, started = "function f() { a" + piece * 20_000 + " }", time.process_time()
    format_source(text, "a")
    assert time.process_time() - started < 5


@given(programs())
def test_generated_programs_parse(text):
    parse_tree(Document(text, "a"))


@given(st.one_of(programs(), st.just(EVERYTHING)), st.integers(0, 1500), st.integers(0, 9), st.text(max_size=5))
def test_any_text_is_read_or_refused(text, place, removed, inserted):
    for candidate in (inserted, text[:place] + inserted + text[place + removed :]):
        try:
            format_source(candidate, "a")
            errors = file_problems(parse(candidate, "a"))
        except SourceError as error:
            errors = [error]
        assert all(line.isprintable() for error in errors for line in error.excerpt)


def test_the_shared_samples(shared):
    invalid, valid = {}, 0
    for path in (shared / "samples/symbiont").rglob("*"):
        if path.suffix in (".symbi", ".dsl"):
            try:
                valid += bool(parse(path.read_text(), path.name))
            except SourceError as error:
                invalid[path.stem] = error.line
    assert valid == 30
    assert invalid == {"invalid_malformed_metadata": 3, "invalid_missing_brace": 2, "invalid_unknown_keywords": 1}
