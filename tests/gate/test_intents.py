import pytest

from remit.authority.records import ANY_AGENT, Binding, Origin
from remit.authority.terms import profile_text, with_mode
from remit.core import times
from remit.core.calls import digest_of, digest_of_value, freeze
from remit.core.decisions import Mode
from remit.core.errors import RemitError
from remit.gate.changes import Bind, Revoke, RunAsSkill, SignContext, SignSource, Suspend

AGENT = "claude-code"


def rule_of(bench, command="ls", **where):
    return bench.bash(command, **where).decision.rule


@pytest.mark.parametrize(
    ("terms", "allowed", "denied", "rule"),
    [
        ('effects = ["process.exec", "file.read"]', "cat a", "echo > a", "intent.effect"),
        ('targets.file.write = ["docs/"]', "echo > docs/a.md", "echo > docs/../a", "intent.target"),
        (
            'targets."network.request" = ["*.example.com", "10.0.0.0/8"]',
            "curl a.example.com 10.1.1.1",
            "curl 11.1.1.1",
            "intent.target",
        ),
        ('[[argument]]\nname = "command"\nprefix = "git "', "git status", "ls", "intent.argument"),
        ('[[argument]]\nname = "command"\nregex = "ls( -l)?"', "ls -l", "ls -l; pwd", "intent.argument"),
    ],
)
def test_an_intent_narrows(bench, terms, allowed, denied, rule):
    bench.bind(terms)
    assert (bench.verdict(allowed), rule_of(bench, denied)) == ("allow", rule)
    assert bench.verdict(denied, session="s2") == "allow"


def test_an_intent_never_widens(bench):
    bench.bind('tools = ["Bash"]\ntargets.file.delete = ["~/other"]')
    assert bench.verdict("rm -r ~/other") == "hold"
    assert bench.call("Read", {"file_path": "a"}).decision.rule == "intent.tool"


def test_a_bound_session_can_never_swap_or_drop_its_intent(bench):
    bench.bind("")
    with pytest.raises(RemitError, match="never swap or drop"):
        bench.bind("")
    [binding] = bench.gate.authority.current().of_session(Binding, AGENT, "s1")
    bench.change(Revoke(binding.id))
    assert rule_of(bench) == "intent.revoked"
    with pytest.raises(RemitError, match="never swap or drop"):
        bench.bind("")


def test_authority_that_has_ended_denies_in_every_mode(bench, clock):
    bench.issue(with_mode(profile_text("coding"), Mode.AUDIT_ONLY))
    bench.change(Suspend(times.parse_duration("5h")))
    bench.bind("")
    bench.change(Revoke(bench.bind("", "s2").id))
    assert (bench.verdict("ls"), bench.verdict("ls", session="s2")) == ("allow", "deny")
    clock(hours=2)
    assert (bench.verdict("ls"), rule_of(bench)) == ("deny", "intent.expired")


def test_a_grant_can_require_an_intent_and_a_binding_can_pin_the_grant(bench):
    grant = bench.issue('intent = "required"\n' + profile_text("coding"))
    assert rule_of(bench) == "intent.missing"
    bench.bind("", grant=grant.id)
    assert bench.verdict("ls") == "allow"
    bench.issue(profile_text("coding"))
    assert rule_of(bench) == "intent.grant"


def test_an_input_that_changes_ends_the_task(bench):
    bench.write("spec.md", "one")
    bench.bind(f'[[input]]\nfile = "spec.md"\ndigest = "{digest_of("one")}"')
    assert bench.verdict("ls") == "allow"
    bench.write("spec.md", "two!")
    assert rule_of(bench) == "intent.input-changed"


def test_a_trusted_context_narrows_the_project_and_may_fit_one_call(bench, clock):
    bench.write("web/a")
    bench.bind('context = "required"')
    assert rule_of(bench) == "context.missing"
    bench.change(
        SignContext(AGENT, "s1", str(bench.project), times.after("9m"), freeze("Bash", {"command": "pwd"}).digest)
    )
    assert (bench.verdict("pwd"), rule_of(bench)) == ("allow", "context.missing")
    bench.change(SignContext(AGENT, "s1", str(bench.project / "web"), times.after("9m")))
    assert (bench.verdict("rm web/a"), bench.verdict("rm b")) == ("allow", "hold")
    clock(minutes=10)
    assert rule_of(bench) == "context.expired"


def test_a_trusted_context_never_adds_rights(bench):
    bench.change(SignContext(AGENT, "s1", str(bench.home), times.after("1h")))
    assert rule_of(bench) == "context.mismatch"


@pytest.mark.parametrize("ending", ["edit", "add", "revoke-grant", "revoke-context"])
def test_a_skill_is_held_to_both_grants_and_to_its_content(bench, ending):
    folder = bench.write("skill/SKILL.md", "Look around").parent
    grant = bench.issue(profile_text("read-only"), skill=str(folder))
    assert bench.verdict("touch a") == "allow", "a Skill's Grant applies only through a context"
    [context] = bench.change(RunAsSkill(AGENT, "s1", grant.id, times.after("1h")))
    assert [bench.verdict(each) for each in ("ls", "touch a")] == ["allow", "deny"]
    if ending.startswith("revoke"):
        bench.change(Revoke(grant.id if ending == "revoke-grant" else context.id))
    else:
        bench.write("skill/SKILL.md" if ending == "edit" else "skill/run.sh", "Something else")
    assert rule_of(bench) == ("skill.revoked" if ending.startswith("revoke") else "skill.changed")


def test_each_cited_source_must_be_sound(bench, clock):
    def source(origin=Origin.USER, value="a.txt"):
        return bench.change(SignSource(AGENT, "s1", origin, digest_of_value(value), times.after("5m")))[0].id

    def cite(*sources):
        return bench.call("Write", {"file_path": "a.txt"}, citations={"/file_path": sources}).decision.rule

    bench.bind('sources = "required"')
    good = source()
    assert cite(good) == "ordinary-work"
    assert [cite(), cite(source(value="b.txt")), cite(good, source(Origin.WEB))] == [
        "source.missing",
        "source.content",
        "source.not-allowed",
    ]
    clock(minutes=6)
    assert cite(good) == "source.scope"


def test_a_condition_on_an_address_is_on_each_in_the_argument(bench):
    bench.accept('[mail]\neffects = ["message.send"]\nsteering = { to = "email" }')
    bench.bind('[[argument]]\nname = "to"\nsuffix = "@example.com"')
    tried = ("a@example.com, b@example.com", "m@evil.net, a@example.com", "m@evil.net a@example.com")
    assert [bench.call("mail", {"to": each}).verdict for each in tried] == ["allow", "deny", "deny"]


def test_a_regex_that_would_never_finish_denies(bench):
    bench.bind('[[argument]]\nname = "command"\nregex = "(a|aa)+"')
    assert rule_of(bench, "a" * 500 + "!") == "intent.argument"


def test_a_session_that_has_not_begun_is_bound_for_whichever_agent_uses_it(bench):
    bench.change(Bind(ANY_AGENT, "later", bench.bind("tools = []").id))
    assert rule_of(bench, session="later") == "intent.tool"
