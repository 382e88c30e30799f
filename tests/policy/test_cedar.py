import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.core.calls import freeze
from remit.core.decisions import strictest
from remit.core.errors import RemitError
from remit.gate.changes import Allow
from remit.gate.wording import notice_text
from remit.policy.cedar import Question
from remit.policy.check import check_folder
from remit.policy.folders import load_folder

PERMIT = "permit(principal, action, resource);\n"
NO_BASH = 'forbid(principal, action == Action::"tool_call::Bash", resource);\n'


@pytest.fixture
def folder(tmp_path):
    def write(text):
        (tmp_path / "policies").mkdir(exist_ok=True)
        (tmp_path / "policies/a.cedar").write_bytes(text.encode())
        return tmp_path / "policies"

    return write


@pytest.fixture
def ask(folder):
    def decide(text, tool="greet", **arguments):
        return strictest(load_folder(folder(text)).judge(Question(freeze(tool, arguments), "claude-code")))

    return decide


@pytest.mark.parametrize(
    "policy",
    [
        'permit(principal == Symbi::Agent::"claude-code", action == Symbi::Action::"tool_call::greet", resource == Symbi::Resource::"default") when { context.tool_input.to == "a" };',
        'permit(principal is Agent, action in [Action::"tool_call::greet"], resource == Resource::"default");',
        'permit(principal, action == Tool::Greet::Action::"execute_tool", resource is Tool::Greet);',
        'permit(principal, action == Any::Action::"run", resource == Any::"greet");',
        'permit(principal, action == Any::Action::"run", resource) when { resource.tool_name == "greet" && context.invocation.arguments.to == "a" };',
    ],
)
def test_each_of_symbionts_shapes_permits_its_own_tool_alone(ask, policy):
    assert ask(policy, to="a").reason == "allow policies matched: a_0"
    assert ask(policy, "other", to="a").reason == "denied by default-deny (1 policies loaded, none allow this)"
    assert ask(PERMIT + policy.replace("permit", "forbid"), to="a").reason == "deny policies matched: a_1"


def test_a_forbid_that_fails_denies(ask):
    decision = ask(PERMIT + 'forbid(principal, action, resource) when { context.tool_input.absent == "a" };')
    assert (decision.verdict, decision.firm) == ("deny", True)
    assert "a_1" in decision.reason


@pytest.mark.parametrize(
    ("policies", "verdict"),
    [
        (PERMIT + '@hold("why") ' + NO_BASH, "hold"),
        (PERMIT + "@hold " + NO_BASH, "hold"),
        (PERMIT + '@hold("why") ' + NO_BASH + NO_BASH, "deny"),
        ('@hold("why") ' + NO_BASH, "deny"),
        ("permit(principal, action, resource) when { context.has_human_approval };", "hold"),
        (PERMIT + "forbid(principal, action, resource) unless { context.has_human_approval };", "hold"),
    ],
)
def test_a_call_is_held_if_approval_would_let_it_pass(ask, policies, verdict):
    assert ask(policies, "Bash").verdict == verdict


def test_nulls_are_dropped_and_fractions_are_decimals(ask):
    condition = (
        '!(context.tool_input has a) && context.tool_input.b.lessThan(decimal("0.6")) && context.tool_input.c == 2'
    )
    assert ask(f"permit(principal, action, resource) when {{ {condition} }};", a=None, b=0.5, c=2.0).verdict == "allow"


@given(
    value=st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats(allow_nan=False, allow_infinity=False)
        | st.text(st.characters()),
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(st.text(st.characters(), max_size=3), inner, max_size=3)
        ),
        max_leaves=6,
    )
)
def test_any_ordinary_argument_can_be_asked_about(ask, value):
    assert ask("permit(principal, action, resource) when { context has tool_input };", a=value).verdict == "allow"


def test_an_argument_cannot_pose_as_an_entity(ask):
    with pytest.raises(RemitError, match="__entity"):
        ask(PERMIT, a=[{"__entity": {"type": "Agent", "id": "a"}}])


@pytest.mark.parametrize(
    "condition",
    [
        "(" * 1000 + "true" + ")" * 1000,
        "true" + " && true" * 5000,
        "context" + ".a" * 5000,
        "if true then " * 3000 + "true",
    ],
    ids=["parentheses", "and", "attributes", "if"],
)
def test_a_policy_that_would_overflow_the_stack_is_refused(ask, condition):
    with pytest.raises(RemitError, match="line 2: a policy has more than"):
        ask(f"{PERMIT}permit(principal, action, resource) when {{ {condition} }};")


@pytest.mark.parametrize(
    "condition", ["(" * 48 + "true" + ")" * 48, "true" + " && true" * 295, "[" * 48 + "1" + "]" * 48 + " != 1"], ids=len
)
def test_a_policy_just_inside_the_limits_works(ask, condition):
    assert ask(f"permit(principal, action, resource) when {{ {condition} }};").verdict == "allow"


def test_a_long_chain_keeps_its_meaning_and_its_order(ask):
    chain = " || ".join(f"context.tool_input.n == {number}" for number in range(90))
    policy = f"permit(principal, action, resource) when {{ {chain} || context.tool_input.absent }};"
    assert [ask(policy, n=number).rule for number in (0, 47, 89, 90)] == ["cedar"] * 3 + ["cedar:error"]


def test_files_as_people_save_them(ask):
    assert ask('\ufeff// it\'s "mine"; (\r\n\r\npermit(principal,\r\n action, resource);\r\n').verdict == "allow"
    entries = [{"name": "on", "active": True, "source": PERMIT}, {"name": "off", "active": False, "source": "junk"}]
    assert ask("\ufeff" + json.dumps(entries)).verdict == "allow"


def test_a_parse_error_names_the_policys_line(ask):
    with pytest.raises(RemitError, match=r"a\.cedar: line 4: unexpected token"):
        ask(f"{PERMIT}// ;\n\nforbid(principal, action resource);")


def test_symbionts_own_policies_load(shared):
    policies = load_folder(shared / "samples/symbiont/policies")
    verdicts = [strictest(policies.judge(Question(freeze(tool, {}), "a"))).verdict for tool in ("read_file", "shell")]
    assert verdicts == ["allow", "deny"]


@pytest.mark.parametrize(
    ("policy", "problem"),
    [
        ('forbid(principal, action == Action::"file.wirte", resource);', 'mean Action::"file.write"'),
        ('forbid(principal, action == Action::"Bash", resource);', 'mean Action::"tool_call::Bash"'),
        ('forbid(principal, action == Action::"file.write", resource) when { context.path == "a" };', "`path`"),
        ('forbid(principal == User::"a", action, resource);', "`User`"),
        ("forbid(principal, action, resource) when { context.project > 1 };", "Long"),
        ('permit(principal, action == Action::"file.write", resource);', "does nothing"),
        ('forbid(principal, action == Action::"file.write", resource) when { context.target like "*.lock" };', None),
        (
            'forbid(principal, action == Symbi::Action::"tool_call::X", resource) when { context.tool_input.a like "b" };',
            None,
        ),
        ('permit(principal, action == Tool::A::Action::"b", resource) when { resource.tool_name == "a" };', None),
    ],
)
def test_check(folder, policy, problem):
    count, problems = check_folder(folder(PERMIT + policy))
    assert count == 2
    assert all("a.cedar:2" in each.message for each in problems)
    assert problem in problems[0].message if problem else not problems


def test_effects_are_judged_by_forbids_alone_on_every_route(bench):
    policy = '@hold("Look first") forbid(principal, action == Action::"file.write", resource) when { context.target like "*.sql" };'
    (bench.state.policies / "mine.cedar").write_text(policy)
    (bench.project / "link").symlink_to("a.sql")
    answers = [bench.bash("echo > a.sql"), bench.call("Write", {"file_path": "a.sql"}), bench.bash("echo > link")]
    assert {(answer.verdict, answer.decision.reason) for answer in answers} == {("hold", "Look first")}
    assert bench.verdict("cat a.sql > b") == "allow"
    bench.change(Allow(answers[0].receipt, "project"))
    assert [bench.verdict("echo > a.sql"), bench.verdict("echo > b.sql")] == ["allow", "hold"]


def test_a_bad_edit_keeps_the_last_good_set_and_says_so_once(bench):
    mine = bench.state.policies / "mine.cedar"
    mine.write_text(NO_BASH)
    assert bench.verdict("ls") == "deny"
    mine.write_text("forbid(")
    answer = bench.call("Read", {"file_path": "a"})
    assert answer.verdict == "allow"
    assert "last good policies stay in force" in notice_text(answer)
    again = bench.bash("ls")
    assert (again.decision.rule, again.notices) == ("cedar:mine_0", ())
    bench.restart()
    assert bench.call("Read", {"file_path": "a"}).verdict == "deny"
    mine.write_text("")
    assert bench.verdict("ls") == "allow"


def test_a_missing_or_empty_folder_denies(bench):
    assert bench.verdict("ls") == "allow"
    shutil.rmtree(bench.state.policies)
    assert bench.verdict("ls") == "deny"
    bench.state.policies.mkdir()
    assert bench.verdict("ls") == "deny"


def test_a_repository_can_only_tighten(bench):
    path = bench.write(".remit/policies/a.cedar", PERMIT)
    assert [bench.verdict("ls"), bench.verdict("sudo ls")] == ["allow", "hold"]
    path.write_text(PERMIT + NO_BASH)
    assert bench.verdict("ls") == "deny"
    path.unlink()
    assert bench.verdict("ls") == "allow"


def test_a_comment_ends_at_a_lone_carriage_return(bench):
    (bench.state.policies / "old.cedar").write_bytes(b"// Mine\rforbid (principal, action, resource);\r")
    assert bench.verdict("ls") == "deny"
