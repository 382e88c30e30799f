import pytest

from remit.agents.language.rules import compile_rules, file_problems, policies_text, with_policies
from remit.agents.language.source import SourceError, parse

FILE = """policy top { deny: "shell" }
agent a {
    // kept
    policy one {
        allow: "read"
    }
    capabilities = [] policy two { deny: "x" } # kept too
}
agent b { policy one { audit: all } }
agent c {}
"""


def first(text):
    source = parse(text, "a.symbi")
    return source, source.agents[0]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("require: { scan: true }", "@hold"),
        ("audit: all", "every call has a receipt"),
        ("deny: write(any)", 'in quotes, such as "write"'),
        ('deny: ["a", b]', 'such as "b"'),
        ("deny: []", "`false`"),
        ("deny: True", "Write `true`"),
        ('deny: "file_*"', "match exactly"),
        ('deny: "a\\d"', "JSON strings"),
        ('allow: true if user.role == "a"', "invocation.arguments."),
        ("allow: true if invocation.other.a", "invocation.arguments."),
        ("allow: true if principal.name", "not a field"),
        ("allow: true if Context.a", "Write `context`"),
        ("deny: true if not context.has_human_approval", "human_approval = true"),
        ('deny: true if context.approved_fingerprint == ""', "before approval"),
        ("allow: true if context.a + 1 < 3", "arithmetic"),
        ("allow: true if -context.a < 3", "arithmetic"),
        ("allow: true if context.a[0]", "cannot index"),
        ('allow: true if context.a.ends_with("b")', "cannot call"),
        ("allow: true if context.a < 0.5", "64-bit"),
        ("allow: true if context.a < 9223372036854775808", "64-bit"),
        ("allow: true if context.a < 5m", "duration"),
        ("allow: true if context.a != null", "no null"),
        ("allow: true if context.a in context.b", "written out"),
        ("allow: true if context.a in [[1]]", "holds only"),
        ("allow: true if context.a == [1]", "follow `in`"),
        ("allow: true if { a: 1 }", "cannot be part"),
        ("allow: true if " + "!" * 25 + "true", "deeper than 24"),
        ("allow: true if true" + " && true" * 128, "256 tokens"),
        ("deny: false " * 129, "128 rules"),
        ("} policy q { deny: true", "no rules"),
        ("deny: true } policy p { deny: true", "already a policy"),
    ],
    ids=lambda value: value[:40],
)
def test_what_cannot_be_enforced_is_refused_with_a_remedy(rule, words):
    with pytest.raises(SourceError) as raised:
        compile_rules(*first(f"agent a {{\npolicy p {{ {rule} }} }}"))
    assert str(raised.value).startswith("a.symbi:2:")
    assert words in str(raised.value)


def test_rules_at_the_limits_compile():
    rules = "deny: false " * 125 + f"allow: true if {'!' * 24}true allow: true if !true{' == true' * 127}"
    compile_rules(*first(f"agent a {{ policy p {{ {rules} deny: true if context.a < -9223372036854775808 }} }}"))


def test_a_siblings_blocks_do_not_apply():
    source, agent = first(FILE)
    assert [block.name for block in compile_rules(source, agent).blocks] == ["top", "one", "two"]
    assert [each.line for each in file_problems(source)] == [9]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_agents_policies_are_replaced(newline):
    source, agent = first("\ufeff" + FILE.replace("\n", newline))
    assert policies_text(source, agent) == 'policy one {\n    allow: "read"\n}\n\npolicy two { deny: "x" }'
    expected = FILE.replace("one {\n", "new {\n").replace('"read"', '"write"').replace('policy two { deny: "x" }', "")
    changed = with_policies(source, agent, 'policy new {\n    allow: "write"\n}\n')
    assert changed == "\ufeff" + expected.replace("\n", newline)


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_last_comment_swallows_nothing(place):
    source = parse(FILE, "a")
    changed = parse(with_policies(source, source.agents[place], "policy new { deny: true } // }"), "a")
    assert [each.name for each in changed.agents] == ["a", "b", "c"]
    assert policies_text(changed, changed.agents[place]) == "policy new { deny: true }"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# none",
        "policy p {} } agent evil {",
        "policy p {} agent evil {}",
        "policy p {} with sandbox = e2b {}",
        'policy p { deny: "',
        "policy p {",
    ],
)
def test_new_policies_cannot_break_out(text):
    with pytest.raises(SourceError):
        with_policies(*first(FILE), text)


def test_the_shared_agents_are_all_refused(shared):
    for path in (shared / "samples/symbiont/agents").iterdir():
        problems = file_problems(first(path.read_text())[0])
        assert any("`audit`" in each.problem for each in problems)
        if path.stem in ("code_reviewer", "knowledge_curator"):
            assert len(problems) == 2
