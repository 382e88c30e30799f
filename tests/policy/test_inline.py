import json
import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.agents.language.rules import compile_rules
from remit.agents.language.source import parse
from remit.core.calls import freeze
from remit.core.decisions import Verdict
from remit.policy.cedar import Declared, Question


def compiled(policies):
    source = parse(f"agent a {{ {policies} }}", "a.symbi")
    return compile_rules(source, source.agents[0])


def ask(rules, tool, arguments=None, **more):
    return rules.judge(Question(freeze(tool, arguments or {}), "me", **more))


def test_a_call_must_pass_each_block_and_a_deny_wins():
    rules = compiled('policy one { allow: ["a", "b", "c"]\ndeny: "b" } policy two { deny: "c" }')
    assert ask(rules, "a") == []
    [denial] = ask(rules, "b")
    assert (denial.verdict, denial.rule) == (Verdict.DENY, "inline:one")
    assert "line 2" in denial.reason
    assert [each.rule for tool in "cA" for each in ask(rules, tool)] == ["inline:two", "inline:one"]
    assert rules.allowed_names == {"a", "b", "c"}
    assert [rules.may_allow(tool) for tool in "abcd"] == [True, False, False, False]


def test_only_the_actions_respond_and_terminate_are_exempt():
    rules = compiled('policy p { allow: "delegate::helper" }')
    for name in ("respond", "terminate"):
        assert not ask(rules, name, action=name)
        assert ask(rules, name)
    assert not ask(rules, "delegate", action="delegate::helper")
    assert ask(rules, "delegate", action="delegate::other")


def test_every_root_can_be_read():
    rules = compiled(
        """policy p { allow: true if principal == "me" && context.user.admin && invocation.arguments.n >= -1
        && invocation.contract.risk_tier == "low" && invocation.resolved.x == 1 && invocation.source_policy.agent == "a" }"""
    )
    declared = Declared(contract={"risk_tier": "low"}, resolved={"x": 1})
    assert not ask(rules, "t", {"n": 0}, declared=declared, context={"user": {"admin": True}})
    assert (
        "`invocation.contract.risk_tier` is missing"
        in ask(rules, "t", {"n": 0}, context={"user": {"admin": True}})[0].reason
    )


@pytest.mark.parametrize("value", [None, "hunter2", True, 1.0, 2**63, [1], {"a": 1}])
@pytest.mark.parametrize("test", ["== 1", "!= 1", "> 5", "in [1, 2]"])
def test_a_value_of_the_wrong_type_denies_and_is_not_quoted(value, test):
    [denial] = ask(
        compiled(f"policy p {{ allow: true deny: true if invocation.arguments.n {test} }}"), "t", {"n": value}
    )
    assert denial.firm
    assert "hunter2" not in denial.reason


SCALARS = st.sampled_from([True, False, 0, 1, -1, "a", "1"])
OPERATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
CONDITIONS = st.recursive(
    st.one_of(SCALARS, st.booleans(), st.tuples(st.just("field"), st.sampled_from("xy"))),
    lambda inner: st.one_of(
        st.tuples(st.just("!"), inner),
        st.tuples(st.sampled_from(["&&", "||", *OPERATIONS]), inner, inner),
        st.tuples(st.just("in"), inner, st.lists(SCALARS, max_size=2)),
    ),
    max_leaves=4,
)
RULES = st.tuples(st.sampled_from(["allow", "deny"]), st.sampled_from([True, False, "t", "u", ["t", "u"]]), CONDITIONS)


def written(condition):
    match condition:
        case ("field", name):
            return f"invocation.arguments.{name}"
        case ("!", inner):
            return f"!{written(inner)}"
        case (str(symbol), left, right) if isinstance(condition, tuple):
            return f"({written(left)} {symbol} {written(right)})"
    return json.dumps(condition)


def oracle(condition, arguments, wanted=(bool, int, str)):
    """Fails an assertion where a condition has no answer."""
    match condition:
        case ("field", name):
            value = arguments.get(name)
        case ("!", inner):
            value = not oracle(inner, arguments, [bool])
        case ("&&", left, right):
            value = oracle(left, arguments, [bool]) and oracle(right, arguments, [bool])
        case ("||", left, right):
            value = oracle(left, arguments, [bool]) or oracle(right, arguments, [bool])
        case ("in", inner, choices):
            value = json.dumps(oracle(inner, arguments, list(map(type, choices)) or (bool, int, str))) in map(
                json.dumps, choices
            )
        case (symbol, left, right):
            one = oracle(left, arguments, (bool, int, str) if symbol in ("==", "!=") else [int])
            value = OPERATIONS[symbol](one, oracle(right, arguments, [type(one)]))
        case _:
            value = condition
    assert type(value) in wanted
    return value


def passes(block, arguments):
    try:
        matched = {
            kind for kind, names, test in block if names in (True, "t", ["t", "u"]) and oracle(test, arguments, [bool])
        }
    except AssertionError:
        return False
    return "deny" not in matched and ("allow" in matched or all(kind == "deny" for kind, _, _ in block))


@given(
    st.lists(st.lists(RULES, min_size=1, max_size=3), max_size=3),
    st.dictionaries(st.sampled_from("xy"), SCALARS | st.none()),
)
def test_against_an_oracle(blocks, arguments):
    texts = [
        " ".join(f"{kind}: {json.dumps(names)} if {written(test)}" for kind, names, test in each) for each in blocks
    ]
    rules = compiled(" ".join(f"policy p{place} {{ {text} }}" for place, text in enumerate(texts)))
    denied = [each.rule for each in ask(rules, "t", arguments)]
    assert denied == [f"inline:p{place}" for place, block in enumerate(blocks) if not passes(block, arguments)]
    assert denied or rules.may_allow("t")


@pytest.mark.parametrize(
    ("condition", "allowed"),
    [
        ("N < 2", [1]),
        ("N <= 2", [1, 2]),
        ("N > 2", [3]),
        ("N >= 2", [2, 3]),
        ("N == 1 || N == 3", [1, 3]),
        ("N > 1 && N < 3", [2]),
    ],
)
def test_orderings_and_joins(condition, allowed):
    rules = compiled(f"policy p {{ allow: true if {condition.replace('N', 'invocation.arguments.n')} }}")
    assert [number for number in (1, 2, 3) if not ask(rules, "t", {"n": number})] == allowed


def test_text_has_no_order():
    rules = compiled("policy p { allow: true if invocation.arguments.a < invocation.arguments.b }")
    assert "cannot compare `invocation.arguments.a`" in ask(rules, "t", {"a": "1", "b": "2"})[0].reason


def test_a_tool_that_no_rule_could_allow_is_known_beforehand():
    rules = compiled('policy p { allow: "a" if false\nallow: "b" if principal == "me"\ndeny: "c" if principal == "x" }')
    assert [rules.may_allow(tool) for tool in "abc"] == [False, True, False]
