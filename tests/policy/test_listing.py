"""Passing over a list of policies changes no answer."""

from pathlib import Path
from unittest import mock

from hypothesis import example, given
from hypothesis import strategies as st

from remit.core.calls import freeze
from remit.policy import cedar, listing
from remit.policy.cedar import Policies, Question
from remit.policy.sources import parse_policies

PARTS = ["context.tool_input.a", "context.tool_input.b", "context.tool_input.a.b", "context.tool_input.a.__extn.fn"]
TESTS = [f'{part} == "{text}"' for part in PARTS for text in "xy"]
TESTS += ['"x" == context.tool_input.a', 'context.tool_input.a != "x"', "context.tool_input.a == 1", "1 < true", "true"]
TESTS += ["context.tool_input has a", "context.tool_input has a.b", "context.tool_input.b has a", "context has absent"]
CONDITIONS = st.builds(
    "{} {{ {} }}".format,
    st.sampled_from(["when", "when", "unless"]),
    st.builds(
        str.join, st.sampled_from([" && ", " && ", " || "]), st.lists(st.sampled_from(TESTS), min_size=1, max_size=3)
    ),
)
POLICIES = st.builds(
    "{} (principal, action, resource) {};".format,
    st.sampled_from(["permit", "forbid", '@hold("Ask") forbid']),
    st.lists(CONDITIONS, max_size=2).map(" ".join),
)
VALUES = st.sampled_from(["x", "y", "z", 1, 1.5, None, ["x"], {"b": "x"}, {"b": "z"}])
PERMIT = "permit (principal, action, resource);"


def forbid(condition):
    return f"forbid (principal, action, resource) when {{ {condition} }};"


@given(st.lists(POLICIES, min_size=1, max_size=4), st.lists(st.tuples(VALUES, VALUES), min_size=4, max_size=4))
@example([PERMIT, forbid(TESTS[6])], [(1.5, None)])
@example([PERMIT, forbid(f"context.tool_input.b has a && {TESTS[0]}")], [("z", None)])
@example([PERMIT, forbid(f"1 < true && {TESTS[0]}")], [("z", None)])
@example([PERMIT, forbid(TESTS[0]).replace("when", "unless")], [("z", None)])
@example([PERMIT, forbid(TESTS[0])], [(None, None), ("x", None), (1, None)])
def test_it_answers_as_cedar_does_with_every_policy(texts, calls):
    def answers(shortest):
        with mock.patch.object(listing, "_SHORTEST", shortest):
            policies = Policies(parse_policies("\n".join(texts), Path("a.cedar")))
            found = (policies.judge(Question(freeze("t", {"a": a, "b": b}), "agent")) for a, b in calls)
            # Cedar reports several errors in no fixed order.
            return [
                [(each.verdict, each.rule, each.rule == "cedar:error" or each.reason) for each in one] for one in found
            ]

    assert answers(1) == answers(100)


def test_a_call_that_is_on_no_list_is_not_compared_with_each_entry():
    rules = [forbid(f'context.tool_input has path && context.tool_input.path == "/{each}"') for each in range(40)]
    policies = Policies(parse_policies("".join([*rules, PERMIT]), Path("a.cedar")))
    with mock.patch.object(cedar.cedarpy, "is_authorized", wraps=cedar.cedarpy.is_authorized) as engine:
        found = [policies.judge(Question(freeze("t", {"path": each}), "agent"))[0].rule for each in ("/a", "/b", "/7")]
    assert (found, engine.call_count) == (["cedar", "cedar", "cedar:a_7"], 2)
