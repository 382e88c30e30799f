"""Every judge is asked, and with all that it needs; an exception or a mode lifts no more than it should."""

from datetime import timedelta

import pytest

from remit.authority.records import Origin
from remit.core import times
from remit.core.calls import digest_of_value
from remit.core.errors import RemitError
from remit.effects.contracts import Contract
from remit.gate.changes import Allow, SignSource, Suspend
from remit.gate.requests import Proposal

OPEN = 'default = "allow"\n'
TOKEN = "ghp_" + "a1B2" * 9
MAIL = '[mail]\neffects = ["message.send"]\nsteering = { to = "email" }\n'
MANIFEST = (
    '[scan]\neffects = ["data.read"]\napproval = %s\nmanifest = { version = "2", digest = "%s", risk_tier = "high"%s }'
)


def forbid(bench, condition, annotation=""):
    policy = f"{annotation} forbid (principal, action, resource) when {{ {condition} }};"
    (bench.state.policies / "mine.cedar").write_text(policy)


def test_each_rule_that_refuses_is_recorded_with_all_its_effects_and_the_strictest_wins(bench):
    receipt = bench.bash("touch ~/a ~/b; git push -f; remit pause 1h").receipt
    assert (receipt.verdict, receipt.rule) == ("deny", "tampering")
    assert {each.rule: len(each.effects) for each in receipt.refusals} == {
        "outside-project": 2,
        "remote-history": 1,
        "tampering": 1,
    }


def test_a_grants_paths_are_in_the_home_folder_and_the_project(bench):
    bench.issue(OPEN + '[[rule]]\nid = "a"\nverdict = "deny"\neffects = ["file.write"]\ntargets = ["~/a", "b"]')
    assert [bench.bash(f"touch {path}").decision.rule for path in ("~/a", "b", "~/b")] == ["a", "a", "default"]


def test_a_tool_that_needs_approval_is_held_in_a_pause_and_an_exception_covers_one_invocation(bench):
    bench.accept(MANIFEST % ("true", "one", ""))
    bench.change(Suspend(timedelta(hours=1)))
    held = bench.call("scan", {"n": 1}).receipt
    assert (held.verdict, held.rule) == ("hold", "contract.approval")
    bench.change(Allow(held, "always"))
    tried = [
        bench.call("scan", {"n": 1}),
        bench.call("scan", {"n": 2}),
        bench.call("scan", {"n": 1}, resolved={"a": 1}),
    ]
    assert [each.verdict for each in tried] == ["allow", "hold", "hold"]
    bench.accept(MANIFEST % ("true", "two", ""))
    assert bench.call("scan", {"n": 1}).verdict == "hold"


@pytest.mark.parametrize(
    "condition",
    [
        'resource.version == "2" && resource.contract_hash == "one" && resource.tool_name == "scan"',
        'context.invocation.contract == { name: "scan", version: "2", risk_tier: "high", human_approval: false }',
        'context.invocation.resolved.command == "scan -a"',
        "context.turn == 3",
        'context.project like "*/project"',
        'resource.call_fingerprint like "sha256:*" && context.invocation.fingerprint == resource.call_fingerprint',
        '!context.has_human_approval && context.approved_fingerprint == "" || context.approved_fingerprint == resource.call_fingerprint',
    ],
)
def test_a_policy_can_forbid_by_all_that_the_gate_knows(bench, condition):
    bench.accept(MANIFEST % ("false", "one", ""))
    forbid(bench, condition)
    answer = bench.call("scan", {}, resolved={"command": "scan -a"}, context={"turn": 3})
    assert (answer.verdict, answer.decision.rule) == ("deny", "cedar:mine_0")


def test_a_policy_can_name_a_manifests_own_action_or_one_of_the_loops(bench):
    bench.accept(MANIFEST % ("false", "one", ', resource = "Net::Host", action = "probe"'))
    bench.issue(OPEN)
    for scope, more in (
        ('Net::Host::Action::"probe", resource == Net::Host::"scan"', {}),
        ('Action::"respond", resource', {"action": "respond"}),
    ):
        (bench.state.policies / "mine.cedar").write_text(f"forbid (principal, action == {scope});")
        assert (bench.call("scan", {}, **more).decision.rule, bench.verdict("ls")) == ("cedar:mine_0", "allow")


def test_an_intents_budget_narrows_the_grants(bench):
    bench.accept('[pay]\neffects = ["money.spend"]\nspends = { amount = "sum" }')
    bench.issue(OPEN + "budgets.default.day = 100")
    bench.bind("budgets.default.session = 10")
    assert [bench.call("pay", {"sum": 6}).verdict for _ in range(2)] == ["allow", "hold"]


@pytest.mark.parametrize(
    ("address", "verdict"),
    [("a.example.com:443", "allow"), ("a.example.com:22", "deny"), ("b.example.com:443", "deny")],
)
def test_a_sandbox_reaches_only_the_hosts_that_it_was_given(bench, address, verdict):
    bench.issue(OPEN)
    call = bench.proposal("connect", {"address": address}).call
    proposal = Proposal(
        bench.caller(), call, {"connect": Contract({"address": "fetch"})}, confined_to=("a.example.com",)
    )
    assert bench.gate.decide([proposal])[0].decision.rule == {"allow": "default", "deny": "sandbox.host"}[verdict]


@pytest.fixture
def redacting(bench):
    bench.accept(MAIL)
    bench.issue(OPEN + 'provenance.unvouched = "allow"\nlabels.secret = "redact"')
    bench.report("Bash", {"command": "cat notes"}, TOKEN)
    return lambda **more: bench.call("mail", {"to": "a@example.com", "body": f"It is {TOKEN}"}, **more)


def test_a_call_that_cannot_be_rewritten_is_denied_in_place_of_redacted(redacting):
    assert [redacting(can_rewrite=each).verdict for each in (True, False)] == ["redact", "deny"]
    assert redacting(can_rewrite=False).arguments is None


def test_what_is_left_after_redaction_must_pass_too(bench, redacting):
    forbid(bench, '!(context.tool_input.body like "*ghp_*")')
    assert redacting().decision.rule == "cedar:mine_0"


def test_an_intent_a_source_and_an_exception_each_vouch_for_their_own_value_alone(bench):
    bench.accept(MAIL)
    bench.issue(OPEN)
    bench.bind('[[argument]]\nname = "to"\none_of = ["a@example.com"]', "bound")

    def vouched(name, session="s1", **more):
        bench.read_outsider(session=session)
        return bench.call("mail", {"to": f"{name}@example.com"}, session=session, **more)

    [source] = bench.change(
        SignSource("claude-code", "s1", Origin.USER, digest_of_value("b@example.com"), times.after("5m"))
    )
    assert [vouched("a", "bound").verdict, vouched("b", citations={"/to": (source.id,)}).verdict] == ["allow"] * 2
    bench.change(Allow(vouched("c").receipt, "always"))
    assert [vouched(name).verdict for name in "abc"] == ["hold", "hold", "allow"]


def test_the_first_use_of_a_tool_lifts_no_other_hold_on_it(bench):
    bench.call("mcp__a__b", {})
    bench.report("mcp__a__b", {})
    assert bench.call("mcp__a__b", {"n": 1}).verdict == "allow"
    forbid(bench, "true", "@hold")
    assert bench.call("mcp__a__b", {"n": 2}).verdict == "hold"


def test_no_exception_covers_a_sign_in(bench):
    held = bench.bash("remit console connect ABCD-EFGH").receipt
    assert (held.verdict, held.rule) == ("hold", "console.sign-in")
    with pytest.raises(RemitError, match="its own approval"):
        bench.change(Allow(held, "always"))
