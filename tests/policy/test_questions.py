"""What a policy can see of a call, and which policies are asked."""

from pathlib import Path

import pytest

from remit.core import limits
from remit.core.calls import freeze
from remit.core.decisions import strictest
from remit.core.effects import Effect, Kind, Place, Risk
from remit.core.errors import RemitError
from remit.policy.cedar import Declared, Policies, Question
from remit.policy.folders import load_folder
from remit.policy.sources import parse_policies

ANY = "(principal, action, resource)"
PERMIT = f"permit {ANY};"


def parsed(text):
    return Policies(parse_policies(text, Path("a.cedar")))


def verdict(policies, tool="greet", arguments=None, **more):
    return strictest(policies.judge(Question(freeze(tool, arguments or {}), "a", **more))).verdict


@pytest.mark.parametrize(
    "condition",
    [
        "context.tool_input.absent == 1 && !context.has_human_approval",
        "!context.has_human_approval && context.tool_input.absent == 1",
        "!context.has_human_approval || context.tool_input.absent == 1",
    ],
)
def test_approval_is_not_offered_if_a_forbid_fails_with_it_or_without(condition):
    assert verdict(parsed(f"{PERMIT} forbid {ANY} when {{ {condition} }};")) == "deny"


def test_a_permit_that_needs_the_fingerprint_approved_holds():
    policy = f"permit {ANY} when {{ context.approved_fingerprint == resource.call_fingerprint }};"
    assert verdict(parsed(policy)) == "hold"


def test_a_hold_is_named_after_the_policy_that_held():
    policies = parsed(f'{PERMIT} @hold("Look first") forbid {ANY};')
    [decision] = policies.judge(Question(freeze("greet", {}), "a"))
    assert (decision.verdict, decision.rule, decision.reason) == ("hold", "cedar:a_1", "Look first")


@pytest.mark.parametrize("resource", ["resource", 'Resource::"default"'])
def test_an_answer_about_one_version_is_not_kept_for_another(resource):
    policies = parsed(f'permit {ANY} when {{ {resource}.version == "1" }};')
    assert [verdict(policies, declared=Declared(version)) for version in "121"] == ["allow", "deny", "allow"]


@pytest.mark.parametrize("condition", ['context.place == "outside"', f'context.risk == "{Risk.TAMPER}"'])
def test_an_effects_place_and_risk_can_be_forbidden(condition):
    policies = parsed(f'{PERMIT} forbid (principal, action == Action::"file.write", resource) when {{ {condition} }};')
    effects = Effect(Kind.WRITE, "/a"), Effect(Kind.WRITE, "/a", place=Place.OUTSIDE, risk=Risk.TAMPER)
    assert [verdict(policies, effects=(each,)) for each in effects] == ["allow", "deny"]


@pytest.mark.parametrize("path", ["tool_input", "invocation.arguments", "invocation.resolved", "project"])
def test_it_is_known_whether_a_policy_reads_arguments(path):
    assert parsed(f'permit {ANY} when {{ context.{path} == "" }};').reads_arguments("greet") == (path != "project")


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ('action == Mail::Action::"send"', "allow"),
        ('action == Action::"tool_call::greet"', "allow"),
        ("action", "allow"),
        ('action == Tool::Greet::Action::"execute_tool"', "deny"),
        ('action in [Mail::Action::"read"]', "deny"),
    ],
)
def test_a_tool_that_declares_its_names_answers_to_no_others(action, expected):
    assert (
        verdict(parsed(f"permit (principal, {action}, resource);"), declared=Declared(names=("Mail", "send")))
        == expected
    )


def test_what_is_no_tool_call_has_its_own_action():
    policies = parsed('permit (principal, action == Action::"respond", resource);')
    assert [verdict(policies, action="respond"), verdict(policies)] == ["allow", "deny"]


def test_a_fraction_too_large_for_a_decimal_is_not_rounded_past_a_limit():
    policies = parsed(f"permit {ANY} when {{ context.tool_input.n <= {10**15} }};")
    assert [verdict(policies, arguments={"n": each}) for each in (10**15, 10**15 + 0.5)] == ["allow", "deny"]


def test_a_template_is_refused():
    with pytest.raises(RemitError, match="has a template"):
        parsed("forbid (principal == ?principal, action, resource);")


def test_only_policy_files_are_read_and_only_so_many(tmp_path, monkeypatch):
    for name in ("a.CEDAR", "b.cedar", ".#b.cedar", "b.cedar.bak"):
        (tmp_path / name).write_text(PERMIT)
    assert [each.id for each in load_folder(tmp_path).policies] == ["a_0", "b_0"]
    monkeypatch.setattr(limits, "POLICY_FILES", 1)
    with pytest.raises(RemitError, match="more than 1 policy files"):
        load_folder(tmp_path)
