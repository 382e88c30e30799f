import pytest
from hypothesis import given

from remit.agents.language.declarations import parse_tree
from remit.agents.language.errors import Document
from remit.agents.language.formatter import format_source
from remit.agents.language.tokens import tokenize
from tests.agents.language.programs import programs

UNTIDY = """

# About it
metadata{a=1 // one
, b:{ c:[1,-2] }}  # after
// The agent
agent  a ( x:Map < K,V > )->T
{

capabilities=[
"a", // first
b]
policy p{allow:["a"]
if !(context.n<3)&&f (k=1) [0]


deny:"b"
// last
}
with
sandbox=docker,
timeout=5s
{ keep(  this ) ; }
with{}}
memory m{retention 5d search{vector_weight 1}}
"""
TIDY = """# About it
metadata {
    a = 1, // one
    b: { c: [1, -2] },
} # after

// The agent
agent a(x: Map<K, V>) -> T {
    capabilities = [
        "a", // first
        b]

    policy p {
        allow: ["a"]
            if !(context.n < 3) && f(k = 1)[0]

        deny: "b"
        // last
    }

    with
        sandbox = docker,
        timeout = 5s
    { keep(  this ) ; }

    with {
    }
}

memory m {
    retention 5d
    search {
        vector_weight 1
    }
}
"""


def meaning(text):
    document = Document(text, "a")
    tree = [(depth, node.kind, node.text) for depth, node in parse_tree(document).walk()]
    return tree, [token.text.rstrip() for token in tokenize(document) if token.kind == "comment"]


def check(text):
    formatted = format_source(text, "a")
    assert meaning(formatted) == meaning(text)
    assert format_source(formatted, "a") == formatted


def test_the_layout():
    assert format_source(UNTIDY, "a") == TIDY


def test_the_bom_and_line_endings_stay():
    assert format_source("\ufeff" + UNTIDY.replace("\n", "\r\n"), "a") == "\ufeff" + TIDY.replace("\n", "\r\n")


@pytest.mark.parametrize("text", ["", "\n", "# only", "policy p { allow: 5 .seconds if vault://a .b }"])
def test_corners(text):
    check(text)


@given(programs())
def test_formatting_keeps_the_tree_and_the_comments_and_is_idempotent(text):
    check(text)


def test_the_shared_cases(shared):
    cases = sorted((shared / "samples/symbiont/dsl/fmt").glob("*.input.symbi"))
    assert len(cases) == 4
    for case in cases:
        expected = case.with_name(case.name.replace("input", "expected"))
        assert format_source(case.read_text(), "a") == (expected if expected.exists() else case).read_text()
    for path in (shared / "samples/symbiont/agents").iterdir():
        check(path.read_text())
